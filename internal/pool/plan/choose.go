package plan

import (
	"slices"

	"github.com/kubelet-agent/kubelet-agent/api"
	"github.com/kubelet-agent/kubelet-agent/internal/pool/record"
)

// maxSurveyed bounds the search for a canary that passes every check. If that many
// nodes do not, the fault is likely to be the whole cluster's.
const maxSurveyed = 4

// chooseCanary assigns an unproved target to one node, if none is trying it.
func (p *planner) chooseCanary() {
	r := p.Record
	if p.canary() != nil {
		return
	}
	n, baseline := p.survey(p.candidates())
	if n == nil {
		return
	}
	if old := r.Canary; old != nil && old.Node != n.Name {
		p.revert(p.holder(old.Node), old.Previous)
	}
	previous := p.afterFailedTrial(n)
	p.start(n)
	r.Canary = &record.Canary{Node: n.Name, Attempt: r.Attempt, Previous: previous}
	r.Waived = record.Note{}
	p.waive(n, p.unexplained(baseline, baseline.Waived), "without the revision, "+baseline.Why)
}

// afterFailedTrial is the revision that a node is to go back to if it fails a trial that begins now.
func (p *planner) afterFailedTrial(n *Node) string {
	r, before := p.Record, p.beforeClaim(n)
	// It may be on its way back from an earlier trial, which must not return. A node that still waits
	// for budget is not on its way yet: its claim may be withdrawn, and that must change nothing.
	if slot, holds := r.Slots[n.Name]; holds && !p.queued(n) && !r.IsProved(before) && r.IsProved(slot.Want.Revision) {
		return slot.Want.Revision
	}
	return before
}

// survey returns the best canary that passes the probe without the target, or else
// the one that passes most. It returns nil while a probe is running.
func (p *planner) survey(candidates []*Node) (best *Node, itsBaseline record.Baseline) {
	for range maxSurveyed {
		n := p.bestCanary(candidates)
		if !p.probes() {
			return n, itsBaseline
		}
		if n == nil || best != nil && !n.Ready {
			break
		}
		baseline, known := p.takeBaseline(n)
		if !known {
			return nil, baseline
		}
		if best == nil || len(notShown(baseline)) < len(notShown(itsBaseline)) {
			best, itsBaseline = n, baseline
		}
		if len(p.unexplained(baseline, notShown(baseline))) == 0 {
			break
		}
		candidates = without(candidates, n)
	}
	return best, itsBaseline
}

// notShown ranks a baseline. A node that was not Ready has failed no check, but has passed none either.
func notShown(b record.Baseline) []api.Check {
	if b.NotReady {
		return probeChecks()
	}
	return b.Waived
}

func without(nodes []*Node, n *Node) []*Node {
	return slices.DeleteFunc(slices.Clone(nodes), func(other *Node) bool { return other == n })
}

// candidates keeps an unproved revision off a second node: while some node has
// it, or may have it, no other is considered.
func (p *planner) candidates() []*Node {
	target := p.Record.Target
	var have, mayHave []*Node
	for _, n := range p.in.Nodes {
		switch {
		case n.Current == target || n.Desired.Revision == target && !n.HasFailed():
			have = append(have, n)
		case slices.Contains(p.trials(n), target):
			mayHave = append(mayHave, n)
		}
	}
	switch {
	case have != nil:
		return have
	case mayHave != nil:
		return mayHave
	}
	return p.in.Nodes
}

// fitness ranks a node as a canary, the best first.
type fitness int

const (
	lastCanary fitness = iota // a fix is best shown where the fault was
	alreadyChanging
	queued
	available
	cordoned
	downWithLiveAgent
	down
	unfit
)

func (p *planner) bestCanary(nodes []*Node) *Node {
	room := p.used() < p.budget
	var best *Node
	bestFitness := unfit
	for _, n := range nodes {
		if f := p.fitness(n, room); f < bestFitness {
			best, bestFitness = n, f
		}
	}
	return best
}

func (p *planner) fitness(n *Node, room bool) fitness {
	r := p.Record
	slot, holds := r.Slots[n.Name]
	switch {
	case !n.startable() || p.awaitsRevert(n) || slot.Kind == record.SlotNew || p.awaitsProved(n):
		return unfit
	case !n.Ready && (!p.mayNeedAFix(n) || slices.Contains(r.PassedOver, n.Name) || len(r.PassedOver) >= maxPassedOver):
		return unfit
	case n.Blocked != "":
		return downWithLiveAgent
	case !n.Ready:
		return down
	case holds && p.queued(n):
		return queued
	case r.Canary != nil && r.Canary.Node == n.Name:
		return lastCanary
	case holds:
		return alreadyChanging
	case n.unavailable():
		return cordoned
	case room:
		return available
	}
	return unfit
}
