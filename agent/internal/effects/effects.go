// Package effects carries out what healing and the transaction have decided, and
// keeps the inventory of what the product has changed on the node.
//
// It decides nothing itself, except not to act on an observation that no longer holds.
// Of this module it imports files, systemd, and the agent's heal, host, kubelet, observe,
// sizing, state, txn and store.
package effects

import (
	"context"
	"fmt"
	"syscall"

	"go.uber.org/zap"

	"github.com/kubelet-agent/kubelet-agent/agent/internal/heal"
	"github.com/kubelet-agent/kubelet-agent/agent/internal/host"
	"github.com/kubelet-agent/kubelet-agent/agent/internal/kubelet"
	"github.com/kubelet-agent/kubelet-agent/agent/internal/sizing"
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
