package observe

import (
	"context"
	"time"

	"github.com/kubelet-agent/kubelet-agent/agent/internal/host"
	"github.com/kubelet-agent/kubelet-agent/internal/wake"
	"github.com/kubelet-agent/kubelet-agent/systemd"
)

// SilenceAlarm is how long what normally takes a millisecond may take before it is reported.
const SilenceAlarm = 10 * time.Second

// healthWatch watches one run of kubelet at a time, for what systemd cannot see.
type healthWatch struct {
	life    context.Context
	sources *Sources
	wake    func()
	// once makes check probe by itself.
	once  bool
	since systemd.Instant // when the watch began

	run       *watchedRun   // nil while kubelet is not running
	runtime   *runtimeProbe // nil until kubelet has been seen to start
	heartbeat backgroundRead[heartbeatKey, string]
}

type watchedRun struct {
	invocation  string
	stop        context.CancelFunc
	probe       probe
	sawRuntime  bool
	runtimeGone systemd.Instant
	validUntil  time.Time // of the client certificate; zero if there is none
}

func (w *healthWatch) check(s Snapshot) Health {
	k := s.Kubelet()
	running := k.Up() && k.JobID == 0
	if w.run != nil && (!running || k.InvocationID != w.run.invocation) {
		w.run.stop()
		w.run = nil
	}
	if running || k.AwaitsRestart() {
		w.followRuntime(s)
	}
	if !running {
		var health Health
		if w.runtime != nil {
			w.runtime.addTo(&health)
		}
		if health.RuntimeFault != RuntimeSilent { // its unit tells of any other fault
			return Health{}
		}
		health.RuntimeSocket = w.runtime.socket
		return health
	}
	if w.run == nil {
		w.run = w.begin(s)
	}

	run, socket := w.run, s.Layout.RuntimeSocket()
	health := run.probe.result()
	switch _, err := w.sources.FS.Stat(socket); {
	case err == nil:
		run.sawRuntime, run.runtimeGone = true, 0
	case host.Missing(err) && run.sawRuntime && run.runtimeGone == 0: // if it was never seen, the path may be misjudged
		run.runtimeGone = s.Now
	}
	health.RuntimeSocket, health.RuntimeGone = socket, run.runtimeGone
	w.runtime.addTo(&health)
	health.Lacks = w.sources.FindLacks(s.Layout)
	// The files are read again only when the certificate last seen has run out.
	if expired := func() bool { return !run.validUntil.IsZero() && s.Time.After(run.validUntil) }; expired() {
		if run.validUntil = certificateExpiry(s.Layout.Kubeconfig); expired() {
			health.CertificateExpired = run.validUntil
		}
	}
	return health
}

func (w *healthWatch) begin(s Snapshot) *watchedRun {
	ctx, stop := context.WithCancel(w.life)
	run := &watchedRun{
		invocation: s.Kubelet().InvocationID, stop: stop, validUntil: certificateExpiry(s.Layout.Kubeconfig),
		probe: probe{sources: w.sources, url: s.Layout.HealthzURL, pid: s.Kubelet().MainPID, hurried: wake.NewSignal()},
	}
	// A run that is older than the agent may have answered before. To wait for an answer
	// from it would be never to notice that it has frozen.
	run.probe.answered = w.once || s.Kubelet().ActiveEnter < w.since
	if !w.once {
		w.runtime.forget()
		go run.probe.run(ctx, w.wake)
		return run
	}
	if run.probe.try(ctx); run.probe.health.SilentSince != 0 {
		run.probe.health.SilentSince = longAgo(s.Now)
	}
	return run
}

// followRuntime keeps one probe on the runtime's socket, through all runs of kubelet.
func (w *healthWatch) followRuntime(s Snapshot) {
	socket := s.Layout.RuntimeSocket()
	if w.runtime != nil {
		if w.runtime.socket == socket {
			return
		}
		w.runtime.stop()
	}
	ctx, stop := context.WithCancel(w.life)
	w.runtime = &runtimeProbe{sources: w.sources, socket: socket, stop: stop}
	if !w.once {
		go w.runtime.run(ctx, w.wake)
	} else if w.runtime.try(ctx) {
		w.runtime.since = longAgo(s.Now)
	}
}

// longAgo lets one miss stand for a long silence. It is for a single look, after which nothing is restarted.
func longAgo(now systemd.Instant) systemd.Instant {
	return now - min(now-1, systemd.Instant(SilenceAlarm.Microseconds()))
}

func (w *healthWatch) hurry(now systemd.Instant) {
	if w.run != nil {
		w.run.probe.hurry(now)
	}
}
