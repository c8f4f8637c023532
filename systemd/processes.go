package systemd

import (
	"context"
	"fmt"
	"syscall"
)

// Processes returns the IDs of the processes in and below a unit's cgroup.
func (c *Client) Processes(ctx context.Context, unit string) ([]uint32, error) {
	var processes []struct {
		Cgroup  string
		PID     uint32
		Command string
	}
	if err := c.call(ctx, managerPath, managerIface+".GetUnitProcesses", unit).Store(&processes); err != nil {
		return nil, fmt.Errorf("listing the processes of %s: %w", unit, err)
	}
	pids := make([]uint32, len(processes))
	for i, process := range processes {
		pids[i] = process.PID
	}
	return pids, nil
}

// Kill sends a signal to a unit's main process.
func (c *Client) Kill(ctx context.Context, unit string, signal syscall.Signal) error {
	if err := c.call(ctx, managerPath, managerIface+".KillUnit", unit, "main", int32(signal)).Err; err != nil {
		return fmt.Errorf("signalling %s: %w", unit, err)
	}
	return nil
}
