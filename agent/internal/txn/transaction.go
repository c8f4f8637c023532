package txn

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/kubelet-agent/kubelet-agent/agent/internal/kubelet"
	"github.com/kubelet-agent/kubelet-agent/api"
)

// Phase is where a change stands.
//
//	Idle ──▶ Draining ──▶ Switching ──▶ Gating ──▶ Idle, committed
//	  └────────────────────▲  │           │
//	                          ▼           │
//	                      Reverting ◀─────┘
//	                          └──▶ Confirming ──▶ Idle, rolled back
type Phase string

// The phases.
const (
	Idle       Phase = ""
	Draining   Phase = "draining"   // waiting for the controller to empty the node
	Switching  Phase = "switching"  // writing the new files, and asking for a restart
	Gating     Phase = "gating"     // watching kubelet on the new revision
	Reverting  Phase = "reverting"  // writing the old files, and asking for a restart
	Confirming Phase = "confirming" // watching kubelet on the old revision
)

// transition is the only way from one phase to another. Each phase starts with a
// fresh gate and no failed tries, and Idle with nothing left of the change.
func (t *step) transition(to Phase) {
	t.Change.Phase, t.gate, t.waiting = to, gate{}, api.Reason{}
	t.errors = errorStreak{since: t.errors.since}
	switch to {
	case Idle:
		t.Change, t.files.settled = Change{}, false
	case Switching:
		t.blame.evidence = evidence{}
	}
}

// advance goes through as many phases as it can with this snapshot.
func (t *step) advance() {
	for {
		from := t.Change.Phase
		switch from {
		case Idle:
			t.idle()
		case Draining:
			t.drain()
		case Switching:
			t.switchOver()
		case Gating:
			t.judgeNew()
		case Reverting:
			t.revert()
		case Confirming:
			t.judgeOld()
		}
		if t.stale {
			return
		}
		if t.Change.Phase == from && !t.Change.TouchesKubelet() {
			t.adjustLevel() // also while a revision waits, which it may do for hours
		}
		if t.Change.Phase == from {
			break
		}
	}
	if p := t.Change.Phase; p != Switching && p != Reverting {
		t.reconcile()
	}
}

func (t *step) idle() {
	t.followDesired() // a change may have ended in this very step
	if c, wanted := t.target(); wanted {
		t.admit(c)
	} else if !t.Level.due() {
		t.errors.tries = 0
	}
	if t.Change.Phase == Idle {
		t.considerFallback()
	}
}

// begin stores a change that has been admitted. Nothing else has been touched yet,
// so a disk that cannot take the record is a refusal.
func (t *step) begin(c Change, in Phase) {
	before := t.State
	t.Change, t.files.misread = c, nil
	t.transition(in)
	if in == Draining {
		t.Drain = drain{Attempt: c.To.Attempt}
	} else if c.Before.Steady && c.Origin != fromAdmin && !c.Origin.ofLevel() {
		t.Tries = tally{c.To.Attempt, t.Tries.of(c.To.Attempt) + 1}
	}
	// A fallback must work on a full disk too, and if a reboot forgets it, it happens again.
	if c.Origin != fallingBack {
		t.doElse(Persist{t.Record}, before)
	}
	for _, warning := range c.Plan.Warnings {
		if in == Switching {
			t.report(reason(api.CodePreflightWarning, "%s: %s", c.To.name(), warning), true)
		}
	}
	t.tell(Log{fmt.Sprintf("%s (%s; files: %s)", t.Change.reason().Message, c.Plan.summary(), strings.Join(c.Plan.Files, " "))})
}

func (t *step) drain() {
	c := t.Change
	switch {
	case t.Cluster.Node != nil && t.Cluster.State.Desired != c.To.Attempt:
		t.Drain = t.Drain.released()
		t.transition(Idle)
	case t.Cluster.State.LastAppliedDrain == c.To.Attempt.Drain() || (t.steady() || t.down()) && !t.drainable():
		t.admit(Change{Origin: c.Origin, To: c.To}) // a drain can take an hour, so the plan is made again
	}
}

func (t *step) switchOver() {
	if !t.reached(t.heartbeatDue()) {
		return
	}
	err := t.errors.lasting()
	if err == nil {
		err = t.writeNew()
	}
	switch {
	case err != nil:
		t.rollBack(err.Error(), evidence{conclusive: !errors.Is(err, kubelet.ErrBaseConfig)})
	case !t.stale:
		t.restart(Gating)
	}
}

