package txn

import (
	"slices"

	"github.com/kubelet-agent/kubelet-agent/agent/internal/host"
	"github.com/kubelet-agent/kubelet-agent/agent/internal/kubelet"
)

// runUnchecked reports whether kubelet runs, is meant to have a revision, and is not known to.
func (t *step) runUnchecked() bool {
	if p := t.Change.Phase; p == Switching || p == Reverting || t.k.InvocationID == t.Change.Restart.Replaced {
		return false // that run is about to end
	}
	return !t.InForce().Revision.IsEmpty() && t.k.MainPID != 0 && t.k.InvocationID != t.files.checked
}

// checkRun notices a kubelet that was started without the revision in force: the agent
// was late at boot, or somebody took the override away. From then on the revision is
// not claimed, and is applied anew.
func (t *step) checkRun() {
	// A run that is first seen just after the override came may have begun just before.
	overridden := t.k.Overridden() && !t.files.newOverride
	if t.files.newOverride = false; t.runUnchecked() {
		t.checkLevelOfRun(overridden)
	}
	if !t.runUnchecked() {
		return
	}
	o, err := t.InForce().Overlay(t.Config.Base)
	switch {
	case err != nil && overridden && !t.k.Up(): // it may well exit on the same fault
	case err == nil && !o.Matters(), overridden && !t.lacksFiles():
		t.files.checked = t.k.InvocationID
	default:
		t.tell(Log{"kubelet was started without " + t.InForce().name() + ", which will be applied again"})
		if t.Change.Phase == Gating {
			t.transition(Switching)
		} else {
			t.bypass()
		}
	}
}

// bypass stops claiming the current revision. The present run of kubelet may have it
// all the same, if its files went after it had read them.
func (t *step) bypass() {
	t.dropLayer()
	t.Bypassed, t.Stray = true, t.k.InvocationID
}

// lacksFiles goes by names alone: a file that is merely out of date was right when
// kubelet read it.
func (t *step) lacksFiles() bool {
	onNode := t.Config.Files
	wanted, err := t.Files(t.Config.Base, t.k)
	if err != nil {
		return onNode[kubelet.MergedPath] == nil && onNode[t.Config.DropInPath()] == nil
	}
	return slices.ContainsFunc(wanted.Files, func(f host.File) bool {
		return f.Content != nil && onNode[f.Path] == nil && isConfigOrFlags(f)
	})
}

// stray reports whether the revision of the present run of kubelet is unknown.
func (t *step) stray() bool { return t.Stray != "" && t.Stray == t.k.InvocationID }
