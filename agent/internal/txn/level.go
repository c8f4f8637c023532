package txn

import (
	"cmp"
	"fmt"
	"time"

	"github.com/kubelet-agent/kubelet-agent/agent/internal/host"
	"github.com/kubelet-agent/kubelet-agent/agent/internal/kubelet"
	"github.com/kubelet-agent/kubelet-agent/api"
	"github.com/kubelet-agent/kubelet-agent/systemd"
)

// Level is a temporary log level: a layer above whichever revision is in force.
//
// It ends in two parts. The layer goes at once, whatever else is happening, so that every later start
// of kubelet is at the revision's level. The run that still has the level is restarted when that is safe.
type Level struct {
	// Request is the Node's. It is kept after its end, so that it is not taken for a new one.
	Request api.LogLevelRequest `json:"request,omitzero"`
	// Began and Ends are on this node's wall clock. Deadline is Ends on this boot's monotonic clock.
	Began    time.Time       `json:"began,omitzero"`
	Ends     time.Time       `json:"ends,omitzero"`
	Deadline systemd.Instant `json:"deadline,omitempty"`
	// Wanted holds from a request's arrival to its end. Failure says why that came early.
	Wanted  bool   `json:"wanted,omitempty"`
	Failure string `json:"failure,omitempty"`

	// On says that the level has passed the gate, and that kubelet's next start gets it.
	On bool `json:"on,omitempty"`
	// Kubelet stands in for that of an [Entry] that has none.
	Kubelet string `json:"kubelet,omitempty"`
	// Outdated is a run of kubelet that may have a level which is no longer on.
	Outdated string `json:"outdated,omitempty"`
	// Harm is what a restart would have done to the pods when they were last known.
	Harm string `json:"harm,omitempty"`
}

// Values of Outdated that are no invocation's ID.
const (
	// anyRun lasts until prepare knows that the layer has gone. A start before then may still get it.
	anyRun = "any"
	noRun  = "none"
)

// UnknownLevel stands for a stored level that cannot be read. Kubelet may be running it.
func UnknownLevel() Level { return Level{Outdated: anyRun} }

// SplitLevel returns the record as the released format has it, and the level and the change of level that are stored beside it.
func (r Record) SplitLevel() (rest Record, l Level, c Change) {
	if l, r.Level = r.Level, (Level{}); r.Change.Origin.ofLevel() {
		c, r.Change = r.Change, Change{}
	}
	return r, l, c
}

// WithLevel joins what [Record.SplitLevel] has split.
func (r Record) WithLevel(l Level, c Change) Record {
	switch r.Level = l; {
	case r.Change.Phase != Idle || c.Phase == Idle: // both have a change only if the agent was killed between the two files
	case c.To.name() == r.Current.name():
		r.Change = c
	default: // an agent that knows of no level has changed the revision since
		r.Level.On, r.Level.Outdated = false, anyRun
	}
	return r
}

func (l Level) over(e Entry) Entry {
	e.Revision.LogLevel, e.Kubelet = new(l.Request.Level), cmp.Or(e.Kubelet, l.Kubelet)
	return e
}

func (l Level) name() string { return fmt.Sprintf("temporary log level %d", l.Request.Level) }

// due reports whether kubelet may run another level than it should.
func (l Level) due() bool { return l.Wanted && !l.On || l.Outdated != "" }

// layered returns e as kubelet gets it.
func (r Record) layered(e Entry) Entry {
	if r.Level.On {
		return r.Level.over(e)
	}
	return e
}

// destination returns what kubelet gets with c.
func (r Record) destination(c Change) Entry {
	if c.Origin == settingLevel {
		return r.Level.over(c.To)
	}
	return r.layered(c.To)
}

// At returns the record without a level that has expired by then. It is for a start of kubelet with no daemon.
func (r Record) At(now time.Time) Record {
	r.Level.On = r.Level.On && now.Before(r.Level.Ends)
	return r
}

// dropInAfterLevel returns the drop-in that the end of the level will need, if it differs from the one in force.
func (r Record) dropInAfterLevel(base kubelet.Base, inForce kubelet.Rendered) host.File {
	if !r.Level.On {
		return host.File{}
	}
	r.Level.On = false
	plain, _ := r.Files(base, kubelet.Service{}) // if it fails, there will be no such file to go back to
	for _, f := range plain.Files {
		if f.Path == base.DropInPath() && f.Content != nil && !f.Is(inForce.Content(f.Path)) {
			return f
		}
	}
	return host.File{}
}