// heartbeatDue is when a restart will show in the Node's status. A kubelet that
// starts in the second of the last heartbeat, with nothing new to say, writes no
// status for minutes, and would look as if the revision had silenced it.
func (t *step) heartbeatDue() time.Time {
	if last := t.ready().LastHeartbeatTime; last.Unix() == t.now.Unix() {
		return last.Add(time.Second)
	}
	return time.Time{}
}

func (t *step) writeNew() error {
	write, err := t.Files(t.Config.Base, t.k)
	if err != nil {
		return err
	}
	if !t.InForce().Revision.IsEmpty() {
		override, err := t.override()
		if err != nil {
			return err
		}
		if !t.holds(override) {
			t.installOverride(override)
			return nil
		}
	}
	old := t.Record
	old.Change = Change{Plan: t.Change.Plan}
	previous, _ := old.Files(t.Config.Base, t.k) // if it fails, there will be no such files to go back to
	for _, f := range previous.Files {
		if f.Content != nil && !f.Is(write.Content(f.Path)) {
			write.Backups = append(write.Backups, f)
		}
	}
	write.Left = t.Traces(t.Config.Base)
	t.write(write, write.Files)
	return nil
}

// restart asks systemd for a new run of kubelet, and goes on to watch it.
func (t *step) restart(next Phase) {
	t.do(Restart{t.Change.Plan.Checkpoints})
	t.Change.Restart = restart{At: t.now, Replaced: t.k.InvocationID, Heartbeat: t.ready().LastHeartbeatTime.Time}
	t.transition(next)
	t.stale = true // the job's signals bring the next step
}

// restartLost reports that the old run of kubelet is still the last, and that no job will end it.
func (t *step) restartLost() bool {
	return t.k.JobID == 0 && t.k.InvocationID == t.Change.Restart.Replaced && (t.k.Up() || t.Diagnosis.OwnFault)
}

func (t *step) judgeNew() {
	if t.restartLost() {
		t.transition(Switching)
		return
	}
	switch v := t.watch(t.Change.Before); {
	case v.failed():
		t.Change.Exited = t.gate.invocation
		t.rollBack(v.missing, v.evidence)
	case v.kind != passed:
	case t.Change.Origin == fallingBack:
		t.commitFallback()
	case t.errors.lasting() != nil:
		t.rollBack("the commit could not be recorded: "+t.errors.lasting().Error(), evidence{conclusive: true})
	case t.Change.Origin == settingLevel:
		t.transition(Idle)
		t.commitLevel()
	case t.overlay(t.Change.To).DelaysShutdown():
		t.commitShutdownDelay()
	default:
		t.commit(t.Change, true)
	}
}

// commitShutdownDelay warns if kubelet runs with a shutdown period that it cannot keep.
func (t *step) commitShutdownDelay() {
	if t.Query.ShutdownErrorOf = t.k.InvocationID; t.ShutdownError.Invocation != t.k.InvocationID {
		return
	}
	c := t.Change
	if t.ShutdownError.Line == "" {
		t.commit(c, true)
		return
	}
	warning := "a shutdown will not wait for pods: " + t.ShutdownError.Line
	c.Plan.Warnings = append(slices.Clip(c.Plan.Warnings), warning)
	t.commit(c, true)
	t.report(reason(api.CodePreflightWarning, "%s: %s", c.To.name(), warning), true)
}

func (t *step) rollBack(cause string, e evidence) {
	t.Change.Cause, t.blame.evidence = cause, e
	t.transition(Reverting)
}

func (t *step) revert() {
	c, left := t.Change, t.Traces(t.Config.Base)
	// The base config is always there to go back to, if the old revision no longer fits it.
	old, err := t.Running().Overlay(t.Config.Base)
	if err != nil {
		t.bypass()
	}
	write, err := t.Files(t.Config.Base, t.k)
	if err != nil {
		t.fault(fmt.Errorf("rolling back: %w", err))
		return
	}
	write.Left, write.Urgent = left, true
	t.write(write, write.Files)
	// A kubelet that never saw the new files can run on, unless the change has undone
	// what it had set up at its start.
	if c.Restart.At.IsZero() && t.k.JobID == 0 && t.k.InvocationID == c.Before.Invocation && old.Traces == nil {
		t.conclude(verdict{kind: passed})
		t.lookAgain()
		return
	}
	t.restart(Confirming)
}

// judgeOld asks of the old revision what the new one failed to give. After an exit
// that is only that kubelet runs, which needs no API server.
func (t *step) judgeOld() {
	if t.restartLost() {
		t.transition(Reverting)
		return
	}
	before := t.Change.Before
	if t.blame.exited {
		before = baseline{}
	}
	if known, v := t.knowsFatalError(), t.watch(before); known && (v.kind == passed || v.failed()) {
		t.conclude(v)
	}
}
