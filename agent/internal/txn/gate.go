package txn

import (
	"errors"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubelet-agent/kubelet-agent/agent/internal/kubelet"
	"github.com/kubelet-agent/kubelet-agent/api"
	"github.com/kubelet-agent/kubelet-agent/systemd"
)

const (
	// healthzFresh is how old an answer of kubelet's healthz may be when a verdict rests on it.
	healthzFresh = 2 * time.Second
	// statusPeriod is how often kubelet looks for a change of the Node's status.
	statusPeriod = 10 * time.Second
)

// sighting is what the gate sees of a restarted kubelet at one moment.
type sighting struct {
	// excused means that kubelet waits for something that is not up to the revision:
	// its job, a dependency, or healing.
	excused bool
	// outside is a fault of another unit's, which may be the revision's doing.
	outside string
	exited  bool // the new run has ended by itself
	steady  bool // or it has been up for the settle time
	healthz error

	reachable, posted, ready bool
}

type verdictKind int

const (
	paused  verdictKind = iota // no time counts
	pending                    // kubelet's time runs
	offline                    // the API server's time runs
	passed
	exited
	timedOut // was pending for too long
	cutOff   // was offline for too long
)

type verdict struct {
	kind    verdictKind
	missing string
	evidence
}

func (v verdict) failed() bool { return v.kind > passed }

// judge asks of kubelet what it did before, and says what is missing.
func judge(s sighting, before baseline) (verdictKind, string) {
	switch {
	case s.exited:
		return exited, "kubelet exited"
	case s.outside != "":
		return pending, s.outside + ", and did not recover"
	case s.excused:
		return paused, ""
	case !s.steady:
		return pending, "kubelet did not come up and stay up"
	case s.healthz != nil:
		return pending, "kubelet's healthz failed (" + s.healthz.Error() + ")"
	case !before.Posting:
		return passed, ""
	case !s.reachable && before.ServesAPI:
		return offline, "this control-plane node lost the API server"
	case !s.reachable:
		return offline, "the node lost the API server"
	case !s.posted:
		return pending, "kubelet posted no Node status"
	case before.Ready && !s.ready:
		return pending, "the Node did not become Ready again"
	}
	return passed, ""
}

// gate watches one restart.
type gate struct {
	begun      bool
	invocation string
	restarts   uint32 // systemd's count when the gate first looked
	upSince    time.Time
	// hung is the first run that stopped answering. Healing gets one chance to cure that.
	hung string

	// spent and offline are the times used, until the last verdict, which was at.
	spent, offline time.Duration
	last           verdictKind
	at             time.Time
}

// pause stops the gate's clocks. They run only from one verdict to the next step.
func (g *gate) pause(now time.Time) {
	switch g.last {
	case pending:
		g.spent += now.Sub(g.at)
	case offline:
		g.offline += now.Sub(g.at)
	}
	g.last = paused
}

// watch judges the last restart against before.
func (t *step) watch(before baseline) verdict {
	g, settle, timeout := &t.gate, t.options.Settle, t.options.GateTimeout
	if c := t.Change; c.Phase == Gating && c.Outlast > settle {
		settle, timeout = c.Outlast, timeout+c.Outlast
	}
	s := t.sight(settle)
	if s.reachable {
		g.offline = 0
	}

	var v verdict
	v.kind, v.missing = judge(s, before)
	g.last, g.at = v.kind, t.now
	switch {
	case v.kind == exited:
		// A kubelet that was killed, or whose end was not seen, says little about its config.
		v.evidence = evidence{exited: true, conclusive: t.k.InvocationID == g.invocation && t.k.Result == "exit-code"}
	case v.kind == pending && t.reached(t.now.Add(timeout-g.spent)) && !t.awaitsHealthz(s):
		v.kind, v.missing, v.conclusive = timedOut, v.missing+" within "+timeout.String(), s.outside == ""
	case v.kind == offline && t.reached(t.now.Add(timeout-g.offline)):
		// An outage looks just the same. But the control plane is not taken down twice to make sure.
		v.kind, v.missing, v.conclusive = cutOff, v.missing+" for "+timeout.String(), before.ServesAPI
	}
	return v
}

var errNoAnswer = errors.New("no answer")

// awaitsHealthz reports that the probe has yet to give its first answer to the gate.
func (t *step) awaitsHealthz(s sighting) bool {
	return errors.Is(s.healthz, errNoAnswer) && t.Health.Healthz == nil
}

func (t *step) sight(settle time.Duration) sighting {
	g, k := &t.gate, t.k
	if !g.begun && (k.InvocationID == t.Change.Restart.Replaced || k.InvocationID == "") {
		return sighting{excused: true}
	}
	if !g.begun {
		g.begun, g.invocation, g.restarts = true, k.InvocationID, k.Restarts
	}
	g.restarts = min(g.restarts, k.Restarts) // resetting the failed state clears it
	if k.Restarts > g.restarts {
		return sighting{exited: true}
	}
	// Somebody else's restart is no exit, but the new run has to settle too.
	if k.InvocationID != g.invocation || !k.Up() {
		g.invocation, g.upSince = k.InvocationID, time.Time{}
	}
	if k.Up() && g.upSince.IsZero() {
		g.upSince = t.now
	}

	s := sighting{
		exited:    t.Diagnosis.OwnFault && k.JobID == 0 && (k.Down() || k.AwaitsRestart()),
		excused:   t.excused(),
		steady:    t.up() && t.reached(g.upSince.Add(settle)),
		reachable: t.Cluster.Reachable,
		ready:     t.ready().Status == corev1.ConditionTrue,
	}
	switch d := t.Diagnosis; {
	case t.Change.Phase == Gating && !d.OwnFault && t.mayCause(t.Change.To, d.Code):
		s.outside = d.Cause()
	case d.HandsOff:
		s.excused = true
	}
	if s.steady {
		if t.Query.Healthz, s.healthz = true, t.Health.Healthz; s.healthz == nil && t.Now.Sub(t.Health.HealthzAt) > healthzFresh {
			s.healthz = errNoAnswer
		}
		s.posted = t.posted()
	}
	return s
}

func (t *step) excused() bool {
	d, g := t.Diagnosis, &t.gate
	if d.Code != api.CodeUnresponsive {
		return t.k.Down() || t.k.ActiveState == systemd.Deactivating || t.k.AwaitsRestart() && !d.OwnFault
	}
	if t.Health.Suspended {
		return true // no config sends kubelet a signal
	}
	if g.hung == "" {
		g.hung = g.invocation
	}
	willBeRestarted := d.Action.Job != "" || d.Recheck > 0
	return g.hung == g.invocation && willBeRestarted
}

// posted reports whether the Node's status is the new run's.
func (t *step) posted() bool {
	// Heartbeats are in whole seconds, by this node's clock.
	heartbeat, restart := t.ready().LastHeartbeatTime.Time, t.Change.Restart
	if !heartbeat.Equal(restart.Heartbeat) && !heartbeat.Before(restart.At.Truncate(time.Second)) {
		return true
	}
	if node := t.Cluster.Node; node == nil || !kubelet.SkipsUnchangedStatus(node.Status.NodeInfo.KubeletVersion) {
		return false
	}
	// Such a kubelet agrees with the old status by its silence, once it has had time to
	// disagree, and has shown by its Lease that it could.
	t.Query.Lease = true
	return t.reached(t.gate.upSince.Add(statusPeriod)) && t.LeaseRenewed.After(t.timeOf(t.k.Main.Started))
}
