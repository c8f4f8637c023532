package verdict

import (
	"time"

	"github.com/kubelet-agent/kubelet-agent/agent/internal/cluster"
	"github.com/kubelet-agent/kubelet-agent/internal/nodeview"
)

// grace outlasts the time for which a kubelet that has just started calls its node not ready.
const grace = 30 * time.Second

// Verdict is a trouble, and how much to make of it.
type Verdict struct {
	nodeview.Trouble
	// Lasting means that the node has had some trouble for the whole grace period.
	Lasting bool
	// Public is the trouble that is worth a write to the Node, or zero. One that keeps the agent
	// from the Node is not: the write would arrive just when it has stopped being true.
	Public nodeview.Trouble
}

// Watch times a node's troubles. The zero Watch is ready for use.
type Watch struct {
	Verdict
	since  time.Time
	cutOff bool
}

// See takes the trouble at present, and returns how soon time alone changes the verdict, or zero.
func (w *Watch) See(now time.Time, t nodeview.Trouble, v cluster.View) time.Duration {
	if t.Code == "" {
		*w = Watch{}
		return 0
	}
	// After an outage the Node shows what was concluded from kubelet's silence, until kubelet is back too.
	if cutOff := !v.Reachable || v.Node == nil; w.since.IsZero() || w.cutOff != cutOff {
		w.since, w.cutOff = now, cutOff
	}
	left := max(0, grace-now.Sub(w.since))
	switch {
	case t.Code == w.Public.Code && t.Since.Equal(w.Public.Since):
		left = 0 // and its first words stand, since an error that is quoted differs each time
	case left == 0 && !w.cutOff:
		w.Public = t
	}
	w.Trouble, w.Lasting = t, left == 0
	return left
}

// Interrupt is for a time in which kubelet does not run, or cannot be seen. A trouble that has
// been reported stands, since a restart cures few. Any other gets a new grace period.
func (w *Watch) Interrupt() {
	if w.Public.Code == "" {
		*w = Watch{}
	}
}
