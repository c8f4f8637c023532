package plan

import (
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

// judgeCanary runs the soak, which ends in a proof or a halt.
func (p *planner) judgeCanary() {
	n, c := p.canary(), p.Record.Canary
	switch {
	case n == nil || p.Record.Halt != nil || !p.asked(n):
		return
	case n.MCOBusy:
		// Its drain and reboot are not the revision's doing: begin again after them.
		c.UpdatedAt, c.HealthySince = time.Time{}, time.Time{}
		return
	case c.UpdatedAt.IsZero() && !n.atRest():
		p.skipIfSilent(n)
		return
	case c.UpdatedAt.IsZero():
		c.UpdatedAt = p.now
	}

	p.wakeAfter(PodPoll)
	soak := p.in.Settings.Soak
	problem, final := p.checkCanary(n)
	_, podsKnown := p.in.Pods[n.Name]
	switch {
	case problem != "" && (final || p.now.Sub(c.UpdatedAt) >= max(soak, minRecovery)):
		p.halt(n, api.Reason{Code: record.CodeCanaryUnwell, Message: problem})
		p.revert(n, c.Previous)
	case problem != "":
		c.HealthySince = time.Time{}
	case podsKnown:
		if c.HealthySince.IsZero() {
			c.HealthySince = p.now
		}
		if left := soak - p.now.Sub(c.HealthySince); left > 0 {
			p.wakeAfter(left)
		} else if p.in.Settings.Err == nil {
			p.prove()
			p.Record.Canary, p.Record.PassedOver = nil, nil
		}
	}
}

// checkCanary says what is wrong with an updated canary, and whether that settles
// the matter or may yet pass.
func (p *planner) checkCanary(n *Node) (problem string, final bool) {
	slot := p.Record.Slots[n.Name]
	for _, condition := range n.Pressure {
		if !slices.Contains(slot.Pressure, condition) {
			return "the node has come under " + condition, true
		}
	}
	soaking := !p.Record.Canary.HealthySince.IsZero()
	pod, unhealthy := unhealthyPod(slot, p.in.Pods[n.Name])
	switch {
	case n.Blocked != "":
		return "kubelet is down (" + n.reasonOr(n.Blocked, "see the Node's condition").String() + ")", soaking
	case !n.Ready:
		return "the node is not Ready", soaking
	case unhealthy:
		return pod.problem(), pod.Killed != ""
	case !n.atRest():
		return "the agent no longer reports the revision as in force", false
	}
	return "", false
}

// skipIfSilent gives up on a canary that seems to be switched off, if
// another node could take its place.
func (p *planner) skipIfSilent(n *Node) {
	r := p.Record
	silent := !n.Ready && n.State != api.StateWorking && n.Current != r.Target
	if !silent || p.now.Sub(r.Slots[n.Name].Since) < canaryPatience || len(r.PassedOver) >= maxPassedOver {
		return
	}
	others := slices.DeleteFunc(slices.Clone(p.in.Nodes), func(other *Node) bool { return other == n })
	if p.bestCanary(others) != nil {
		r.PassedOver = append(slices.Clip(r.PassedOver), n.Name)
		p.revert(n, r.Canary.Previous)
	}
}

// chooseCanary assigns an unproved target to one node, if none is trying it.
func (p *planner) chooseCanary() {
	r := p.Record
	if p.canary() != nil {
		return
	}
	n := p.bestCanary(p.candidates())
	if n == nil {
		return
	}
	if old := r.Canary; old != nil && old.Node != n.Name {
		p.revert(p.holder(old.Node), old.Previous)
	}
	previous := p.previous(n)
	p.start(n)
	r.Canary = &record.Canary{Node: n.Name, Attempt: r.Attempt, Previous: previous}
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
	case !n.startable() || p.awaitsRevert(n) || slot.Kind == record.SlotNew || !n.Ready && slices.Contains(r.PassedOver, n.Name):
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
