package plan

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/kubelet-agent/kubelet-agent/api"
	"github.com/kubelet-agent/kubelet-agent/internal/pool/record"
)

// This file decides whether a change has to wait for the pool's window, or for other pools.

// windowPoll bounds how late a step of the clock is noticed. Timers do not follow one.
const windowPoll = time.Minute

// Schedule says when nodes may be given the target. The zero Schedule allows that at any time.
type Schedule struct {
	// Window is nil for a pool that has none.
	Window Window
	// After holds the pools that go first.
	After []Earlier
	// Err says what is wrong with the schedule. No node is started then.
	Err error
}

// Window is a recurring period of time.
type Window interface {
	// At reports whether it is open, and when that may next change.
	At(now time.Time) (open bool, until time.Time)
}

// Earlier is a pool that goes first.
type Earlier struct {
	Pool string
	// Record is nil if it has none that can be read.
	Record *record.Record
}

// WaitsForOrder reports whether [Next] will ask about [Schedule.After]. A change that has begun
// goes on, or each node that joins an earlier pool, and each edit for it, would interrupt it.
func WaitsForOrder(in Input) bool {
	return in.Pin == nil && (in.Record == nil || !in.Record.Underway || in.Target != "" && in.Target != in.Record.Target)
}

// readSchedule finds what the pool has to wait for.
func (p *planner) readSchedule() {
	if WaitsForOrder(p.in) {
		p.orderWait = p.awaitedPools()
	}
	if p.in.Schedule.Window == nil {
		return
	}
	var open bool
	if open, p.windowChanges = p.in.Schedule.Window.At(p.now); !open {
		p.windowWait = api.Reason{
			Code:    record.CodeWaitingForWindow,
			Message: "waiting for the pool's window, which opens at " + p.windowChanges.Format("15:04 MST on Mon 2 Jan 2006"),
		}
	}
}

func (p *planner) awaitedPools() api.Reason {
	var awaited []string
	var watching api.Reason
	for _, e := range p.in.Schedule.After {
		// A record of other inputs is about an earlier change. If this pool's configs are
		// refused, so is its target: the other pool may have halted on that, and moved on.
		if e.Record == nil || e.Record.Status.Inputs != p.in.Inputs || p.in.Target == "" {
			awaited = append(awaited, e.Pool)
			continue
		}
		switch outcome, ended := e.Record.Outcome(); {
		case outcome == record.OutcomeUpdated:
			watching = cmp.Or(watching, p.awaitAftermath(e))
		case ended:
			return api.Reason{
				Code:    record.CodeBlockedByPool,
				Message: fmt.Sprintf("waiting for pool %s, which has stopped (%s); see: kubectl kubelet status %[1]s", e.Pool, outcome),
			}
		default:
			awaited = append(awaited, e.Pool)
		}
	}
	if awaited == nil {
		return watching
	}
	return api.Reason{Code: record.CodeWaitingForPool, Message: "waiting for pool " + strings.Join(awaited, " and pool ") + " to be updated first"}
}

// awaitAftermath waits for as long as an earlier pool that is updated would still report a node
// as down. A pool's only node is its canary, whose heartbeat the rollout itself has waited for.
func (p *planner) awaitAftermath(e Earlier) api.Reason {
	end := e.Record.Changed.Add(aftermath)
	if e.Record.Status.Counts.Nodes <= 1 || !p.now.Before(end) {
		return api.Reason{}
	}
	p.wakeAfter(min(end.Sub(p.now), windowPoll))
	return api.Reason{
		Code:    record.CodeWaitingForPool,
		Message: "waiting for pool " + e.Pool + " to show that its nodes stay Ready, until " + end.UTC().Format("15:04:05 MST"),
	}
}

// wait says why the schedule allows no node to start now, or returns the zero Reason. A window
// protects pods, and there are none while the pool's first nodes prove its first config.
func (p *planner) wait() api.Reason {
	if p.orderWait.Code != "" || p.awaitsFirstProof() {
		return p.orderWait
	}
	return p.windowWait
}

// heldBySchedule reports whether the schedule is all that the rollout waits for: some node has
// yet to be given the target, and none is still taking it.
func (p *planner) heldBySchedule() bool {
	r := p.Record
	if p.wait().Code == "" {
		return false
	}
	taking := func(n *Node) bool {
		slot := r.Slots[n.Name]
		return slot.Kind != record.SlotNew && slot.Want == r.Want() && p.asked(n)
	}
	lacking := func(n *Node) bool {
		slot := r.Slots[n.Name]
		exempt := slot.Kind == record.SlotNew || slot.Kind == record.SlotBack && slot.Want.Revision == r.Target
		return n.reachable() && n.needs(r.Want()) && !exempt && (!n.blank() || !api.IsEmptyRevisionName(r.Target))
	}
	return !r.IsProved(r.Target) || !slices.ContainsFunc(p.holders, taking) && slices.ContainsFunc(p.in.Nodes, lacking)
}

// clearFailuresWhileWaiting is for a node that has failed, and so still runs what the pool has now
// gone back to. It is told that without waiting for the schedule, since that restarts nothing.
func (p *planner) clearFailuresWhileWaiting() {
	r := p.Record
	if p.wait().Code == "" && p.in.Schedule.Err == nil {
		return
	}
	for _, n := range p.holders {
		if p.asked(n) && n.HasFailed() && n.currentRevision(p.in.Pool) == r.Target && r.IsProved(r.Target) && r.Slots[n.Name].Want.Revision != r.Target {
			p.revert(n, r.Target)
		}
	}
}

// followWindow has an unfinished rollout planned again when its window opens or closes.
func (p *planner) followWindow() {
	if !p.windowChanges.IsZero() && !p.Record.Status.Phase.Ended() {
		p.wakeAfter(min(p.windowChanges.Sub(p.now), windowPoll))
	}
}
