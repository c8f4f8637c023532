package txn

import (
	"cmp"
	"errors"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubelet-agent/kubelet-agent/agent/internal/kubelet"
	"github.com/kubelet-agent/kubelet-agent/api"
	"github.com/kubelet-agent/kubelet-agent/internal/nodeview"
)

const (
	// podsFresh is how old a list of pods may be when a plan relies on it.
	podsFresh = 2 * time.Second
	// maxTries bounds an attempt that never gets a verdict, as one that brings the whole
	// machine down would not.
	maxTries = 3
)

// admit plans c, and begins it, ends it on the spot, or lets it wait. It returns c with its plan.
func (t *step) admit(c Change) Change {
	dryRun := c.Origin == fromAdmin && t.request.dryRun
	// Every node of a pool with no config gets the empty revision, whatever state it is in.
	unchanged := c.To.Revision.IsEmpty() && t.Running().Revision.IsEmpty() && !t.stray()
	var err error
	if !unchanged {
		if t.stillHeldBack(c) || !t.mayPlan(c, dryRun) {
			return c
		}
		c.To.Kubelet = *t.Version
		if c.Plan, err = t.plan(c, true); errors.Is(err, errNoFacts) {
			return c
		}
	}

	drained := t.Drain == drain{Attempt: c.To.Attempt} && t.Cluster.State.LastAppliedDrain == c.To.Attempt.Drain()
	needsDrain := len(c.Plan.Drain) > 0 && t.drainable()
	switch err = cmp.Or(err, t.errors.lasting()); {
	case err == nil && c.Plan.Restart && !t.mayRestart(c):
	case dryRun:
		t.answer(c, false, refusal(c, err))
	case errors.Is(err, kubelet.ErrBaseConfig):
		t.waiting = reason(api.CodeApplying, "%s waits: %v", c.To.name(), err)
	case err != nil:
		t.fail(c, refusal(c, err))
	case !c.Plan.Restart:
		t.commit(c, !unchanged)
	case t.Tries.of(c.To.Attempt) >= maxTries:
		t.fail(c, reason(api.CodeRolledBack, "%s was rolled back: each of %d tries ended in a reboot, or with kubelet failing on the old config too", c.To.name(), maxTries))
	case needsDrain && c.Origin == fromPool && !drained:
		if t.Change.Phase != Draining {
			t.begin(c, Draining)
		}
	case needsDrain && c.Origin != fromPool && len(evictable(t.Cluster.Pods)) > 0:
		t.askAdminToDrain(c)
	default:
		c.Before = t.baseline(c.Origin)
		t.begin(c, Switching)
	}
	return c
}

// mayPlan reports whether the node is in a state to be planned for. If not, c waits.
func (t *step) mayPlan(c Change, dryRun bool) bool {
	if c.Origin == fromPool && t.Cluster.Observed.MCOWorking {
		t.waiting = reason(api.CodeApplying, "%s waits until the Machine Config Operator is done with this node", c.To.name())
		return false
	}
	t.wait(c.To.Attempt)
	if !dryRun && !t.steady() && (!t.down() || t.blame.deferred == c.To.Attempt) || t.drainable() && !t.knowsPods(c.Origin) {
		return false
	}
	t.Query.Version = true
	return t.Version != nil
}

func refusal(c Change, err error) api.Reason {
	if err == nil {
		return api.Reason{}
	}
	return reason(api.CodePreflightFailed, "%s was refused, and nothing has changed: %v", c.To.name(), err)
}

// askAdminToDrain stands in for the handshake where no controller would answer.
func (t *step) askAdminToDrain(c Change) {
	t.waiting = reason(api.CodeDrainBlocked, "%s needs a drain (%s), and no pool will do it: run 'kubectl drain' first",
		c.To.name(), strings.Join(c.Plan.Drain, "; "))
	t.answer(c, false, t.waiting)
}

// knowsPods reports whether the node's pods are as well known as they will get. A
// pool's change waits for the API server; the others must do without it.
func (t *step) knowsPods(o origin) bool {
	known := t.now.Sub(t.Cluster.PodsAt) < podsFresh || !t.Cluster.Configured || o != fromPool && t.Cluster.Err != nil
	t.Query.Pods = !known
	return known
}

func (t *step) baseline(o origin) baseline {
	status := t.ready().Status
	return baseline{
		Invocation: t.k.InvocationID,
		Steady:     t.steady(),
		Posting:    (o == fromPool || t.Cluster.Reachable) && (status == corev1.ConditionTrue || status == corev1.ConditionFalse),
		Ready:      t.steady() && status == corev1.ConditionTrue,
		ServesAPI:  t.Cluster.Reachable && t.Cluster.Node != nil && nodeview.IsControlPlane(t.Cluster.Node.Labels),
	}
}
