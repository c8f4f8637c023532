package txn

import (
	"slices"
	"time"

	"github.com/kubelet-agent/kubelet-agent/agent/internal/kubelet"
	"github.com/kubelet-agent/kubelet-agent/api"
)

// Record is the stored part of a [State]. Its JSON is a released format.
type Record struct {
	// Current is the last revision that passed the gate. Previous is kept so that
	// a canary can go back without fetching anything.
	Current  Entry `json:"current,omitzero"`
	Previous Entry `json:"previous,omitzero"`
	// Bypassed says that kubelet was started without Current, as after a boot in
	// which the agent came late.
	Bypassed bool `json:"bypassed,omitempty"`
	// Stray is a run of kubelet whose revision is unknown, as when the record was lost.
	Stray string `json:"stray,omitempty"`

	Change Change  `json:"change,omitzero"`
	Failed failure `json:"failed,omitzero"`
	Tries  tally   `json:"tries,omitzero"`
	Drain  drain   `json:"drain,omitzero"`

	// Level is no part of that format, and nor is a Change of the level. They are stored apart.
	Level Level `json:"-"`
}

// Entry is a revision with its content.
type Entry struct {
	Attempt  api.Attempt  `json:"attempt,omitzero"`
	Revision api.Revision `json:"revision,omitzero"`
	// Kubelet is the version that it was planned for, whose defaults its files hold
	// until the next change, also across an upgrade of kubelet.
	Kubelet string `json:"kubelet,omitempty"`
	// Local says that an admin applied it, and not a pool.
	Local bool `json:"local,omitempty"`
}

func (e Entry) name() string { return e.Attempt.Revision }

// Overlay returns what the revision comes to on the node. The empty revision needs
// nothing of the node, so that going back to it cannot fail.
func (e Entry) Overlay(base kubelet.Base) (kubelet.Overlay, error) {
	if e.Revision.IsEmpty() {
		return kubelet.Overlay{}, nil
	}
	return base.Overlay(e.Revision, e.Kubelet)
}

// origin says who wants a change.
type origin string

const (
	fromPool    origin = "pool"
	fromAdmin   origin = "admin"  // kubelet-agent apply
	resuming    origin = "resume" // the current revision, which was bypassed
	fallingBack origin = "lift"   // no revision, because kubelet keeps exiting

	// The current revision, with a temporary log level and without it.
	settingLevel origin = "setLogLevel"
	endingLevel  origin = "endLogLevel"
)

// ofLevel reports whether the change sets or ends a temporary log level, and leaves the revision as it is.
func (o origin) ofLevel() bool { return o == settingLevel || o == endingLevel }

// Change is the transaction under way.
type Change struct {
	Phase  Phase    `json:"phase"`
	Origin origin   `json:"origin"`
	To     Entry    `json:"to,omitzero"`
	Plan   Plan     `json:"plan,omitzero"`
	Before baseline `json:"before,omitzero"`
	// Outlast is how long kubelet must run, if the settle time would prove nothing.
	Outlast time.Duration `json:"outlast,omitempty"`
	// Restart is the last one that was asked for, forwards or back.
	Restart restart `json:"restart,omitzero"`
	// Cause says why the change is being undone, and Exited is the run of kubelet
	// whose log says more.
	Cause  string `json:"cause,omitempty"`
	Exited string `json:"exited,omitempty"`
}

// TouchesKubelet reports whether the change has begun to write kubelet's files.
func (c Change) TouchesKubelet() bool { return c.Phase != Idle && c.Phase != Draining }

// baseline is how the node was when a change began. The gate asks no more of a
// revision than that.
type baseline struct {
	Invocation string `json:"invocation,omitempty"`
	Steady     bool   `json:"sound,omitempty"`   // kubelet was running steadily
	Posting    bool   `json:"posting,omitempty"` // and posting the Node's status
	Ready      bool   `json:"ready,omitempty"`
	// ServesAPI marks a control-plane node that could reach the API server.
	ServesAPI bool `json:"servesAPI,omitempty"`
}

// restart tells the new run of kubelet, and its status, from the old.
type restart struct {
	At        time.Time `json:"at"`
	Replaced  string    `json:"replaced,omitempty"`
	Heartbeat time.Time `json:"heartbeat,omitzero"`
}

type failure struct {
	Attempt api.Attempt `json:"attempt"`
	Reason  api.Reason  `json:"reason"`
}

// tally counts the tries of one attempt that ended with no verdict.
type tally struct {
	Attempt api.Attempt `json:"attempt"`
	Count   int         `json:"count"`
}

func (t tally) of(attempt api.Attempt) int {
	if t.Attempt != attempt {
		return 0
	}
	return t.Count
}

// drain is the agent's half of the handshake.
type drain struct {
	Attempt  api.Attempt `json:"attempt"`
	Released bool        `json:"released,omitempty"`
}

func (d drain) request() api.DrainRequest {
	switch {
	case d.Attempt.Revision == "":
		return ""
	case d.Released:
		return d.Attempt.Release()
	default:
		return d.Attempt.Drain()
	}
}

func (d drain) released() drain {
	d.Released = d.Attempt.Revision != ""
	return d
}

// Running is the committed revision that kubelet was started with, under any temporary log level.
func (r Record) Running() Entry {
	if r.Bypassed {
		return Entry{}
	}
	return r.layered(r.Current)
}

// InForce is the revision that kubelet's next start must get.
func (r Record) InForce() Entry {
	if p := r.Change.Phase; p == Switching || p == Gating {
		return r.destination(r.Change)
	}
	return r.Running()
}

// Files returns the action that makes the node hold the revision in force, and nothing
// of any other.
func (r Record) Files(base kubelet.Base, k kubelet.Service) (WriteFiles, error) {
	o, err := r.InForce().Overlay(base)
	if err != nil {
		return WriteFiles{}, err
	}
	rendered, err := base.Render(o, r.Change.Plan.Checkpoints)
	return WriteFiles{
		Rendered: rendered, Sizing: base.Sizing, LastingBackup: r.dropInAfterLevel(base, rendered),
		Untouched: r.Change.Phase == Switching || k.Main.Started == 0,
		Settled:   r.Change.Phase == Idle,
	}, err
}

// Traces returns what kubelet may have left for the committed revision, and for the
// new one if it has run that.
func (r Record) Traces(base kubelet.Base) []kubelet.Trace {
	committed, _ := r.Running().Overlay(base) // what cannot be computed is left to the inventory
	var tried kubelet.Overlay
	if !r.Change.Restart.At.IsZero() {
		tried, _ = r.Change.To.Overlay(base)
	}
	return slices.Concat(committed.Traces, tried.Traces)
}
