package plan

import (
	"cmp"
	"slices"
	"time"

	"github.com/kubelet-agent/kubelet-agent/api"
	"github.com/kubelet-agent/kubelet-agent/internal/pool/record"
)

// drainLimit is how long a node stays tainted for a drain that does not end.
const drainLimit = time.Hour

// asked reports whether a holder's Node shows what its slot wants. Until it
// does, the patch may or may not have been made, so the slot cannot be freed.
func (p *planner) asked(n *Node) bool { return n.Desired == p.Record.Slots[n.Name].Want }

// used counts the nodes that use budget. A lost one still does when it is gone, or
// the change would take down one node after another as each is replaced.
func (p *planner) used() int {
	used := len(p.gone)
	for _, n := range p.in.Nodes {
		if p.usesBudget(n) {
			used++
		}
	}
	return used
}

func (p *planner) usesBudget(n *Node) bool {
	slot, holds := p.Record.Slots[n.Name]
	switch {
	case p.in.Pin != nil && p.unavailableAnyway(n):
		return false
	case !holds:
		return !n.Contested && (n.unavailable() || p.cameUnderPressure(n))
	case slot.Kind == record.SlotNew:
		return !n.Ready || n.Cordoned || n.MCOBusy
	default:
		return true
	}
}

// unavailableAnyway reports whether a node is unavailable for another reason than a
// change. Such a node does not hold up an undo.
func (p *planner) unavailableAnyway(n *Node) bool {
	slot, holds := p.Record.Slots[n.Name]
	switch {
	case n.Ready || n.Cordoned || n.MCOBusy:
		return n.Cordoned || n.MCOBusy
	case !holds:
		return !p.wentDown(n)
	}
	notBegun := n.Current != slot.Want.Revision && n.State != api.StateWorking
	return slot.WasDown || notBegun
}

// claim takes a slot for a node, in place of any that it has.
func (p *planner) claim(n *Node, want api.Attempt, kind record.SlotKind) {
	old, holds := p.Record.Slots[n.Name]
	if !holds {
		p.holders = append(p.holders, n)
	}
	if c := p.Record.Canary; c != nil && c.Node == n.Name {
		p.Record.Canary = nil
		// A slot that was claimed in this pass does not know the node's pods yet.
		if p.onTrial(n) && !slices.Contains(p.Claimed, n.Name) {
			p.rememberTrial(n)
		}
	}
	p.noteStart(n)
	if !slices.Contains(p.Claimed, n.Name) {
		p.Claimed = append(p.Claimed, n.Name)
		if holds && (!p.asked(n) || !n.atRest() || !p.Record.IsProved(n.Current)) {
			p.overtaken[n.Name] = old
		}
	}
	slot := record.Slot{Want: want, Kind: kind, Since: p.now.Truncate(time.Second), Pressure: n.Pressure, WasDown: !n.Ready, Trials: p.trials(n)}
	slot.Cordon = p.in.Settings.Cordon && kind != record.SlotNew // a new node has no workload to warn
	if before, ok := p.overtaken[n.Name]; ok {
		// An undo cannot wait for a node that may have been switched off in mid-change.
		slot.Pressure, slot.WasDown = before.Pressure, !n.Ready && (before.WasDown || p.in.Pin != nil)
	}
	if want == p.Record.Want() && !p.Record.IsProved(want.Revision) {
		slot.Trials = withLast(slot.Trials, want.Revision)
	}
	p.Record.Slots[n.Name] = slot
}

// trials lists the unproved revisions that a node may have though it does not
// show them: it may have been patched since, or be applying one.
func (p *planner) trials(n *Node) []string {
	if p.asked(n) && n.State != api.StateWorking {
		return nil
	}
	return p.Record.Slots[n.Name].Trials
}

