package agent

import (
	"context"
	"sync/atomic"
	"time"

	sd "github.com/coreos/go-systemd/v22/daemon"
	"go.uber.org/zap"

	"github.com/kubelet-agent/kubelet-agent/agent/internal/apply"
	"github.com/kubelet-agent/kubelet-agent/agent/internal/cluster"
	"github.com/kubelet-agent/kubelet-agent/agent/internal/heal"
	"github.com/kubelet-agent/kubelet-agent/agent/internal/layout"
	"github.com/kubelet-agent/kubelet-agent/agent/internal/report"
	"github.com/kubelet-agent/kubelet-agent/internal/wake"
	"github.com/kubelet-agent/kubelet-agent/systemd"
)

// lookAnyway bounds the harm of a signal that was lost, or that nothing sends.
const lookAnyway = 30 * time.Second

// daemon is the running agent. One goroutine, the loop, makes every change to
// the node, so healing and applying never race. Everything else only wakes it,
// and it then reads the real state.
type daemon struct {
	log         *zap.Logger
	bootID      string
	observeOnly bool

	// Any goroutine may use these.
	systemd  *systemd.Client
	cluster  *cluster.Client
	reporter *report.Reporter
	metrics  *metrics
	woken    wake.Signal // asks for a step
	tasks    chan func(context.Context)
	latest   atomic.Pointer[outcome] // nil until systemd has first answered

	// Only the loop uses these.
	healer     *heal.Healer
	applier    *apply.Applier
	hold       hold
	target     targetMemory
	restarting bool
}

// onLoop runs do between two steps, and waits for it.
func (d *daemon) onLoop(ctx context.Context, do func(context.Context)) error {
	done := make(chan struct{})
	select {
	case d.tasks <- func(ctx context.Context) { do(ctx); close(done) }:
		<-done
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (d *daemon) record(event report.Event) {
	d.reporter.Record(event)
	d.metrics.count(event)
}

func (d *daemon) loop(ctx context.Context) {
	// Kubelet's start waits for READY, so that it finds the revision in place.
	if err := d.applier.Boot(ctx); err != nil {
		d.log.Error("the revision could not be put in place before kubelet starts", zap.Error(err))
	}
	notify(sd.SdNotifyReady)
	// Before the first step, or the applier would take the node for one with no cluster.
	unit, _ := d.systemd.Service(ctx, layout.Kubelet) // the healer reports on systemd
	d.cluster.Follow(d.target.update(layout.Read("", unit, nil)))

	// The loop itself feeds the watchdog, so systemd restarts an agent that is
	// stuck in a step.
	var watchdog <-chan time.Time
	if patience, err := sd.SdWatchdogEnabled(false); err == nil && patience > 0 {
		watchdog = time.Tick(patience / 4)
	}
	timer := time.NewTimer(0)
	for {
		select {
		case <-ctx.Done():
			notify(sd.SdNotifyStopping)
			return
		case <-watchdog:
			notify(sd.SdNotifyWatchdog)
			continue
		case task := <-d.tasks:
			task(ctx)
		case <-d.woken:
		case <-timer.C:
		}
		timer.Reset(d.step(ctx))
	}
}

// step looks at the node once, acts, and returns how long it may rest.
func (d *daemon) step(ctx context.Context) time.Duration {
	view := d.cluster.View()
	now := outcome{held: d.hold.check(view), observeOnly: d.observeOnly}
	now.heal = d.healer.Step(ctx, heal.Input{Now: time.Now(), Held: now.held, Restarting: d.restarting})
	now.apply = d.applier.Step(ctx, apply.Input{
		Now:            time.Now(),
		Cluster:        view,
		Held:           now.held,
		StandDown:      now.heal.StandDown,
		KubeletRunning: now.heal.Running,
		CrashLooping:   now.heal.CrashLooping,
		ExitSeen:       now.heal.Exited,
	})
	d.cluster.Follow(d.target.update(now.heal.Layout))
	if d.restarting && !now.apply.Restarting {
		d.woken.Send() // kubelet is the healer's again
	}
	d.restarting = now.apply.Restarting

	if ctx.Err() == nil { // a step that was cut short has seen nothing true
		d.publish(now)
	}
	return time.Until(wake.Earliest(now.heal.Next, now.apply.Next, time.Now().Add(lookAnyway)))
}

func (d *daemon) publish(now outcome) {
	before := d.latest.Load()
	if now.heal.Unknown {
		if before == nil {
			return
		}
		now.heal = before.heal
	}
	d.latest.Store(&now)
	d.reporter.Publish(now.node(d.bootID))
	if before == nil || before.headline() != now.headline() {
		notify("STATUS=" + now.headline())
	}
}

// notify does nothing outside a unit. Inside one, if a message is lost systemd
// restarts the agent, which is all that could be done about it.
func notify(message string) { _, _ = sd.SdNotify(false, message) }
