package plan

import (
	"slices"
	"time"

	"github.com/kubelet-agent/kubelet-agent/api"
	"github.com/kubelet-agent/kubelet-agent/internal/pool/record"
)

const (
	// baselinePatience leaves a node time to pull the probe's image.
	baselinePatience = time.Minute
	// slowdown is how many times longer than before a probe may take with the revision.
	slowdown = 4
)

// Probe asks for a pod to be started on a node, for the checks "new pod" and "logs".
type Probe struct {
	Node    string
	Attempt int64
	// Trial says that the node has the target. Otherwise the probe is for its baseline.
	Trial bool
	// Logs says whether the pod's log is to be read too.
	Logs bool
	// Patience is how long the node may take to pass.
	Patience time.Duration
}

// ProbeResult is how a [Probe] has ended.
type ProbeResult struct {
	Probe
	Outcome Outcome
	// Check is the first that was not passed, and Evidence says why.
	Check    api.Check
	Evidence string
	// Lacking is the resource that there was too little of, for [NoRoom].
	Lacking     string
	Allocatable map[string]int64
	Took        time.Duration
}

// Outcome sums a probe up.
type Outcome int

// The outcomes of a probe.
const (
	// NotRun says nothing of the node: the API server would not take the pod, or was away.
	NotRun Outcome = iota
	NoRoom
	Failed
	Passed
)

func probeChecks() []api.Check { return []api.Check{api.CheckNewPod, api.CheckLogs} }

func (r *ProbeResult) notPassed() []api.Check {
	switch {
	case r.Outcome == Passed:
		return nil
	case r.Check == api.CheckLogs:
		return []api.Check{api.CheckLogs}
	}
	return probeChecks()
}

// run asks for a probe, and returns its result if there is one yet.
func (p *planner) run(probe Probe) *ProbeResult {
	probe.Attempt = p.Record.Attempt
	if result := p.in.Probe; result != nil && result.Probe == probe {
		return result
	}
	p.Probe = &probe
	p.wakeAfter(slotPoll)
	return nil
}

// baseline returns the zero Baseline, which waives nothing, for a node that has none.
func (p *planner) baseline(n *Node) (record.Baseline, bool) {
	if i := slices.IndexFunc(p.Record.Baselines, func(b record.Baseline) bool { return b.Node == n.Name }); i >= 0 {
		return p.Record.Baselines[i], true
	}
	return record.Baseline{Node: n.Name, Attempt: p.Record.Attempt}, false
}

// takeBaseline returns a node's baseline, or asks for the probe that it takes.
func (p *planner) takeBaseline(n *Node) (record.Baseline, bool) {
	b, known := p.baseline(n)
	// A node that has the target already cannot show how it would be without, so nothing is waived.
	if known || n.Current == p.Record.Target {
		return b, true
	}
	// A restart of kubelet, as in a rollback, can leave a node NotReady for a moment. That must not waive its checks.
	if down := p.now.Sub(n.ReadyChanged); !n.Ready && n.Blocked == "" && down.Abs() < minRecovery {
		p.wakeAfter(minRecovery - down)
		return b, false
	}
	if !n.Ready {
		// Nothing is waived: the revision may cure this node, and harm those that work.
		b.NotReady, b.Inconclusive = true, true
	} else if result := p.run(Probe{Node: n.Name, Logs: p.checks(api.CheckLogs), Patience: baselinePatience}); result != nil {
		b.Waived, b.Why, b.Took, b.Allocatable = result.notPassed(), result.Evidence, result.Took, result.Allocatable
		b.Inconclusive = result.Outcome == NotRun || result.Outcome == NoRoom
	} else {
		return b, false
	}
	older := p.Record.Baselines
	p.Record.Baselines = append(slices.Clone(older[max(0, len(older)-2*maxSurveyed):]), b)
	return b, true
}

// carryBaselines drops those of earlier attempts, but for a node that has not left its
// unproved revision yet. What that has broken must not pass for how the node was before.
func (p *planner) carryBaselines() {
	r := p.Record
	var kept []record.Baseline
	for _, b := range r.Baselines {
		n := p.holder(b.Node)
		if b.Attempt == r.Attempt || n != nil && p.onTrial(n) {
			b.Attempt = r.Attempt
			kept = append(kept, b)
		}
	}
	r.Baselines = kept
	// A canary that was started without a baseline is held to every check.
	if r.Canary != nil && p.probes() {
		n := p.holder(r.Canary.Node)
		if b, known := p.baseline(n); !known && p.onTrial(n) {
			r.Baselines = append(r.Baselines, b)
		}
	}
}

// onTrial reports whether a holder may be running an unproved revision.
func (p *planner) onTrial(n *Node) bool {
	r := p.Record
	return !r.IsProved(n.currentRevision(p.in.Pool)) || len(p.trials(n)) > 0
}

// followProbe runs the probe on an updated canary, and returns its failure.
func (p *planner) followProbe(n *Node) (fault, bool) {
	c := p.Record.Canary
	before, _ := p.baseline(n)
	patience := max(minRecovery, slowdown*before.Took)
	if before.NotReady {
		patience = baselinePatience
	}
	if !p.probes() || c.Probed || slices.Contains(before.Waived, api.CheckNewPod) || !n.Ready || !n.atRest() {
		return fault{}, false
	}
	probe := Probe{
		Node: n.Name, Trial: true, Patience: patience,
		Logs: p.checks(api.CheckLogs) && !slices.Contains(before.Waived, api.CheckLogs),
	}
	result := p.run(probe)
	switch {
	case result == nil:
	case result.Outcome == NotRun:
		p.Probe = &result.Probe // that proves nothing either way, so it is run again
	case result.Check == api.CheckNewPod && !p.checks(api.CheckNewPod):
		c.Probed = true
	case result.Outcome == NoRoom && result.Allocatable[result.Lacking] < before.Allocatable[result.Lacking]:
		return fault{api.CheckNewPod, "the revision has taken the node's last room: " + result.Evidence, true}, true
	case result.Outcome == Failed && before.NotReady && !p.anyReadyBut(n):
		// The fault may be older than the revision, which has no working node left to harm.
		p.waive(n, []api.Check{result.Check}, "it was not Ready without the revision, and no other node is Ready: "+result.Evidence)
		c.Probed = true
	case result.Outcome == Failed:
		return fault{result.Check, result.Evidence, true}, true
	case result.Outcome == NoRoom:
		p.waive(n, probeChecks(), result.Evidence)
		fallthrough
	default:
		c.Probed = true
	}
	return fault{}, false
}

func (p *planner) anyReadyBut(n *Node) bool {
	return slices.ContainsFunc(p.in.Nodes, func(other *Node) bool { return other.Ready && other.Name != n.Name })
}
