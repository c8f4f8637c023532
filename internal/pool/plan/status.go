package plan

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/kubelet-agent/kubelet-agent/api"
	"github.com/kubelet-agent/kubelet-agent/internal/pool/record"
)

const (
	// slowSlot is when a node's change is named in the status for its length
	// alone: the agent's gate and a rollback take two minutes each at most.
	slowSlot = 5 * time.Minute
	maxNotes = 10
)

// urgency orders the notes.
type urgency int

const (
	failed   urgency = iota // it counts as degraded
	broken                  // someone may have to act
	delaying                // its slot is not freed
	spending                // it uses budget
	skipped
	nothingToNote
)

// tally is the result of one pass over the nodes.
type tally struct {
	record.Counts
	// unreached counts the nodes that lack the target and cannot be given it.
	unreached int32
	// contested and down count those that lack it for being in two pools, and that it may have taken down.
	contested, down int
	notes           [nothingToNote][]record.Note
	noted           int
}

// summarise fills in the record's status.
func (p *planner) summarise() {
	r, t := p.Record, p.tally()
	notes, faults := slices.Concat(t.notes[:]...), len(t.notes[failed])+len(t.notes[broken])
	if r.Waived.Node != "" {
		notes, t.noted = slices.Insert(notes, faults, r.Waived), t.noted+1
	}
	notes = notes[:min(len(notes), maxNotes)]
	p.Faults = min(len(notes), faults)
	r.Status = record.Status{
		Inputs:      p.in.Inputs,
		Undone:      p.undone,
		RenderError: p.in.RenderError,
		Counts:      t.Counts,
		Notes:       notes,
		MoreNotes:   t.noted - len(notes),
	}
	if p.complete(t) {
		r.Settled, r.Underway = r.Target, true
	}
	r.Status.Phase, r.Status.Message = p.phase(t)
	if pin := p.in.Pin; pin != nil {
		r.Status.Pinned = pin.Revision
		r.Status.Message += "; an undo has pinned the pool, until its configs change or you run: kubectl kubelet retry " + p.in.Pool
	}
	if r.Status.Phase == record.PhaseSoaking && !r.Canary.HealthySince.IsZero() {
		r.Status.SoakEnds = r.Canary.HealthySince.Add(p.in.Settings.Soak)
	}
}

func (p *planner) tally() *tally {
	r := p.Record
	t := &tally{Counts: record.Counts{MaxUnavailable: int32(min(p.budget, math.MaxInt32))}}
	empty := api.IsEmptyRevisionName(r.Target)
	for _, n := range p.in.Nodes {
		// A node that has never had a revision runs the empty one, with or without an agent.
		updated := n.Current == r.Target && n.Updated(n.Boot) && !n.HasFailed() || empty && n.blank() && !n.startable()
		why, u := p.note(n, updated)
		t.add(n.Name, why, u)
		unavailable := p.usesBudget(n)
		if unavailable {
			t.Unavailable++
		}
		if n.Contested {
			if current := n.currentRevision(p.in.Pool); current != r.Target && (!empty || !api.IsEmptyRevisionName(current)) {
				t.contested++
			}
			continue
		}
		if t.Nodes++; p.wentDown(n) || p.cameUnderPressure(n) {
			t.down++
		}
		switch {
		case u == failed:
			t.Degraded++
		case updated:
			t.Updated++
			if !unavailable {
				t.Ready++
			}
		case !n.reachable():
			t.unreached++
		}
	}
	for _, name := range p.gone {
		t.down++
		t.add(name, api.Reason{Code: record.CodeWentDown, Message: "it stayed NotReady after its change, and has left the pool; only a retry or another change clears this"}, broken)
	}
	return t
}

func (t *tally) add(node string, why api.Reason, u urgency) {
	if u == nothingToNote {
		return
	}
	if t.noted++; len(t.notes[u]) < maxNotes {
		t.notes[u] = append(t.notes[u], record.Note{Node: node, Reason: why})
	}
}

