package txn

import "github.com/kubelet-agent/kubelet-agent/agent/internal/kubelet"

// reconcileOverride installs, refreshes or removes the override. It stays after a
// rollback, where it does nothing, so that neither that nor a retry needs a reload.
func (t *step) reconcileOverride(exists bool) {
	wanted := t.k.Overridden() && (t.Change.Phase != Idle || t.Failed.Attempt.Revision != "" || t.pending())
	if !t.InForce().Revision.IsEmpty() {
		// At boot the base config may still be being written, so whether the revision
		// matters is for prepare to find.
		wanted = exists || t.Booting && t.k.MainPID == 0 || t.matters()
	}
	if !wanted {
		if exists {
			t.do(RemoveOverride{})
			t.lookAgain()
		}
		return
	}
	o, err := t.override()
	switch identity := string(o.Content); {
	case err != nil:
		t.fault(err)
	case t.holds(o):
		t.files.drift = t.files.drift.expect(o.Path, identity)
	case o.Is(t.Config.Files[o.Path]) || !t.files.drift.expected(o.Path, identity):
		t.installOverride(o)
	case t.files.drift.mayRepair(o.Path, t.now):
		t.installOverride(o)
		t.repaired(o.Path)
	}
}

// override returns the override for the unit as it is now. One that systemd has
// misread is not tried again, since each try is two reloads.
func (t *step) override() (kubelet.Override, error) {
	o, err := t.Config.Override()
	if misread := t.files.misread; err == nil && misread != nil && misread.Sources == o.Sources {
		return o, misread
	}
	return o, err
}

func (t *step) holds(o kubelet.Override) bool { return o.Is(t.Config.Files[o.Path]) && o.LoadedIn(t.k) }

func (t *step) installOverride(o kubelet.Override) {
	t.do(Publish{t.Record}) // the override hides the evidence that a run was bypassed
	t.files.newOverride = !t.k.Overridden()
	t.do(InstallOverride{o})
	t.files.drift = t.files.drift.expect(o.Path, string(o.Content))
	t.lookAgain()
}
