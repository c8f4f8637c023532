package txn

import (
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubelet-agent/kubelet-agent/internal/nodeview"
)

const (
	// downAfter tells a kubelet that is down from one that somebody is restarting.
	downAfter = 5 * time.Second
	// unhealthyAfter is how long kubelet may be down or NotReady before it is no longer
	// counted on to end evicted pods. One crash must not bypass a disruption budget.
	unhealthyAfter = time.Minute
)

// history is how kubelet has fared lately.
type history struct {
	// unsteadySince is zero while kubelet has been up for the settle time.
	unsteadySince time.Time
	crashLooping  bool
	crashes       crashCount
}

func (t *step) followKubelet() {
	h := &t.kubelet
	switch {
	case t.up() && t.reached(t.timeOf(t.k.ActiveEnter).Add(t.options.Settle)):
		h.unsteadySince, h.crashLooping = time.Time{}, false
	case h.unsteadySince.IsZero():
		h.unsteadySince = t.now
	}
	if !t.Pending && !t.Change.TouchesKubelet() && t.Diagnosis.CrashLooping() {
		h.crashLooping = true
	}
	if t.k.Up() && t.Now.Sub(t.k.ActiveEnter) > longRun {
		h.crashes = crashCount{}
	}
}

func (t *step) up() bool { return t.k.Up() && t.k.JobID == 0 }

func (t *step) steady() bool { return t.kubelet.unsteadySince.IsZero() }

// down is false for a kubelet that has only just stopped. Neither it nor steady holds
// for one that has only just started.
func (t *step) down() bool {
	return !t.up() && (t.kubelet.crashLooping || t.reached(t.kubelet.unsteadySince.Add(downAfter)))
}

// drainable reports whether kubelet can be counted on to end evicted pods.
func (t *step) drainable() bool {
	if !t.steady() {
		return !t.kubelet.crashLooping && !t.reached(t.kubelet.unsteadySince.Add(unhealthyAfter))
	}
	ready := t.ready()
	return ready.Status == "" || ready.Status == corev1.ConditionTrue || !t.reached(ready.LastTransitionTime.Add(unhealthyAfter))
}

// ready is the Node's condition of that name. It is zero for no Node, or one that has none.
func (t *step) ready() corev1.NodeCondition {
	return nodeview.Condition(t.Cluster.Node, corev1.NodeReady)
}
