package apply

import (
	"context"
	"errors"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubelet-agent/kubelet-agent/agent/internal/layout"
	"github.com/kubelet-agent/kubelet-agent/internal/wake"
)

// sighting is what the gate sees of a restarted kubelet at one moment.
type sighting struct {
	begun    bool // systemd has begun a new run
	exited   bool // and it has ended by itself
	steady   bool // or it has been up for the settle time
	healthz  error
	timedOut bool

	reachable, posted, ready bool
}

type verdict int

const (
	// undecided uses up the gate's time. unknowable does not: what is missing is
	// not up to kubelet.
	undecided verdict = iota
	unknowable
	passed
	failed
)

// judge asks of kubelet what it did before, and says what is missing.
func judge(s sighting, before baseline) (verdict, string) {
	var missing string
	switch {
	case !s.begun:
		return unknowable, "" // it waits for a dependency, which healing sees to
	case s.exited:
		return failed, "kubelet exited"
	case !s.steady:
		missing = "kubelet did not come up and stay up"
	case s.healthz != nil:
		missing = "kubelet's healthz failed (" + s.healthz.Error() + ")"
	case !before.Posting:
		return passed, ""
	case !s.reachable && !before.ServesAPI:
		return unknowable, ""
	case !s.reachable:
		missing = "this control-plane node lost the API server"
	case !s.posted:
		missing = "kubelet posted no Node status"
	case before.Ready && !s.ready:
		missing = "the Node did not become Ready again"
	default:
		return passed, ""
	}
	if s.timedOut {
		return failed, missing
	}
	return undecided, missing
}

// gate watches one restart. It is not journalled: an agent that starts in the
// middle just watches anew.
type gate struct {
	begun      bool
	invocation string
	restarts   uint32 // systemd's count when the gate first looked
	upSince    time.Time

	// spent is the time used until runningSince, which is zero during a pause.
	spent        time.Duration
	runningSince time.Time

	probe   *wake.Task[error]
	probeAt time.Time
	healthz error
}

// clock runs or pauses the gate's time.
func (g *gate) clock(now time.Time, run bool) {
	if !g.runningSince.IsZero() {
		g.spent += now.Sub(g.runningSince)
	}
	if g.runningSince = (time.Time{}); run {
		g.runningSince = now
	}
}

// follow tracks kubelet's runs, and reports whether one has ended by itself.
// Somebody else's restart is no exit, but the new run has to settle too.
func (g *gate) follow(k kubelet, now time.Time, exitSeen bool) (exited bool) {
	if !g.begun {
		g.begun, g.invocation, g.restarts = true, k.InvocationID, k.Restarts
	}
	g.restarts = min(g.restarts, k.Restarts) // resetting the failed state clears it
	if k.Restarts > g.restarts {
		return true
	}
	if k.InvocationID != g.invocation || !k.Up() {
		g.invocation, g.upSince, g.probe = k.InvocationID, time.Time{}, nil
	}
	if k.Up() && g.upSince.IsZero() {
		g.upSince, g.healthz = now, errNoAnswer
	}
	return k.Exited() && exitSeen
}

var errNoAnswer = errors.New("no answer yet")

// watch judges the last restart against before.
func (t *turn) watch(ctx context.Context, before baseline) (verdict, string) {
	g, restart := &t.gate, t.journal.Change.Restart
	settle, timeout := t.config.Settle, t.config.GateTimeout
	if c := t.journal.Change; c.Phase == gating && c.Outlast > settle {
		settle, timeout = c.Outlast, timeout+c.Outlast
	}
	g.clock(t.Now, false)
	s := sighting{
		begun:     g.begun || t.kubelet.InvocationID != restart.Replaced && t.kubelet.InvocationID != "",
		timedOut:  g.spent >= timeout,
		reachable: t.Cluster.Reachable,
	}
	if s.begun {
		s.exited = g.follow(t.kubelet, t.Now, t.ExitSeen)
	}
	if !g.upSince.IsZero() && t.kubelet.JobID == 0 {
		s.steady = t.reached(g.upSince.Add(settle))
	}
	if s.steady {
		s.healthz = t.askHealthz(ctx)
	}
	// Heartbeats are in whole seconds, by this node's clock.
	ready := readyCondition(t.Cluster.Node)
	s.posted = !ready.LastHeartbeatTime.Time.Equal(restart.Heartbeat) && !ready.LastHeartbeatTime.Time.Before(restart.At.Truncate(time.Second))
	s.ready = ready.Status == corev1.ConditionTrue

	v, missing := judge(s, before)
	if v == undecided {
		g.clock(t.Now, true)
		t.wakeAt(t.Now.Add(timeout - g.spent))
	}
	if v == failed && !s.exited {
		missing += " within " + timeout.String()
	}
	return v, missing
}

// askHealthz gives the last answer, and asks again until it is a good one.
func (t *turn) askHealthz(ctx context.Context) error {
	g := &t.gate
	if answer, done := g.probe.Result(); done {
		g.probe, g.healthz, g.probeAt = nil, answer, t.Now.Add(retryPause)
	}
	if g.healthz != nil && g.probe == nil && t.reached(g.probeAt) {
		url, ask := layout.Read(t.root, t.kubelet.Service, nil).HealthzURL, t.healthz
		if url == "" { // kubelet is told to serve none
			g.healthz = nil
		} else {
			g.probe = wake.After(func() error { return ask(context.WithoutCancel(ctx), url) }, t.config.Wake)
		}
	}
	return g.healthz
}

// readyCondition is zero for no Node, or one that has none.
func readyCondition(node *corev1.Node) corev1.NodeCondition {
	if node != nil {
		for _, c := range node.Status.Conditions {
			if c.Type == corev1.NodeReady {
				return c
			}
		}
	}
	return corev1.NodeCondition{}
}

// heartbeatDue is when a restart will show in the Node's status. A kubelet that
// starts in the second of the last heartbeat, with nothing new to say, writes no
// status for minutes, and would look as if the revision had silenced it.
func (t *turn) heartbeatDue() time.Time {
	if last := readyCondition(t.Cluster.Node).LastHeartbeatTime; last.Unix() == t.Now.Unix() {
		return last.Add(time.Second)
	}
	return time.Time{}
}
