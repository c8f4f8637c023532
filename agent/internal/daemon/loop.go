package daemon

import (
	"context"
	"time"

	sd "github.com/coreos/go-systemd/v22/daemon"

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