// note says what is the matter with a node, if anything is.
func (p *planner) note(n *Node, updated bool) (api.Reason, urgency) {
	say := func(code api.Code, message string) api.Reason { return api.Reason{Code: code, Message: message} }
	switch halt := p.Record.Halt; {
	case halt != nil && halt.Node == n.Name:
		return halt.Reason, failed
	case n.HasFailed() && (!p.holds(n.Name) || p.asked(n)): // unless it is about to try again
		return n.failure(), failed
	case n.Contested:
		return say(record.CodeInTwoPools, "two custom pools select it, so it is left alone"), skipped
	case n.Blocked != "":
		return n.reasonOr(n.Blocked, "kubelet is down"), broken
	case n.AwaitsDrain() && p.in.DrainBlockers[n.Name] != "":
		return say(api.CodeDrainBlocked, p.in.DrainBlockers[n.Name]), broken
	case n.State == api.StateDegraded && !n.HasFailed() && n.reachable():
		return n.reasonOr(api.Code(api.StateDegraded), "the agent gave no reason"), broken
	case !n.Ready && (slices.Contains(p.Record.Down, n.Name) || p.downInSlot(n)):
		return say(record.CodeWentDown, "it has turned NotReady since its last change"), broken
	case n.Pressure != nil && slices.Contains(p.Record.Down, n.Name):
		return say(record.CodeUnderPressure, "it has come under "+strings.Join(n.Pressure, " and ")+" since its last change"), broken
	}
	if why, delayed := p.delay(n); delayed {
		return why, delaying
	}
	switch {
	case n.MCOBusy:
		return say(record.CodeMCOUpdating, "its machine-config daemon is not Done"), spending
	case !n.Ready:
		return say(record.CodeNotReady, "it uses budget until it is Ready"), spending
	case n.Cordoned:
		return say(record.CodeCordoned, "it uses budget until it is uncordoned"), spending
	case !n.HasAgent():
		return say(record.CodeNoAgent, "no agent has reported from it"), skipped
	case n.Held:
		return say(api.CodeHeld, "it has the annotation "+api.AnnotationHold), skipped
	case !n.reachable():
		return say(api.CodeObserveOnly, "its agent only observes"), skipped
	case (n.unavailable() || !updated && n.Desired.Revision == p.Record.Target && n.Current != "") && !p.holds(n.Name):
		return n.reasonOr(api.CodeApplying, "its agent has yet to report the revision in force in this boot"), spending
	}
	return api.Reason{}, nothingToNote
}

// delay says why a node's slot has not been freed, once that is worth saying.
func (p *planner) delay(n *Node) (api.Reason, bool) {
	slot, holds := p.Record.Slots[n.Name]
	if !holds {
		return api.Reason{}, false
	}
	if pod, unhealthy := unhealthyPod(slot, p.podsOf(n)); unhealthy && p.asked(n) && n.atRest() {
		return api.Reason{Code: record.CodePodsUnwell, Message: pod.problem()}, true
	}
	c := p.Record.Canary
	soaking := c != nil && c.Node == n.Name && !c.HealthySince.IsZero()
	if soaking || p.now.Sub(slot.Since) < slowSlot {
		return api.Reason{}, false
	}
	message := "its update has been under way since " + slot.Since.Format(time.RFC3339)
	switch {
	case n.Reason != api.Reason{}:
		message += " (" + n.Reason.String() + ")"
	case !n.Ready:
		message += ", and is not Ready"
	}
	return api.Reason{Code: record.CodeSlow, Message: message}, true
}

// complete reports whether the target is proved and every node has it. A node that
// goes down keeps a rollout from ending, but does not open one that has ended.
func (p *planner) complete(t *tally) bool {
	r := p.Record
	return r.IsProved(r.Target) && t.Updated == t.Nodes && len(r.Slots) == 0 && t.contested == 0 && (t.down == 0 || r.Settled == r.Target)
}

