package txn

import (
	"errors"
	"time"

	"github.com/kubelet-agent/kubelet-agent/api"
)

const (
	// LocalPool stands for the pool in the name of a revision that has none.
	LocalPool = "local"
	// requestPatience is how long, beyond the settle time, a request waits to begin.
	requestPatience = 15 * time.Second
)

// Request is an admin's wish for a revision on a node that no pool manages.
type Request struct {
	Revision api.Revision `json:"revision"`
	DryRun   bool         `json:"dryRun,omitempty"`
}

// Outcome is how a [Request] ended.
type Outcome struct {
	Revision string     `json:"revision"`
	Plan     Plan       `json:"plan"`
	Applied  bool       `json:"applied"`
	Failure  api.Reason `json:"failure,omitzero"`
}

type request struct {
	entry    Entry
	dryRun   bool
	deadline time.Time
}

// Submit hands a request to the next step. It ends with one [Answer].
func (s State) Submit(r Request, now time.Time) (State, error) {
	name, _, err := r.Revision.Encode(LocalPool)
	switch {
	case err != nil:
		return s, err
	case s.request != nil || s.Change.Phase != Idle:
		return s, errors.New("another change is under way; see 'kubelet-agent status'")
	case s.options.ObserveOnly && !r.DryRun:
		return s, errors.New("the agent runs with --observe-only, and changes nothing; --dry-run works")
	}
	s.request = &request{
		entry:  Entry{Attempt: api.Attempt{Revision: name}, Revision: r.Revision, Local: true},
		dryRun: r.DryRun, deadline: now.Add(s.options.Settle + requestPatience),
	}
	return s, nil
}

// refuseIfManaged keeps an admin's file from fighting a pool. While the Node cannot
// be read, the origin of the current revision tells.
func (t *step) refuseIfManaged() {
	if t.request == nil || t.request.dryRun || t.Change.Phase != Idle {
		return
	}
	wanted := t.Cluster.State.Desired.Revision
	if t.Cluster.Configured && t.Cluster.Node == nil && !t.Current.Local {
		wanted = t.Current.name()
	}
	if wanted != "" {
		t.answer(Change{Origin: fromAdmin, To: t.request.entry}, false,
			reason(api.CodeConflict, "a pool manages this node, and wants %s; apply the file to the cluster instead", wanted))
	}
}

// answer tells the admin, if c is theirs and they are still waiting.
func (t *step) answer(c Change, applied bool, failure api.Reason) {
	if c.Origin != fromAdmin || t.request == nil {
		return
	}
	t.tell(Answer{Outcome{Revision: c.To.name(), Plan: c.Plan, Applied: applied, Failure: failure}})
	t.request, t.waiting = nil, api.Reason{}
	t.waitIfPending() // what the request had put off may go on
	t.wakeAt(t.now)
}

func (t *step) serveWhileStandingBy(c Change) {
	switch {
	case t.request.dryRun:
		t.admit(c)
	case t.Held:
		t.answer(c, false, reason(api.CodeHeld, "the node is held; remove the annotation %s first", api.AnnotationHold))
	default:
		t.waiting = reason(api.CodeApplying, "kubelet or its runtime has been stopped, or the node is shutting down")
	}
}

// expireRequest gives up on a request that could not begin.
func (t *step) expireRequest() {
	if r := t.request; r != nil && t.Change.Phase == Idle && t.reached(r.deadline) {
		why := t.waiting
		if why.Code == "" || why == applying(r.entry.name()) {
			why.Message = "kubelet, systemd or the API server is not steady"
		}
		t.answer(Change{Origin: fromAdmin, To: r.entry}, false, reason(api.CodePreflightFailed, "nothing has changed: %s", why.Message))
	}
}
