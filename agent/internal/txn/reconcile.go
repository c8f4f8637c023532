package txn

import (
	"errors"
	"fmt"
	"slices"

	"github.com/kubelet-agent/kubelet-agent/agent/internal/host"
	"github.com/kubelet-agent/kubelet-agent/agent/internal/kubelet"
	"github.com/kubelet-agent/kubelet-agent/agent/internal/sizing"
	"github.com/kubelet-agent/kubelet-agent/api"
)

// fileMemory is what the agent remembers of the files that it has put on the node.
type fileMemory struct {
	// none says that nothing of the agent's is on the node, and settled that nothing is
	// left of a past change.
	none, settled bool
	// checked is the last run of kubelet that is known to have had the revision.
	checked string
	// newOverride says that the last step installed the override where there was none.
	newOverride bool
	misread     *kubelet.MisreadError

	sizing sizing.File
	traces []kubelet.Trace
	drift  drift
}

// knownSizing is the sizing file to fall back on. While kubelet is down, a change
// to the file may come from its own unit, unless the agent has brought it down.
func (t *step) knownSizing() sizing.File {
	if !t.k.Up() && !t.Change.TouchesKubelet() {
		return sizing.File{}
	}
	return t.files.sizing
}

// reconcile makes the node hold the files of the revision in force, whether they are
// missing, edited, or stale because the base config has changed. It never restarts kubelet.
func (t *step) reconcile() {
	overrideExists := t.k.Overridden() || t.Config.Files[kubelet.OverridePath] != nil
	if !t.k.Defined() {
		t.files.none = t.InForce().Revision.IsEmpty() && !overrideExists && t.files.settled
		return
	}
	if path := t.files.drift.contested(t.now); path != "" {
		t.trouble = reason(api.CodeConflict, "another program keeps rewriting %s; it is restored ever more slowly, and before each start of kubelet", path)
		t.wakeAt(t.now.Add(retryPause))
	}
	t.files.none, t.reconciling = false, t.k.Up()

	// A revision's files depend on the unit as the override leaves it. But an override
	// that keeps failing must not keep them from being written.
	empty := t.InForce().Revision.IsEmpty()
	if empty || t.errors.lasted(t.now, retryPause) {
		t.reconcileFiles()
		t.reconcileOverride(overrideExists)
	} else if t.reconcileOverride(overrideExists); !t.stale {
		t.reconcileFiles()
	}
	t.files.none = t.err == nil && !t.stale && t.files.settled && empty && !overrideExists
}

// matters is false only if the revision in force is known to leave kubelet as its base config has it.
func (t *step) matters() bool {
	o, err := t.InForce().Overlay(t.Config.Base)
	return err != nil || o.Matters()
}

func (t *step) reconcileFiles() {
	r := t.Record
	if !t.k.Overridden() && r.Change.Phase == Idle && !t.matters() {
		r = Record{} // a revision that does not matter has no files
	}
	wanted, err := r.Files(t.Config.Base, t.k)
	if errors.Is(err, kubelet.ErrBaseConfig) { // a change to it brings the next step
		if t.k.Up() {
			t.trouble = unprepared(err)
		}
		return
	}
	if err != nil {
		t.fault(err)
		return
	}
	o := t.overlay(r.InForce())
	if err := t.Config.Obstacle(o); err != nil {
		t.trouble = reason(api.CodeConflict, "%v", err)
	}

	// Files that are right already are passed on once, so that their backups go.
	tidy := wanted.Settled && !t.files.settled
	var due []host.File
	var edited []string
	for _, f := range wanted.Files {
		switch {
		case f.Is(t.Config.Files[f.Path]):
			if tidy {
				due = append(due, f)
			}
		// Before kubelet starts, the sizing file is rewritten by its own unit.
		case !t.files.drift.expected(f.Path, identity(f, o)) || f.Path == sizing.Path && !t.k.Up():
			due = append(due, f)
		case t.files.drift.mayRepair(f.Path, t.now):
			due, edited = append(due, f), append(edited, f.Path)
		}
	}
	t.write(wanted, due)
	for _, path := range edited {
		t.repaired(path)
	}
}

// write asks for those of the wanted files to be written, and remembers all as written.
func (t *step) write(wanted WriteFiles, files []host.File) {
	if len(files) > 0 || !slices.Equal(wanted.Traces, t.files.traces) {
		t.do(Publish{t.Record}) // or prepare would undo the work
		action := wanted
		action.Files = files
		t.do(action)
	}
	o := t.overlay(t.InForce())
	for _, f := range wanted.Files {
		t.files.drift = t.files.drift.expect(f.Path, identity(f, o))
	}
	t.files.sizing = wanted.Sizing.Holding(wanted.Content(sizing.Path))
	t.files.traces, t.files.settled = wanted.Traces, wanted.Settled
}

// isConfigOrFlags tells the files that the agent makes for kubelet from the tmpfiles.d entry, which
// kubelet never reads, and from the sizing file, which has another writer.
func isConfigOrFlags(f host.File) bool {
	return f.Path != kubelet.TmpfilesPath && f.Path != sizing.Path
}

// identity stands for the agent's part of a file.
func identity(f host.File, o kubelet.Overlay) string {
	if f.Path == sizing.Path {
		return fmt.Sprint(o.SystemReserved)
	}
	return string(f.Content)
}

func (t *step) repaired(path string) {
	t.files.drift = t.files.drift.repaired(path, t.now)
	t.report(reason(api.CodeFileRestored, "%s was changed by someone else, and has been restored", path), true)
}

func unprepared(err error) api.Reason {
	return reason(api.CodeConflict, "kubelet's next start may not get its config as it should: %v", err)
}
