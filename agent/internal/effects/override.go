package effects

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"

	"github.com/kubelet-agent/kubelet-agent/agent/internal/host"
	"github.com/kubelet-agent/kubelet-agent/agent/internal/kubelet"
)

// installOverride has systemd load o, and returns the unit as it then is. If
// systemd reads o otherwise than it was meant, it is withdrawn.
func (n Node) installOverride(ctx context.Context, o kubelet.Override, before kubelet.Service) (kubelet.Service, error) {
	if err := n.reloadWith(ctx, o.File); err != nil {
		return before, err
	}
	after, err := kubelet.ReadService(ctx, n.Systemd)
	if err != nil {
		return before, err
	}
	if !host.Holds(n.FS, o.File) {
		return after, fmt.Errorf("%s was changed while systemd was reading it", o.Path)
	}
	if err := o.Check(before, after); err != nil {
		return after, errors.Join(err, n.reloadWith(ctx, host.File{Path: o.Path}))
	}
	return after, nil
}

func (n Node) reloadWith(ctx context.Context, override host.File) error {
	if err := n.locked(func() error { return host.Write(n.FS, override) }); err != nil {
		return err
	}
	if override.Content == nil {
		_ = n.FS.Remove(filepath.Dir(override.Path)) // fails if others have files there
	}
	return n.Systemd.Reload(ctx)
}
