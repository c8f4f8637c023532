package effects

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"go.uber.org/zap"

	"github.com/kubelet-agent/kubelet-agent/agent/internal/host"
	"github.com/kubelet-agent/kubelet-agent/agent/internal/kubelet"
	"github.com/kubelet-agent/kubelet-agent/agent/internal/state"
	"github.com/kubelet-agent/kubelet-agent/agent/internal/txn"
	"github.com/kubelet-agent/kubelet-agent/systemd"
)

// inventoryPath lists the traces that revisions have left on the node, and what was
// there before. It need not outlast a boot: the kernel forgets its limits, and the
// tmpfiles.d entry removes the rest.
const inventoryPath = state.RunDir + "/inventory.json"

const (
	inventoryVersion = 1
	logind           = "systemd-logind.service"
)

type inventory struct {
	state.Format
	Items map[string]item `json:"items"` // by path
}

// item is one file that a revision has changed.
type item struct {
	Kind kubelet.TraceKind `json:"kind"`
	// Cause and Shared are those of the trace. Cause is empty once it has been undone.
	Cause  string `json:"cause,omitempty"`
	Shared bool   `json:"shared,omitempty"`
	// Before is what the file held, or nil if it did not exist.
	Before *string `json:"before"`
}

// updateInventory enters the traces of w, and undoes every other one.
//
// An undone item stays until the change is over, and is undone again at each call,
// because a kubelet that was just starting may have renewed it. A shared one is undone
// only once, because the next kubelet is meant to write there.
func (n Node) updateInventory(ctx context.Context, w txn.WriteFiles) error {
	file := state.File{FS: n.FS, Path: inventoryPath}
	stored, err := state.Load[inventory](file, inventoryVersion)
	if errors.Is(err, state.ErrUnusable) {
		n.Log.Warn("limits that a revision has set will be lifted, and not restored", zap.Error(err))
	} else if err != nil {
		return err
	}
	items, r := map[string]item{}, host.Reader{FS: n.FS}
	maps.Copy(items, stored.Items)
	enter(&r, items, w.Left, false)
	causes := enter(&r, items, w.Traces, w.Untouched)
	// The base config may have gained a setting of the revision's, which kubelet then still relies on.
	inherited := enter(&r, map[string]item{}, w.Inherited, false)
	maps.DeleteFunc(items, func(path string, it item) bool { return it.Cause != "" && it.Cause == inherited[path] })
	if r.Err != nil {
		return r.Err
	}

	obsolete := maps.Clone(items)
	maps.DeleteFunc(obsolete, func(path string, it item) bool { return it.Cause != "" && it.Cause == causes[path] })
	undoErr := n.undo(ctx, obsolete)
	if undoErr != nil {
		obsolete = nil // they stay as they are, for the next try
	}
	for path, it := range obsolete {
		it.Cause = causes[path]
		if items[path] = it; it.Cause == "" && (w.Settled || it.Shared) {
			host.RemoveBackup(n.FS, path)
			delete(items, path)
		}
	}

	if len(items) == 0 {
		return errors.Join(undoErr, file.Remove())
	}
	return errors.Join(undoErr, state.Save(file, inventory{state.Format{Version: inventoryVersion}, items}))
}

// enter adds the traces that items lacks, and returns the cause of each by path. Unless
// the files are untouched, what they held before is unknown, and taken to be nothing.
func enter(r *host.Reader, items map[string]item, traces []kubelet.Trace, untouched bool) map[string]string {
	causes := map[string]string{}
	for _, trace := range traces {
		paths := []string{trace.Path}
		if trace.Kind == kubelet.CgroupFile {
			paths = r.Glob(trace.Path) // only some exist, depending on the driver and the version of cgroups
		}
		for _, path := range paths {
			causes[path] = trace.Cause
			if _, known := items[path]; known {
				continue
			}
			it := item{Kind: trace.Kind, Cause: trace.Cause, Shared: trace.Shared}
			if trace.Kind == kubelet.CgroupFile {
				it.Before = &trace.Unlimited
			}
			if untouched && trace.Kind != kubelet.AgentFile {
				if content := r.Bytes(path); content != nil {
					it.Before = new(string(content))
				}
			}
			items[path] = it
		}
	}
	return causes
}

// undo puts back what the files held before, and has their readers take note.
func (n Node) undo(ctx context.Context, items map[string]item) error {
	var errs []error
	// restore reports whether a reader may have a file otherwise than it is now. An
	// earlier try may have got as far as the file, and no further.
	restore := func(kind kubelet.TraceKind) (outdated bool) {
		for _, path := range slices.Sorted(maps.Keys(items)) {
			if it := items[path]; it.Kind == kind {
				wrote, err := n.restore(path, it)
				outdated, errs = outdated || wrote || it.Cause != "" && n.mayBeOutdated(ctx, path, it), append(errs, err)
			}
		}
		return outdated
	}
	restore(kubelet.CgroupFile) // first, since the node may be choking on a limit
	restore(kubelet.AgentFile)
	if restore(kubelet.UnitDropIn) {
		errs = append(errs, n.Systemd.Reload(ctx))
		restore(kubelet.CgroupFile) // until the reload, systemd may have set its old values again
	}
	if restore(kubelet.LogindDropIn) {
		errs = append(errs, n.reloadLogind(ctx))
	}
	if err := errors.Join(errs...); err != nil {
		return fmt.Errorf("undoing what a revision has left: %w", err)
	}
	return nil
}

// mayBeOutdated asks systemd, whose reload is costly. logind cannot be asked.
func (n Node) mayBeOutdated(ctx context.Context, path string, it item) bool {
	if it.Kind != kubelet.UnitDropIn {
		return it.Kind == kubelet.LogindDropIn
	}
	slice, err := n.Systemd.Unit(ctx, strings.TrimSuffix(filepath.Base(filepath.Dir(path)), ".d"))
	return err != nil || slice.NeedsReload
}

func (n Node) restore(path string, it item) (wrote bool, err error) {
	f := host.File{Path: path, Perm: 0o644}
	if it.Before != nil {
		f.Content = []byte(*it.Before)
	}
	switch {
	case host.Holds(n.FS, f):
		return false, nil
	case it.Kind == kubelet.CgroupFile:
		switch err := n.FS.Set(path, f.Content); {
		case host.Missing(err):
			return false, nil // the cgroup has gone, and its limit with it
		case kubelet.StaysHarmlessly(path, err):
			return false, nil
		default:
			return true, err
		}
	case it.Kind == kubelet.UnitDropIn:
		defer func() { _ = n.FS.Remove(filepath.Dir(path)) }() // fails if others have files there
	}
	return true, host.Write(n.FS, f)
}

func (n Node) reloadLogind(ctx context.Context) error {
	unit, err := n.Systemd.Unit(ctx, logind)
	if err != nil || unit.ActiveState != systemd.Active {
		return err
	}
	return n.Systemd.Kill(ctx, logind, syscall.SIGHUP)
}
