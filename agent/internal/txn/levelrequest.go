package txn

import (
	"cmp"
	"fmt"
	"time"

	"github.com/kubelet-agent/kubelet-agent/api"
	"github.com/kubelet-agent/kubelet-agent/systemd"
)

// followLevel takes in the Node's request, the time, and kubelet's runs. It touches nothing on the node.
func (t *step) followLevel() {
	l := &t.Level
	t.followOutdatedRun()
	if request := t.requestedLevel(); request != l.Request {
		t.takeRequest(request)
	}
	if l.Wanted && t.reached(t.now.Add(min(l.Ends.Sub(t.now), l.Deadline.Sub(t.Now)))) {
		if l.On {
			t.endLevel("has expired")
		} else {
			why := cmp.Or(t.level.waiting(), "kubelet had yet to prove itself")
			t.failLevel(api.CodePreflightFailed, "expired before it was in force, because "+why)
		}
	}
	if !t.Pending && !t.Yield {
		t.level.paused = ""
	}
	if !l.due() {
		t.level = levelMemory{}
	}
	if l.On {
		t.watchPods()
	} else if !l.due() {
		l.Harm = ""
	}
	if l.Request == (api.LogLevelRequest{}) && l.Outdated == "" {
		*l = Level{}
	}
}

// levelAtRest reports whether a step has nothing to do for a level.
func (t *step) levelAtRest() bool {
	return !t.Level.Wanted && t.Level.Outdated == "" && t.requestedLevel() == t.Level.Request
}

// requestedLevel is the last request that was seen, while the Node cannot be read.
func (t *step) requestedLevel() api.LogLevelRequest {
	if t.Cluster.Node == nil {
		return t.Level.Request
	}
	return api.ReadLogLevelRequest(t.Cluster.Node.Annotations)
}

// takeRequest replaces the last request. One for the level that is on only moves its end.
func (t *step) takeRequest(r api.LogLevelRequest) {
	l, none := &t.Level, r == api.LogLevelRequest{}
	if l.Wanted && (none || !l.On || r.Level != l.Request.Level) {
		t.endLevel("has been withdrawn")
	}
	now := t.now.Round(0).UTC()
	l.Request, l.Wanted, l.Failure, l.Began, l.Ends = r, !none, "", now, r.Until
	if latest := now.Add(r.Duration()); latest.Before(l.Ends) {
		l.Ends = latest
	}
	t.level = levelMemory{}
	switch err := r.Check(); {
	case none:
	case err != nil:
		t.refuseLevel(err.Error())
	case !now.Before(l.Ends):
		t.refuseLevel(fmt.Sprintf("it ended at %s, and this node's clock says %s", r.Until.Format(time.RFC3339), now.Format(time.RFC3339)))
	case t.options.ObserveOnly:
		t.refuseLevel("the agent runs with --observe-only")
	default:
		t.setDeadline()
	}
}

func (t *step) setDeadline() {
	t.Level.Deadline = t.Now + systemd.Instant(t.Level.Ends.Sub(t.now).Microseconds())
}

// recoverLevel squares a level from before this boot with the machine. Only the wall clock can tell how much
// time has passed, and one that has gone back cannot.
func (t *step) recoverLevel() {
	l, freshBoot := &t.Level, t.k.MainPID == 0 || !t.k.Overridden()
	if freshBoot {
		// A kubelet that has started before the agent lacks the level, which is applied anew.
		l.On, l.Outdated = l.On && t.k.MainPID == 0, ""
	}
	switch {
	case !l.Wanted:
	case t.Change.Origin == settingLevel:
		t.failLevel(api.CodeRolledBack, "was rolled back: the node rebooted before kubelet had proved itself")
	case t.now.Before(l.Began) || !t.now.Before(l.Ends):
		t.endLevel("has expired")
	default:
		t.setDeadline()
	}
	if freshBoot {
		l.Outdated = ""
	}
}

func (t *step) endLevel(how string) {
	t.tell(Log{t.Level.name() + " " + how})
	t.retireLevel()
}

func (t *step) refuseLevel(why string) { t.failLevel(api.CodePreflightFailed, "was refused: "+why) }

// failLevel ends the request. No revision is blamed, and the node is not degraded.
func (t *step) failLevel(code api.Code, how string) {
	why := reason(code, "%s %s", t.Level.name(), how)
	t.Level.Failure = why.Message
	t.report(why, true)
	t.retireLevel()
}

// retireLevel ends the request, and turns back a change that is setting it.
func (t *step) retireLevel() {
	t.dropLayer()
	t.Level.Wanted, t.level = false, levelMemory{}
	if !t.Change.TouchesKubelet() {
		t.errors.tries = 0 // or the level's would count against a revision that waits
	}
	if c := &t.Change; c.Origin == settingLevel {
		c.Origin, c.Before = endingLevel, baseline{Invocation: c.Before.Invocation}
		if c.Phase == Switching || c.Phase == Gating {
			t.transition(Reverting)
		}
	}
}
