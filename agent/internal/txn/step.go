package txn

import (
	"errors"
	"fmt"
	"time"

	"github.com/kubelet-agent/kubelet-agent/agent/internal/heal"
	"github.com/kubelet-agent/kubelet-agent/agent/internal/kubelet"
	"github.com/kubelet-agent/kubelet-agent/agent/internal/observe"
	"github.com/kubelet-agent/kubelet-agent/agent/internal/report"
	"github.com/kubelet-agent/kubelet-agent/api"
	"github.com/kubelet-agent/kubelet-agent/internal/wake"
	"github.com/kubelet-agent/kubelet-agent/systemd"
)

// Snapshot is the node as one step sees it.
type Snapshot struct {
	observe.Snapshot
	Diagnosis heal.Diagnosis
	// Outlook is nil until it has been asked for, and is known.
	Outlook *Outlook
	// Err says that systemd could not be read. Only Time and Cluster are set then.
	Err error
	// Held says that an admin has told the agent only to report.
	Held bool
	// Yield says that healing acts in this step, so that the snapshot is about to be out of date.
	Yield bool
	// Booting says that kubelet's first start waits for this step, which has no diagnosis.
	Booting bool
}

// Next decides all that can be done now. It never waits for kubelet.
func Next(s State, snapshot Snapshot) (State, []Effect) {
	s.outcome = outcome{now: snapshot.Time}
	t := &step{State: s, Snapshot: snapshot, k: snapshot.Kubelet()}
	t.decide()
	t.expireRequest()
	return t.State, t.effects
}

// step is one call of [Next].
type step struct {
	State
	Snapshot
	k       kubelet.Service
	effects []Effect
	// stale says that an effect changes the node, so nothing more can be decided from the snapshot.
	stale bool
}

func (t *step) decide() {
	t.gate.pause(t.now)
	t.followDesired()
	t.refuseIfManaged()
	if t.Err != nil {
		t.fault(t.Err)
		t.waitIfPending()
		return
	}
	t.recover()
	t.followKubelet()
	// A node that runs its base config does not need it read.
	if t.files.none && t.request == nil && t.Change.Phase == Idle && !t.pending() && t.levelAtRest() {
		return
	}
	if t.Query.Config, t.Query.KnownSizing = true, t.knownSizing(); t.Config == nil {
		return
	}
	if err := t.Config.Err; err != nil {
		// Only a read that keeps failing counts as a fault of the base config.
		if t.fault(err); !t.errors.lasted(t.now, enoughTries*retryPause) {
			t.waitIfPending()
			return
		}
	}
	t.followLevel()
	t.checkRun()
	switch {
	case t.Booting && !t.options.ObserveOnly:
		t.reconcile()
	case t.mustStandBy():
		t.standBy()
		t.pauseLevel()
	default:
		t.advance()
	}
}

// recover squares a record from before this boot with the machine. A change that
// was cut short is forgotten, so the node comes up on the old revision.
func (t *step) recover() {
	if t.recovered {
		return
	}
	t.recovered = true
	t.recoverLevel()
	switch {
	case t.k.MainPID == 0:
		t.Bypassed = false
		t.transition(Idle)
	case !t.k.Overridden():
		t.transition(Idle) // the agent is late, which checkRun will notice
	case t.Change.TouchesKubelet():
		// This is not a new boot after all: the copy in /run was lost.
		t.Change.Before, t.Change.Cause = baseline{}, "the agent lost track of the change"
		t.transition(Reverting)
	case t.Current.name() == "" && t.Failed.Attempt.Revision == "" && t.Level == Level{}:
		t.Stray = t.k.InvocationID
	}
}

// mustStandBy reports whether nothing may be changed now. A change under way pauses where it is.
func (t *step) mustStandBy() bool {
	if t.Held || t.options.ObserveOnly || t.Pending || t.Yield || t.nodeDeleted() {
		return true
	}
	return t.Diagnosis.HandsOff && !t.mayRemedy(t.Diagnosis.Code)
}

// mayRemedy reports whether going on may be the only cure for a fault, as when a revision
// names the socket that is gone, or starves the runtime.
func (t *step) mayRemedy(code api.Code) bool {
	next := t.Change
	if next.Phase == Idle {
		var wanted bool
		if next, wanted = t.target(); !wanted {
			return false
		}
	}
	tried := !next.Restart.At.IsZero()
	return tried && t.mayCause(next.To, code) || t.overlay(t.Running()).MayCure(code, t.overlay(next.To))
}

const nodeIsDeleted = "the Node has been deleted, and a restart of kubelet would register it again"

// nodeDeleted reports that somebody has deleted the Node in mid-change. A kubelet
// registers it only as it starts, so a restart would bring it back.
func (t *step) nodeDeleted() bool {
	return t.Cluster.NodeGone && t.Change.Before.Posting && t.k.Up()
}

func (t *step) mayCause(e Entry, code api.Code) bool { return t.overlay(e).MayCause(code) }

// overlay returns the zero Overlay, which causes nothing, for an entry that does not fit the base config.
func (t *step) overlay(e Entry) kubelet.Overlay {
	o, _ := e.Overlay(t.Config.Base)
	return o
}

// do asks for an action that may fail. If it does, the state is as it is now.
func (t *step) do(a Action) { t.doElse(a, t.State) }

func (t *step) doElse(a Action, otherwise State) {
	t.effects = append(t.effects, Effect{a, &otherwise})
}

// tell asks for an action that cannot fail.
func (t *step) tell(a Action) { t.effects = append(t.effects, Effect{Action: a}) }

func (t *step) report(r api.Reason, warning bool) {
	t.tell(Report{report.Event{Code: r.Code, Message: r.Message, Warning: warning}})
}

func (t *step) fault(err error) { t.err = errors.Join(t.err, err) }

// lookAgain is for after an action whose result no signal will announce.
func (t *step) lookAgain() { t.stale, t.next = true, t.now }

func (t *step) wakeAt(at time.Time) { t.next = wake.Earliest(t.next, at) }

// reached reports whether that time has come, and if not asks for a step then.
func (t *step) reached(at time.Time) bool {
	if t.now.Before(at) {
		t.wakeAt(at)
		return false
	}
	return true
}

// timeOf converts a time on systemd's clock.
func (t *step) timeOf(i systemd.Instant) time.Time { return t.now.Add(i.Sub(t.Now)) }

func reason(code api.Code, format string, args ...any) api.Reason {
	return api.Reason{Code: code, Message: fmt.Sprintf(format, args...)}
}
