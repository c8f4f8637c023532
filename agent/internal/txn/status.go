package txn

import (
	"strings"
	"time"

	"github.com/kubelet-agent/kubelet-agent/api"
)

// stuckAfter is how long errors may hold up a change before the Node names them.
const stuckAfter = 30 * time.Second

// Status is what there is to report.
type Status struct {
	// Current is "" if kubelet runs no revision.
	Current, Previous string
	Failed            api.Attempt
	State             api.State
	Reason            api.Reason
	DesiredDrain      api.DrainRequest
	LogLevel          api.LogLevelStatus
	// Overdue says why kubelet keeps a temporary log level past its end. It is no part of State.
	Overdue api.Reason
	// Err is what held up the latest step.
	Err error
	// Next is when a step is due at the latest, or zero.
	Next time.Time
}

// Status returns what there is to report.
func (s State) Status() Status {
	status := Status{
		Current: s.Running().name(), Previous: s.Previous.name(), Failed: s.Failed.Attempt,
		DesiredDrain: s.Drain.request(), LogLevel: s.levelStatus(), Overdue: s.overdueLevel(), Err: s.err, Next: s.next,
	}
	switch {
	case s.waiting.Code == api.CodeRevisionUnreadable || s.waiting.Code == api.CodeDrainBlocked || s.waiting.Code == api.CodeRestartAtRisk:
		status.State, status.Reason = api.StateDegraded, s.waiting
	case s.waiting.Code != "":
		status.State, status.Reason = api.StateWorking, s.waiting
	case s.Change.Phase != Idle:
		status.State, status.Reason = api.StateWorking, s.Change.reason()
	case s.Failed.Reason.Code != "":
		status.State, status.Reason = api.StateDegraded, s.Failed.Reason
	case s.trouble.Code != "":
		status.State, status.Reason = api.StateDegraded, s.trouble
	// One try that fails, as when an edit meets a reload, does not degrade a node.
	case s.err != nil && s.reconciling && s.errors.lasted(s.now, retryPause):
		status.State, status.Reason = api.StateDegraded, unprepared(s.err)
	default:
		status.State = api.StateDone
	}
	if status.State == api.StateWorking && s.err != nil && s.errors.lasted(s.now, stuckAfter) {
		status.State, status.Reason.Message = api.StateDegraded, status.Reason.Message+"; this is held up: "+s.err.Error()
	}
	return status
}

// reason stays the same through a change that goes well: each new wording is a
// write to the Node.
func (c Change) reason() api.Reason {
	switch {
	case c.Origin == fallingBack:
		return reason(api.CodeApplying, "kubelet keeps exiting, and is being tried without its revision")
	case c.Origin == settingLevel && (c.Phase == Switching || c.Phase == Gating):
		return reason(api.CodeApplying, "restarting kubelet at a temporary log level")
	case c.Origin.ofLevel():
		return reason(api.CodeApplying, "restarting kubelet at its usual log level")
	case c.Phase == Draining:
		return reason(api.CodeDraining, "%s waits for a drain: %s", c.To.name(), strings.Join(c.Plan.Drain, "; "))
	case c.Phase == Reverting || c.Phase == Confirming:
		return reason(api.CodeApplying, "rolling back %s: %s", c.To.name(), c.Cause)
	default:
		return applying(c.To.name())
	}
}

func applying(name string) api.Reason { return reason(api.CodeApplying, "applying %s", name) }

func (s State) levelStatus() api.LogLevelStatus {
	l := s.Level
	status := api.LogLevelStatus{Request: l.Request, Failure: l.Failure}
	switch {
	case s.At(s.now).Level.On:
		status.Phase, status.Ends = api.LogLevelInForce, l.Ends
	case l.On: // the step could not read the node
		status.Phase = api.LogLevelEnding
	case l.Wanted:
		status.Phase, status.Ends, status.Waiting = api.LogLevelApplying, l.Ends, s.level.waiting()
	case l.Outdated != "" || s.Change.Origin.ofLevel():
		status.Phase, status.Waiting = api.LogLevelEnding, s.level.waiting()
	case l.Request != api.LogLevelRequest{}:
		status.Phase = api.LogLevelEnded
	}
	return status
}

// overdueLevel says why the restart that would end a level has been decided against.
func (s State) overdueLevel() api.Reason {
	if s.level.heldBack.Code == "" {
		return api.Reason{}
	}
	return reason(s.level.heldBack.Code, "%s", s.levelStatus().Summary())
}
