package plan

import (
	"fmt"
	"slices"
	"time"

	"github.com/kubelet-agent/kubelet-agent/api"
	"github.com/kubelet-agent/kubelet-agent/internal/pool/record"
)

const (
	// minRecovery is the least time that a canary gets to become healthy. A normal
	// restart of kubelet makes probed pods unready for a moment.
	minRecovery = 30 * time.Second
	// canaryPatience is how long a canary that is not Ready may stay silent
	// before another is tried. An agent that is alive answers within a second.
	canaryPatience = time.Minute
	// maxPassedOver bounds the search for a live canary in a dead pool.
	maxPassedOver = 16
)

// canary returns the node of the present attempt's trial, or nil.
func (p *planner) canary() *Node {
	if c := p.Record.Canary; c != nil && c.Attempt == p.Record.Attempt {
		return p.holder(c.Node)
	}
	return nil
}

func (p *planner) holder(name string) *Node {
	if i := slices.IndexFunc(p.holders, func(n *Node) bool { return n.Name == name }); i >= 0 {
		return p.holders[i]
	}
	return nil
}

// judgeCanary runs the soak and the checks, which end in a proof or a halt.
func (p *planner) judgeCanary() {
	n, c := p.canary(), p.Record.Canary
	switch {
	case n == nil || p.Record.Halt != nil || !p.asked(n):
		return
	case n.MCOBusy || p.interruptedByLevel(n):
		// That drain, reboot or restart is not the revision's doing: begin again after it.
		c.Restart()
		return
	case c.UpdatedAt.IsZero() && !n.atRest():
		p.skipIfSilent(n)
		return
	case c.UpdatedAt.IsZero():
		c.UpdatedAt = p.now
	}

	p.nameExcusedPods(n)
	p.wakeAfter(PodPoll)
	found, unhealthy := p.examineCanary(n)
	p.followHeartbeat(n)
	_, podsKnown := p.in.Pods[n.Name]
	switch {
	case unhealthy && !found.final && p.now.Sub(c.UpdatedAt) < p.recovery():
		c.HealthySince = time.Time{}
	case unhealthy && !n.Ready && p.Record.Slots[n.Name].WasDown && c.HealthySince.IsZero():
		p.passOver(n) // the revision has not cured it, and is not to blame either
	case unhealthy:
		p.failCanary(n, found)
	case podsKnown && p.soak(n):
		p.prove()
		r := p.Record
		r.Canary, r.PassedOver, r.Baselines, r.Failed = nil, nil, nil, record.Trial{}
	}
}

// interruptedByLevel is false for a canary that has failed already. A new trial proves nothing
// by itself, so a node can only put its verdict off.
func (p *planner) interruptedByLevel(n *Node) bool {
	if p.Record.Canary.UpdatedAt.IsZero() || !n.restartsForLevel() {
		return false
	}
	found, _ := p.checkCanary(n)
	return !found.final
}

func (p *planner) failCanary(n *Node, found fault) {
	p.rememberTrial(n)
	p.halt(n, api.Reason{Code: record.CodeCanaryUnwell, Message: found.String()})
	p.revertFailed(n)
	if p.checks(found.check) {
		p.Record.Failed.Check = found.check
	}
}

// revertFailed takes a canary off the revision on which it has failed. What it had before its
// trial may be no better, if targets have come and gone in quick succession.
func (p *planner) revertFailed(n *Node) {
	r, back := p.Record, p.Record.Canary.Previous
	if !r.IsProved(back) && len(r.Proved) > 0 {
		back = r.LastProved(p.in.Pool)
	}
	p.revert(n, back)
}

// recovery is how long a canary gets to pass a check.
func (p *planner) recovery() time.Duration { return max(p.in.Settings.Soak, minRecovery) }

// soak times a healthy canary, and reports whether it has nothing left to show.
func (p *planner) soak(n *Node) bool {
	c := p.Record.Canary
	if c.HealthySince.IsZero() {
		c.HealthySince = p.now
	}
	if left := p.in.Settings.Soak - p.now.Sub(c.HealthySince); left > 0 {
		p.wakeAfter(left)
		return false
	}
	return p.awaited(n) == "" && p.in.Settings.Err == nil
}

// fault is what is wrong with a canary.
type fault struct {
	// check is empty for a fault that belongs to none.
	check    api.Check
	evidence string
	// final says that it settles the matter, and cannot pass.
	final bool
}

func (f fault) String() string {
	if f.check == "" {
		return f.evidence
	}
	return fmt.Sprintf("the check %q failed: %s", f.check, f.evidence)
}

// examineCanary is checkCanary with the probe.
func (p *planner) examineCanary(n *Node) (fault, bool) {
	found, unhealthy := p.checkCanary(n)
	if failure, failed := p.followProbe(n); failed && !found.final {
		return failure, true
	}
	return found, unhealthy
}

// checkCanary looks at an updated canary's Node and pods.
func (p *planner) checkCanary(n *Node) (fault, bool) {
	slot, c := p.Record.Slots[n.Name], p.Record.Canary
	for _, condition := range n.Pressure {
		if !slices.Contains(slot.Pressure, condition) {
			return fault{evidence: "the node has come under " + condition, final: true}, true
		}
	}
	soaking := !c.HealthySince.IsZero()
	pod, harmed := p.harmedOnCanary(n)
	switch was := c.Heartbeat.ReadyChanged; {
	case n.Blocked != "":
		return fault{evidence: "kubelet is down (" + n.reasonOr(n.Blocked, "see the Node's condition").String() + ")", final: soaking}, true
	case !n.Ready:
		return fault{api.CheckHeartbeat, "the node is not Ready", soaking}, true
	case !was.IsZero() && !was.Equal(n.ReadyChanged):
		return fault{api.CheckHeartbeat, "the node was not Ready for a moment", soaking}, true
	case harmed:
		return fault{api.CheckPods, pod.problem(), pod.Killed != ""}, true
	case !n.atRest():
		return fault{evidence: "the agent no longer reports the revision as in force"}, true
	}
	return fault{}, false
}

// skipIfSilent gives up on a canary that seems to be switched off, if
// another node could take its place.
func (p *planner) skipIfSilent(n *Node) {
	r := p.Record
	silent := !n.Ready && n.State != api.StateWorking && n.Current != r.Target
	if silent && p.now.Sub(r.Slots[n.Name].Since) >= canaryPatience && p.bestCanary(without(p.in.Nodes, n)) != nil {
		p.passOver(n)
	}
}

func (p *planner) passOver(n *Node) {
	r := p.Record
	r.PassedOver = append(slices.Clip(r.PassedOver), n.Name)
	p.revert(n, r.Canary.Previous)
}
