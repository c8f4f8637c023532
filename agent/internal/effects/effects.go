// Package effects carries out what healing and the transaction have decided, and
// keeps the inventory of what the product has changed on the node.
//
// It decides nothing itself, except not to act on an observation that no longer holds.
// Of this module it imports files, systemd, and the agent's heal, host, kubelet, sizing,
// state, txn and store.
package effects

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"syscall"

	"go.uber.org/zap"

	"github.com/kubelet-agent/kubelet-agent/agent/internal/heal"
	"github.com/kubelet-agent/kubelet-agent/agent/internal/host"
	"github.com/kubelet-agent/kubelet-agent/agent/internal/kubelet"
	"github.com/kubelet-agent/kubelet-agent/agent/internal/sizing"
	"github.com/kubelet-agent/kubelet-agent/agent/internal/state"
	"github.com/kubelet-agent/kubelet-agent/agent/internal/txn"
	"github.com/kubelet-agent/kubelet-agent/agent/internal/txn/store"
	"github.com/kubelet-agent/kubelet-agent/files"
	"github.com/kubelet-agent/kubelet-agent/systemd"
)

// RejectedSuffix names the one copy that is kept of a checkpoint that was moved aside.
const RejectedSuffix = ".rejected"

// Systemd is what acting needs of a [systemd.Client].
type Systemd interface {
	kubelet.Units
	Reload(ctx context.Context) error
	ResetFailed(ctx context.Context, unit string) error
	Start(ctx context.Context, unit string) (*systemd.Job, error)
	Restart(ctx context.Context, unit string) (*systemd.Job, error)
	TryRestart(ctx context.Context, unit string) (*systemd.Job, error)
	Kill(ctx context.Context, unit string, signal syscall.Signal) error
}

// Node is the machine, as the daemon, prepare and uninstall all change it.
type Node struct {
	FS      host.FS
	Systemd Systemd
	Log     *zap.Logger
}

func (n Node) store() store.Store { return store.Store{FS: n.FS} }

// locked keeps the daemon and prepare from writing kubelet's files at once.
func (n Node) locked(write func() error) error {
	unlock, err := n.FS.Lock(state.RunDir)
	if err != nil {
		return err
	}
	defer unlock()
	return write()
}

// Apply carries out one of the transaction's actions on the node.
func (n Node) Apply(ctx context.Context, seen Seen, action txn.Action) error {
	switch a := action.(type) {
	case txn.Persist:
		return n.store().Persist(a.Record)
	case txn.Publish:
		return n.store().Publish(a.Record)
	case txn.InstallOverride:
		_, err := n.installOverride(ctx, a.Override, seen.Snapshot.Kubelet())
		return err
	case txn.RemoveOverride:
		return n.reloadWith(ctx, host.File{Path: kubelet.OverridePath})
	case txn.WriteFiles:
		return n.locked(func() error { return n.writeFiles(ctx, a) })
	case txn.Restart:
		// prepare removes them too, after the old kubelet has had its last chance to
		// write them. But nothing may depend on prepare.
		if err := n.remove(a.Checkpoints); err != nil {
			n.Log.Warn("kubelet may refuse an old checkpoint", zap.Error(err))
		}
		_, err := n.start(ctx, seen, systemd.JobRestart, kubelet.Unit, kubelet.Unit)
		return err
	}
	return fmt.Errorf("%T is no action on the node", action)
}

// Heal takes the steps of a remedy, and does not wait for its job. It calls fixed once
// the file that the action names, if any, has been dealt with.
func (n Node) Heal(ctx context.Context, seen Seen, a heal.Action, fixed func()) error {
	var err error
	switch {
	case a.RepairSizing:
		err = n.locked(func() error { return sizing.Repair(n.FS, kubelet.ReadSize(&host.Reader{FS: n.FS})) })
	case a.MoveAside != "":
		err = files.Disk{FS: n.FS}.Rename(a.MoveAside, a.MoveAside+RejectedSuffix)
	}
	if err != nil {
		return err
	}
	fixed()
	_, err = n.start(ctx, seen, a.Job, a.Unit, a.Reset...)
	return err
}

// writeFiles stops at the first file that it cannot write, because their order is
// what makes a power cut safe. The caller holds the lock.
func (n Node) writeFiles(ctx context.Context, w txn.WriteFiles) error {
	if err := n.updateInventory(ctx, w); err != nil && !w.Urgent {
		return err
	} else if err != nil {
		n.Log.Warn("going on, though not all of a revision could be undone yet", zap.Error(err))
	}
	for _, f := range w.Backups {
		if err := host.Backup(n.FS, f); err != nil {
			return err
		}
	}
	for _, f := range w.Files {
		write := host.Write
		if f.Path == sizing.Path {
			write = w.Sizing.Replace
		}
		if err := write(n.FS, f); err != nil {
			return err
		}
		n.label(f)
		if w.Settled && f.Path == w.LastingBackup.Path {
			host.KeepBackup(n.FS, w.LastingBackup)
		} else if w.Settled {
			host.RemoveBackup(n.FS, f.Path)
		}
	}
	if w.Settled {
		host.RemoveBackup(n.FS, sizing.Path) // which is not among the files while it is incomplete
	}
	return nil
}

// label lets a kubelet that SELinux confines read a file of the agent's. Most kubelets
// are not confined, so a failure is left for the gate to judge.
func (n Node) label(f host.File) {
	if f.StandsFor == "" || f.Content == nil {
		return
	}
	// A policy may label the directory after the agent, and so close it to others.
	if err := errors.Join(n.FS.CopyLabel(state.RunDir, filepath.Dir(state.RunDir)), n.FS.CopyLabel(f.Path, f.StandsFor)); err != nil {
		n.Log.Warn("SELinux may keep kubelet from reading its config", zap.Error(err))
	}
}

func (n Node) remove(paths []string) error {
	var errs []error
	for _, path := range paths {
		errs = append(errs, host.Write(n.FS, host.File{Path: path}))
	}
	return errors.Join(errs...)
}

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