// start claims a slot for the present attempt.
func (p *planner) start(n *Node) {
	slot, holds := p.Record.Slots[n.Name]
	kind := slot.Kind
	switch {
	case kind == record.SlotNew && n.Joining: // it still has no workload
	case kind == record.SlotNew && !n.blank():
		kind = ""
	case holds && p.asked(n):
		kind = record.SlotAgain
	}
	p.claim(n, p.Record.Want(), kind)
	p.Record.Underway = true
}

func (p *planner) revert(n *Node, revision string) {
	p.claim(n, api.Attempt{Revision: revision, Number: p.Record.Attempt}, record.SlotBack)
}

// withdraw takes a node's claim back.
func (p *planner) withdraw(n *Node) { p.revert(n, p.beforeClaim(n)) }

// beforeClaim is the revision that a node would have had without its present claim.
func (p *planner) beforeClaim(n *Node) string {
	if c := p.Record.Canary; c != nil && c.Node == n.Name {
		return c.Previous
	}
	if slot := p.Record.Slots[n.Name]; slot.Kind == record.SlotBack {
		return slot.Want.Revision
	}
	return n.currentRevision(p.in.Pool)
}

// revertStuck takes back the changes that cannot go on, so that their slots
// can be freed.
func (p *planner) revertStuck() {
	r := p.Record
	for _, n := range p.holders {
		slot := r.Slots[n.Name]
		switch {
		case p.drainExpired(n):
			if slot.Want == r.Want() {
				p.halt(n, api.Reason{
					Code:    api.CodeDrainBlocked,
					Message: "the drain was given up after an hour: " + cmp.Or(p.in.DrainBlockers[n.Name], "pods remain"),
				})
			}
			p.revert(n, n.currentRevision(p.in.Pool))
		case slot.Kind != record.SlotBack && p.stranded(n):
			p.withdraw(n)
		}
	}
}

func (p *planner) drainExpired(n *Node) bool {
	return n.Tainted && n.AwaitsDrain() && p.asked(n) &&
		p.now.Sub(n.TaintedAt) >= drainLimit && p.now.Sub(p.Record.Slots[n.Name].Since) >= drainLimit
}

// stranded reports whether a holder has gone out of reach before its change
// was done.
func (p *planner) stranded(n *Node) bool {
	if n.reachable() {
		return false
	}
	c := p.Record.Canary
	overtakenCanary := c != nil && c.Node == n.Name && c.Attempt != p.Record.Attempt
	return overtakenCanary || !p.asked(n) || !n.HasAgent() ||
		n.Held && !n.Updated(n.Boot) || n.Contested && n.HasFailed()
}

// freeSlots frees those of the nodes that are updated, and as healthy as before. A
// failed node keeps its slot, so that the next attempt reaches it first.
func (p *planner) freeSlots() {
	r := p.Record
	p.holders = slices.DeleteFunc(p.holders, func(n *Node) bool {
		if r.Canary != nil && r.Canary.Node == n.Name || !p.finished(n) {
			return false
		}
		delete(r.Slots, n.Name)
		p.noteFinish(n)
		p.noteReturn(n)
		p.Claimed = slices.DeleteFunc(p.Claimed, func(name string) bool { return name == n.Name })
		i, _ := slices.BinarySearchFunc(p.idle, n, Order)
		p.idle = slices.Insert(p.idle, i, n)
		return true
	})
}

func (p *planner) finished(n *Node) bool {
	slot := p.Record.Slots[n.Name]
	switch {
	case !p.asked(n):
		return false
	case !n.HasAgent(), slot.Kind == record.SlotNew && n.HasFailed():
		return true
	case slot.Kind == record.SlotBack && n.Held && n.State != api.StateWorking && n.currentRevision(p.in.Pool) == slot.Want.Revision:
		return true // it has nothing to undo, and a held agent need not say so
	case !n.atRest(), !n.Ready && !slot.WasDown:
		return false
	}
	_, known := p.in.Pods[n.Name]
	if _, unhealthy := unhealthyPod(slot, p.podsOf(n)); unhealthy || !known {
		p.wakeAfter(PodPoll)
		return false
	}
	return true
}
