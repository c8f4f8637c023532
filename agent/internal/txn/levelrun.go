package txn

import (
	"cmp"
	"slices"

	"github.com/kubelet-agent/kubelet-agent/agent/internal/host"
	"github.com/kubelet-agent/kubelet-agent/internal/kubeletconfig"
)

// dropLayer has kubelet's next start get the revision alone.
func (t *step) dropLayer() {
	if t.Level.On && t.layerMatters() {
		t.Level.Outdated = anyRun
		t.wakeAt(t.now)
	}
	t.Level.On = false
}

// layerMatters is false only if the level is known to be the one that kubelet would have anyway.
func (t *step) layerMatters() bool {
	if t.Config == nil || t.Change.TouchesKubelet() {
		return true
	}
	layered := t.Running()
	with, err := t.Config.Overlay(layered.Revision, layered.Kubelet)
	without, errWithout := t.Config.Overlay(t.Current.Revision, layered.Kubelet)
	return err != nil || errWithout != nil || len(kubeletconfig.Diff(with.Effective, without.Effective)) > 0
}

// followOutdatedRun notices that kubelet has been started again, by whomever, without the level.
func (t *step) followOutdatedRun() {
	switch l := &t.Level; {
	case l.Outdated == "" || t.Pending:
	case l.Outdated == anyRun:
		l.Outdated = cmp.Or(t.k.InvocationID, noRun)
	case t.k.MainPID == 0 || t.k.InvocationID == l.Outdated:
	// Nothing may depend on prepare. The agent has written the files itself only for its own restart.
	case t.filesOutdated() && (t.Change.Origin != endingLevel || t.Change.Phase != Confirming):
		l.Outdated = t.k.InvocationID
	default:
		l.Outdated = ""
	}
}

// checkLevelOfRun stops claiming the level for a new run of kubelet that may have been started without it:
// past the override, or while an agent ran that knows of no level. If it is still wanted, it is applied anew.
func (t *step) checkLevelOfRun(overridden bool) {
	if t.Level.On && t.Change.Phase != Gating && t.matters() && (!overridden || t.filesOutdated()) {
		t.dropLayer()
	}
}

// filesOutdated reports whether a file that can carry a log level may not be as it should be.
func (t *step) filesOutdated() bool {
	r := t.Record
	if !t.k.Overridden() && !t.matters() {
		r = Record{} // a revision that does not matter has no files
	}
	wanted, err := r.Files(t.Config.Base, t.k)
	return err != nil || slices.ContainsFunc(wanted.Files, func(f host.File) bool {
		return isConfigOrFlags(f) && !f.Is(t.Config.Files[f.Path])
	})
}
