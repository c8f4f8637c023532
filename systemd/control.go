package systemd

import (
	"context"
	"fmt"
	"syscall"
)

// TryRestart is [Client.Restart] for a unit that is running or about to. For one
// that is stopped, or stopping, systemd queues a job that does nothing. So it
// cannot undo somebody's stop, however recent.
func (c *Client) TryRestart(ctx context.Context, unit string) (*Job, error) {
	return c.enqueue(ctx, "TryRestartUnit", JobRestart, unit)
}

// Kill sends a signal to a unit's main process.
func (c *Client) Kill(ctx context.Context, unit string, signal syscall.Signal) error {
	if err := c.call(ctx, managerPath, managerIface+".KillUnit", unit, "main", int32(signal)).Err; err != nil {
		return fmt.Errorf("signalling %s: %w", unit, err)
	}
	return nil
}