// phase also sets the status's Wait.
func (p *planner) phase(t *tally) (record.Phase, string) {
	r, s := p.Record, p.in.Settings
	progress := fmt.Sprintf("%d of %d nodes have %s", t.Updated, t.Nodes, r.Target)
	// Nodes without an agent are often NotReady too, and are then noted as that.
	outOfReach := firstNote(t.notes[skipped], t.notes[spending], t.notes[broken])
	again, hurry := "run: kubectl kubelet retry "+p.in.Pool, ""
	if p.in.Pin != nil {
		again = "repeat the undo" // a retry would end it
	} else if r.Left != "" {
		hurry = "; to go back without waiting, run: kubectl kubelet undo " + p.in.Pool
	}
	switch {
	case r.Halt != nil:
		return record.PhaseHalted, fmt.Sprintf("%s; correct the config, or %s", r.Halt, again)
	case p.in.RenderError != "" && p.in.Pin == nil:
		return record.PhaseInvalid, "frozen at the last good revision: " + p.in.RenderError
	case p.settingsErr() != nil:
		return record.PhaseInvalid, "no node is started: " + p.settingsErr().Error()
	case t.Nodes == 0 && t.contested == 0:
		return record.PhaseUpdated, "the pool has no nodes"
	case p.complete(t):
		return record.PhaseUpdated, "all nodes have " + r.Target + firstNote(t.notes[broken])
	case s.Paused:
		return record.PhasePaused, "spec.paused is set; " + progress + hurry
	}
	if p.Probe != nil && !p.Probe.Trial {
		return record.PhaseCanary, "probing node " + p.Probe.Node + ", which may become the canary of " + r.Target
	}
	if n := p.canary(); n != nil && (p.asked(n) || p.patches(n)) {
		return p.canaryPhase(n)
	}
	switch used := t.Unavailable + int32(len(p.gone)); {
	case len(r.Slots) == 0 && t.Updated+t.unreached == t.Nodes && (t.unreached > 0 || t.contested > 0) && (t.Updated == 0 || r.IsProved(r.Target)):
		return record.PhaseIncomplete, progress + "; the others cannot be given it" + outOfReach
	case len(r.Slots) == 0 && t.Updated == t.Nodes && t.down > 0:
		return record.PhaseWaiting, progress + firstNote(t.notes[broken]) + "; if the change is not the cause, " + again
	case p.heldBySchedule():
		r.Status.Wait = p.wait()
		r.Status.Wait.Message += hurry
		return record.PhaseWaiting, progress + "; " + r.Status.Wait.Message
	case s.MCOUpdating:
		return record.PhaseWaiting, "waiting for the Machine Config Operator to finish updating the pool; " + progress
	case r.IsProved(r.Target) && (len(p.Patches) > 0 || slices.ContainsFunc(p.holders, p.asked)):
		return record.PhaseRolling, progress + firstNote(t.notes[broken], t.notes[delaying])
	case used >= t.MaxUnavailable:
		if !r.IsProved(r.Target) {
			progress = "no Ready node can be the canary of " + r.Target
		}
		return record.PhaseWaiting, fmt.Sprintf("waiting for budget (%d unavailable, %d allowed); %s%s%s",
			used, t.MaxUnavailable, progress, firstNote(t.notes[:skipped]...), hurry)
	case !r.IsProved(r.Target):
		return record.PhaseWaiting, "waiting for a Ready node that can be the canary of " + r.Target + firstNote(t.notes[:]...)
	}
	return record.PhaseWaiting, "waiting for agents to report; " + progress + firstNote(t.notes[:]...)
}

func (p *planner) patches(n *Node) bool {
	return slices.ContainsFunc(p.Patches, func(patch Patch) bool { return patch.Node == n.Name })
}

func (p *planner) canaryPhase(n *Node) (record.Phase, string) {
	r := p.Record
	if r.Canary.UpdatedAt.IsZero() {
		message := "canary " + n.Name + " is taking " + r.Target
		if why, u := p.note(n, false); u != nothingToNote {
			message += "; " + why.String()
		}
		return record.PhaseCanary, message
	}
	if found, unhealthy := p.checkCanary(n); unhealthy {
		return record.PhaseSoaking, "waiting for canary " + n.Name + " to recover: " + found.evidence
	}
	if since := r.Canary.HealthySince; !since.IsZero() && p.now.Sub(since) >= p.in.Settings.Soak && p.awaited(n) != "" {
		return record.PhaseSoaking, "waiting for canary " + n.Name + " to pass " + p.awaited(n)
	}
	return record.PhaseSoaking, fmt.Sprintf("canary %s must stay healthy for %s with %s", n.Name, p.in.Settings.Soak, r.Target)
}

// firstNote returns the first of the notes as the end of a message.
func firstNote(lists ...[]record.Note) string {
	for _, notes := range lists {
		if len(notes) > 0 {
			return "; " + notes[0].String()
		}
	}
	return ""
}
