package install

import (
	"context"
	"fmt"
	"time"

	"github.com/kubelet-agent/kubelet-agent/systemd"
)

const (
	// jobDeadline covers the unit's own stop and start timeouts, of 10 s each.
	jobDeadline = 30 * time.Second
	// pollInterval is well below the unit's RestartSec, so that a crash is seen
	// before systemd has covered it with a new process.
	pollInterval = 100 * time.Millisecond
)

// Ready returns nil if the agent has signalled ready and still runs.
func (h Host) Ready(ctx context.Context) error {
	unit, err := h.Systemd.Unit(ctx, Unit)
	if err != nil || unit.Up() {
		return err
	}
	return h.whyDown(ctx, unit)
}

func (h Host) whyDown(ctx context.Context, unit systemd.Unit) error {
	service, err := h.Systemd.Service(ctx, Unit)
	switch {
	case err != nil || service.Result == "success":
		return fmt.Errorf("%s is %s (%s)", Unit, unit.ActiveState, unit.SubState)
	case service.Result == "exit-code":
		return fmt.Errorf("%s exited with status %d", Unit, service.Main.Status)
	default:
		return fmt.Errorf("%s failed with result %q", Unit, service.Result)
	}
}

// start says how to start the unit.
type start struct {
	reload bool          // the unit's text has changed
	settle time.Duration // for which the same process must live on
}

func (h Host) restart(ctx context.Context, how start) error {
	if err := h.load(ctx, how.reload); err != nil {
		return err
	}
	if _, err := h.Systemd.Restart(ctx, Unit); err != nil {
		return err
	}
	started, err := h.awaitJob(ctx)
	for unit, end := started, time.Now().Add(how.settle); err == nil; unit, err = h.Systemd.Unit(ctx, Unit) {
		switch {
		case !unit.Up():
			return h.whyDown(ctx, unit)
		case unit.InvocationID != started.InvocationID:
			return fmt.Errorf("%s ended within %s of its start", Unit, how.settle)
		case !time.Now().Before(end):
			return nil
		}
		time.Sleep(pollInterval)
	}
	return err
}

// load has systemd know the unit. It reads a new one by itself, unless another
// unit named it while it was missing.
func (h Host) load(ctx context.Context, changed bool) error {
	unit, err := h.Systemd.Unit(ctx, Unit)
	if err != nil || (!changed && unit.LoadState == systemd.Loaded) {
		return err
	}
	h.Logf("reloading systemd, so that it reads %s", Unit)
	return h.Systemd.Reload(ctx)
}

func (h Host) stop(ctx context.Context) error {
	unit, err := h.Systemd.Unit(ctx, Unit)
	if err == nil && !unit.Down() {
		if _, err = h.Systemd.Stop(ctx, Unit); err == nil {
			_, err = h.awaitJob(ctx)
		}
	}
	if err != nil {
		return err
	}
	return h.Systemd.ResetFailed(ctx, Unit)
}

// awaitJob returns the unit's state once it has no job.
func (h Host) awaitJob(ctx context.Context) (systemd.Unit, error) {
	for end := time.Now().Add(jobDeadline); ; time.Sleep(pollInterval) {
		unit, err := h.Systemd.Unit(ctx, Unit)
		if err != nil || unit.JobID == 0 {
			return unit, err
		}
		if time.Now().After(end) {
			return unit, fmt.Errorf("%s is still %s after %s", Unit, unit.ActiveState, jobDeadline)
		}
	}
}
