package systemd

import (
	"context"
	"errors"
	"fmt"
)

// SystemState is the state of the machine as a whole.
type SystemState string

// The states in which units should not be started. The others are
// "initializing", "starting", "running" and "degraded".
const (
	SystemStopping    SystemState = "stopping"
	SystemMaintenance SystemState = "maintenance" // the rescue or emergency target
)

// SystemState is what "systemctl is-system-running" prints.
func (c *Client) SystemState(ctx context.Context) (SystemState, error) {
	var state string
	err := c.call(ctx, managerPath, "org.freedesktop.DBus.Properties.Get", managerIface, "SystemState").Store(&state)
	if err != nil {
		return "", fmt.Errorf("reading the system's state: %w", err)
	}
	return SystemState(state), nil
}

// Reload is "systemctl daemon-reload". It returns when the units are loaded.
func (c *Client) Reload(ctx context.Context) error {
	s, err := c.connect(ctx)
	if err == nil {
		err = s.call(ctx, reloadTimeout, managerPath, managerIface+".Reload").Err
	}
	if err != nil {
		return fmt.Errorf("reloading systemd: %w", err)
	}
	return nil
}

// ResetFailed clears a unit's failed state, and its count of starts against the
// start limit. A unit that is not loaded has neither, so that is no error.
func (c *Client) ResetFailed(ctx context.Context, unit string) error {
	err := c.call(ctx, managerPath, managerIface+".ResetFailedUnit", unit).Err
	if err != nil && !errors.Is(err, ErrNoSuchUnit) {
		return fmt.Errorf("resetting %s: %w", unit, err)
	}
	return nil
}
