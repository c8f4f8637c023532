package daemon

import (
	"context"
	"time"

	sd "github.com/coreos/go-systemd/v22/daemon"

	"github.com/kubelet-agent/kubelet-agent/agent/internal/txn"
	"github.com/kubelet-agent/kubelet-agent/internal/wake"
)

// longestStep is above all that a step may spend waiting for systemd, which answers
// nobody while it reloads. A step that takes longer is stuck.
const longestStep = 3 * time.Minute

// loop works until ctx ends.
func (d *daemon) loop(ctx context.Context) {
	d.start(ctx)
	d.notify(sd.SdNotifyReady) // kubelet's start waits for this
	timer := time.NewTimer(0)
	for {
		select {
		case <-ctx.Done():
			d.notify(sd.SdNotifyStopping)
			return
		case r := <-d.requests:
			d.submit(r)
		case <-d.woken:
		case <-timer.C:
		}
		d.busySince.Store(new(time.Now()))
		timer.Reset(d.step(ctx))
		d.busySince.Store(nil)
	}
}

// feedWatchdog vouches for the loop, so that systemd restarts an agent that is frozen
// or stuck, and not one that is waiting for systemd itself.
func (d *daemon) feedWatchdog(ctx context.Context, timeout time.Duration) {
	for wake.Sleep(ctx, timeout/4) {
		if since := d.busySince.Load(); since == nil || time.Since(*since) < longestStep {
			d.notify(sd.SdNotifyWatchdog)
		}
	}
}

// start loads the record. At the agent's first start since the machine's, it also puts
// the revision in place, and kubelet's start waits for that. What fails is left to the loop.
func (d *daemon) start(ctx context.Context) {
	record, thisBoot := d.load()
	d.txn = txn.NewState(record, thisBoot, d.options.Options)
	// One step may install the override, and the next write the files.
	for range 2 {
		s, err := d.observer.BootSnapshot(ctx)
		if err != nil {
			return
		}
		// Before the first step, which would take the node for one with no cluster.
		d.cluster.Follow(d.target.update(s.Layout))
		if thisBoot {
			return
		}
		d.transact(ctx, &txn.Snapshot{Snapshot: s, Booting: true})
		if next := d.txn.Status().Next; next.IsZero() || next.After(s.Time) {
			return
		}
	}
}
