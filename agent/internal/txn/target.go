package txn

import "github.com/kubelet-agent/kubelet-agent/api"

// followDesired takes in what the controller has said since the last step. A change
// under way keeps the attempt that it began with, so a retry is always a try of its own.
func (t *step) followDesired() {
	desired := t.Cluster.State.Desired
	if t.Cluster.Node == nil || t.options.ObserveOnly {
		return
	}
	if desired.Revision != "" && desired != t.Failed.Attempt {
		t.Failed = failure{}
	}
	if desired.Revision != "" && desired.Revision == t.Current.name() {
		t.Current.Attempt = desired // a retry of what is there already
	}
	// A drain outlasts a boot only for as long as its change is still to be made.
	if t.Change.Phase == Idle && (desired != t.Drain.Attempt || !t.desires()) {
		t.Drain = t.Drain.released()
	}
}

// desires reports whether the pool wants a change that has not failed here.
func (t *step) desires() bool {
	desired := t.Cluster.State.Desired
	return desired.Revision != "" && desired.Revision != t.Running().name() && desired != t.Failed.Attempt
}

func (t *step) pending() bool { return t.desires() || t.Bypassed }

// wait reports a change as under way. Its words are those of the change itself, so
// that the Node is written once for both.
func (t *step) wait(attempt api.Attempt) {
	if attempt.Revision != "" && t.Change.Phase == Idle {
		t.waiting = applying(attempt.Revision)
	}
}

// waitIfPending is for a step that does not get as far as its target. What it has not
// checked is not reported as done.
func (t *step) waitIfPending() {
	switch {
	case t.desires():
		t.wait(t.Cluster.State.Desired)
	case t.Bypassed || t.runUnchecked():
		t.wait(t.Current.Attempt)
	}
}

// target returns the change that should come next.
func (t *step) target() (Change, bool) {
	if t.request != nil {
		return Change{Origin: fromAdmin, To: t.request.entry}, true
	}
	if desired := t.Cluster.State.Desired; t.desires() {
		if revision, found := t.lookUp(desired.Revision); found {
			return Change{Origin: fromPool, To: Entry{Attempt: desired, Revision: revision}}, true
		}
		t.wait(desired)
		if t.Cluster.RevisionErr == nil {
			return Change{}, false // it is being fetched
		}
		t.waiting = reason(api.CodeRevisionUnreadable, "%v; the node keeps what it has", t.Cluster.RevisionErr)
	}
	return Change{Origin: resuming, To: t.Current}, t.Bypassed
}

func (t *step) lookUp(name string) (api.Revision, bool) {
	for _, e := range []Entry{t.Current, t.Previous} {
		if e.name() == name {
			return e.Revision, true
		}
	}
	if t.Cluster.Revision != nil {
		return *t.Cluster.Revision, true
	}
	return api.Revision{}, api.IsEmptyRevisionName(name)
}

// standBy says what would be done, while nothing may be.
func (t *step) standBy() {
	if t.nodeDeleted() {
		t.waiting = reason(api.CodeApplying, "%s waits: %s", t.Change.To.name(), nodeIsDeleted)
	}
	if t.Change.Phase != Idle {
		return
	}
	switch c, wanted := t.target(); {
	case !wanted:
	case c.Origin == fromAdmin:
		t.serveWhileStandingBy(c)
	case t.options.ObserveOnly:
		t.waiting = reason(api.CodeObserveOnly, "would refuse %s", c.To.name())
		if plan, err := t.plan(c, false); err == nil {
			t.waiting = reason(api.CodeObserveOnly, "would apply %s: %s", c.To.name(), plan.summary())
		}
	case t.Held:
		t.waiting = reason(api.CodeHeld, "%s waits until %s is removed", c.To.name(), api.AnnotationHold)
	default:
		t.wait(c.To.Attempt)
	}
}
