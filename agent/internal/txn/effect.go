package txn

import (
	"errors"
	"time"

	"github.com/kubelet-agent/kubelet-agent/agent/internal/host"
	"github.com/kubelet-agent/kubelet-agent/agent/internal/kubelet"
	"github.com/kubelet-agent/kubelet-agent/agent/internal/report"
	"github.com/kubelet-agent/kubelet-agent/agent/internal/sizing"
	"github.com/kubelet-agent/kubelet-agent/internal/wake"
)

// Action is something to do on the node, or to tell of it. It is one of the types below.
type Action interface{ action() }

type (
	// Persist makes a record what the next boot finds.
	Persist struct{ Record Record }
	// Publish makes a record what kubelet's next start in this boot finds.
	Publish struct{ Record Record }

	// InstallOverride has systemd load an override, and withdraws one that it misreads.
	InstallOverride struct{ Override kubelet.Override }
	// RemoveOverride has systemd forget the override.
	RemoveOverride struct{}

	// WriteFiles enters the traces in the inventory, undoes all others, and writes the files.
	WriteFiles struct {
		kubelet.Rendered
		// Sizing is the sizing file from which Files were made.
		Sizing sizing.File
		// Backups are the old files that a rollback would need.
		Backups []host.File
		// LastingBackup is a file whose backup stays when Settled, so that it can later be written on a full disk.
		LastingBackup host.File
		// Left are traces that kubelet may have left already, whether or not the
		// inventory knows of them. Untouched says that it has not left the new ones yet,
		// so what those files hold now is what to go back to.
		Left      []kubelet.Trace
		Untouched bool
		// Settled says that no change is under way: backups can go, and no run of
		// kubelet is left that could renew an undone trace.
		Settled bool
		// Urgent has the files written even if the inventory fails.
		Urgent bool
	}
	// Restart removes checkpoints, and restarts kubelet.
	Restart struct{ Checkpoints []string }

	// Report records an Event.
	Report struct{ Event report.Event }
	// Log writes a line to the agent's log.
	Log struct{ Line string }
	// Answer tells the admin how their [Request] has ended.
	Answer struct{ Outcome Outcome }
)

func (Persist) action()         {}
func (Publish) action()         {}
func (InstallOverride) action() {}
func (RemoveOverride) action()  {}
func (WriteFiles) action()      {}
func (Restart) action()         {}
func (Report) action()          {}
func (Log) action()             {}
func (Answer) action()          {}

// Effect is an action on the way to a state.
type Effect struct {
	Action Action
	// otherwise is the state to go on from if the action fails. It is nil for one that cannot.
	otherwise *State
}

// After returns the state that holds once do has been given each effect in turn.
// That is s, unless one fails. Then the rest are dropped, and the state is the one
// from before it, so the next step decides anew. Either way the record is stored.
func (s State) After(effects []Effect, do func(Action) error) State {
	for _, e := range effects {
		if err := do(e.Action); err != nil {
			s = e.otherwise.failed(e.Action, err)
			break
		}
	}
	if s.recovered && !s.options.ObserveOnly {
		s.err = errors.Join(s.err, do(Publish{s.Record}), do(Persist{s.Record}))
	}
	if s.err == nil {
		s.errors.since = time.Time{}
		return s
	}
	s.errors.since, s.next = wake.Earliest(s.errors.since, s.now), wake.Earliest(s.next, s.now.Add(retryPause))
	return s
}
