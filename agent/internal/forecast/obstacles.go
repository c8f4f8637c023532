package forecast

import (
	"context"
	"slices"
	"time"

	"github.com/kubelet-agent/kubelet-agent/agent/internal/kubelet"
	"github.com/kubelet-agent/kubelet-agent/api"
	"github.com/kubelet-agent/kubelet-agent/internal/wake"
)

// obstacles are the findings that would leave kubelet down after a restart.
func (a Answer) obstacles() []api.Finding {
	return slices.DeleteFunc(slices.Clone(a.Findings), func(f api.Finding) bool { return f.When != api.OnRestart || f.Healed })
}

// Obstacles says why kubelet would survive a restart neither as it is nor on the next revision. A fault
// of that revision alone is the gate's to find, which can then roll back. If nothing has changed since
// the last check the answer is known at once; else the Monitor wakes its caller when it is.
// A check that fails finds no obstacle.
func (m *Monitor) Obstacles(ctx context.Context, next Revision) (found []api.Finding, known bool) {
	answer, justCame := m.trial.Result()
	if justCame {
		m.trial, m.lastTrial = nil, answer
	}
	if safe := m.safe.Load(); safe != nil && time.Since(safe.at) < checkEvery && safe.Sources.holdForRestart() {
		return nil, true
	}
	last := m.lastTrial
	ofNext, age := last.revision == next.Name, time.Since(last.at)
	found = last.obstacles()
	// An answer that has just come counts whatever has changed, or a restless file would stall a rollout.
	if ofNext && (justCame && age < calmFor || age < compareEvery && last.Sources.holdForRestart()) {
		return found, true
	}
	if m.trial == nil {
		inForce := m.node.Load().inForce
		m.trial = wake.After(func() dated { return m.tryRestart(ctx, inForce, next) }, m.wake)
	}
	if ofNext && len(found) > 0 {
		return found, true // until they are known to be gone
	}
	return nil, false
}

// tryRestart checks the next revision only if the one in force meets an obstacle.
func (m *Monitor) tryRestart(ctx context.Context, inForce, next Revision) dated {
	answer := m.check(ctx, Question{Revision: inForce, RestartOnly: true})
	if len(answer.obstacles()) > 0 {
		answer = dated{Answer: m.ask(ctx, Question{Revision: next, RestartOnly: true}), at: time.Now()}
	}
	answer.revision = next.Name
	return answer
}

// Obstacles is [Monitor.Obstacles] for a caller that asks once, and can wait.
func Obstacles(ctx context.Context, units kubelet.Units, inForce, next Revision) []api.Finding {
	m := Monitor{ask: func(ctx context.Context, q Question) Answer { return Check(ctx, units, q) }}
	return m.tryRestart(ctx, inForce, next).obstacles()
}
