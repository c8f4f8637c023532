package kubelet

import (
	"context"
	"path/filepath"
	"strings"

	"github.com/kubelet-agent/kubelet-agent/systemd"
)

// Service is kubelet's unit as systemd has it.
type Service struct {
	systemd.Unit
	systemd.Service
}

// Units is the part of a [systemd.Client] that reads one unit.
type Units interface {
	Unit(ctx context.Context, name string) (systemd.Unit, error)
	Service(ctx context.Context, name string) (systemd.Service, error)
}

// ReadService asks systemd for kubelet's unit.
func ReadService(ctx context.Context, units Units) (s Service, err error) {
	if s.Unit, err = units.Unit(ctx, Unit); err == nil {
		s.Service, err = units.Service(ctx, Unit)
	}
	return s, err
}

// Defined is false for a unit that is masked or missing.
func (s Service) Defined() bool {
	return s.LoadState != systemd.Masked && s.LoadState != systemd.NotFound
}

// Abs makes a path that the service is given absolute. It leaves "" as it is.
func (s Service) Abs(path string) string {
	if path == "" || filepath.IsAbs(path) {
		return path
	}
	return filepath.Join("/", strings.TrimLeft(s.WorkingDirectory, "!-"), path)
}
