package effects

import (
	"context"
	"errors"
	"path/filepath"

	"go.uber.org/zap"

	"github.com/kubelet-agent/kubelet-agent/agent/internal/host"
	"github.com/kubelet-agent/kubelet-agent/agent/internal/sizing"
	"github.com/kubelet-agent/kubelet-agent/agent/internal/state"
	"github.com/kubelet-agent/kubelet-agent/agent/internal/txn"
)

// locked keeps the daemon and prepare from writing kubelet's files at once.
func (n Node) locked(write func() error) error {
	unlock, err := n.FS.Lock(state.RunDir)
	if err != nil {
		return err
	}
	defer unlock()
	return write()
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
