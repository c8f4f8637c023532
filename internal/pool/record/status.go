package record

import (
	"slices"
	"time"

	"github.com/kubelet-agent/kubelet-agent/api"
)

// Status says where a rollout stands and what it waits for. A change of phase
// is stored at once; the rest may lag by a second.
type Status struct {
	// Inputs is the digest (see [Inputs]) of the objects that the target was
	// rendered from. While it differs from theirs, the rest is about an older change.
	Inputs string `json:"inputs,omitempty"`
	// Pinned is the revision of the [Pin] that was in force.
	Pinned string `json:"pinned,omitempty"`
	// Undone is the revision that the configs render, if the pin keeps the pool from it.
	Undone string `json:"undone,omitempty"`
	Phase  Phase  `json:"phase,omitempty"`
	// Wait is set while the pool is Waiting for its window or for another pool. It has no running count.
	Wait api.Reason `json:"wait,omitzero"`
	// Message is one line on what the rollout is doing, or waiting for.
	Message string `json:"message,omitempty"`
	// SoakEnds is when the canary will have proved the target, if it stays healthy.
	SoakEnds time.Time `json:"soakEnds,omitzero"`
	// RenderError is why the configs are refused. Unless it is pinned, the pool is frozen at its last good revision.
	RenderError string `json:"renderError,omitempty"`
	Counts      Counts `json:"counts"`
	// Notes name the nodes that need attention, the most pressing first.
	Notes []Note `json:"notes,omitempty"`
	// MoreNotes counts those that were left out.
	MoreNotes int `json:"moreNotes,omitempty"`
}

// Equal reports whether two statuses say the same.
func (s Status) Equal(o Status) bool {
	return s.Inputs == o.Inputs && s.Pinned == o.Pinned && s.Phase == o.Phase && s.Message == o.Message && s.SoakEnds.Equal(o.SoakEnds) &&
		s.Undone == o.Undone && s.Wait == o.Wait &&
		s.RenderError == o.RenderError && s.Counts == o.Counts && s.MoreNotes == o.MoreNotes && slices.Equal(s.Notes, o.Notes)
}

// Counts are numbers of a pool's nodes.
type Counts struct {
	Nodes int32 `json:"nodes"`
	// Updated nodes have the target.
	Updated int32 `json:"updated"`
	// Ready nodes are updated and available.
	Ready int32 `json:"ready"`
	// Unavailable nodes use the budget, which is MaxUnavailable.
	Unavailable    int32 `json:"unavailable"`
	MaxUnavailable int32 `json:"maxUnavailable"`
	// Degraded nodes have failed, or have halted the pool.
	Degraded int32 `json:"degraded"`
}

// Phase sums up a rollout.
type Phase string

// Phases that end by themselves.
const (
	// PhaseCanary means that the canary is taking an unproved target.
	PhaseCanary Phase = "Canary"
	// PhaseSoaking means that the canary has the target and is being watched.
	PhaseSoaking Phase = "Soaking"
	// PhaseRolling means that nodes are taking a proved target.
	PhaseRolling Phase = "Rolling"
	// PhaseWaiting means that no node can be started for now: the budget is
	// spent, the Machine Config Operator is at work, or [Status.Wait] says why.
	PhaseWaiting Phase = "Waiting"
)

// Phases that last until someone changes something.
const (
	// PhaseUpdated means that every node has the target.
	PhaseUpdated Phase = "Updated"
	// PhaseIncomplete means that the nodes that lack the target are all held,
	// in two pools, or have no agent.
	PhaseIncomplete Phase = "Incomplete"
	// PhasePaused means that nodes lack the target, and spec.paused is set.
	PhasePaused Phase = "Paused"
	// PhaseHalted means that a node has failed: see [Record.Halt].
	PhaseHalted Phase = "Halted"
	// PhaseInvalid means that a config of the pool, or one of the pool's own
	// settings, is refused.
	PhaseInvalid Phase = "Invalid"
)

// Ended reports whether nothing more will happen until someone changes something.
func (p Phase) Ended() bool {
	return slices.Contains([]Phase{PhaseUpdated, PhaseIncomplete, PhasePaused, PhaseHalted, PhaseInvalid}, p)
}

// Phases lists every phase.
func Phases() []Phase {
	return []Phase{
		PhaseCanary, PhaseSoaking, PhaseRolling, PhaseWaiting,
		PhaseUpdated, PhaseIncomplete, PhasePaused, PhaseHalted, PhaseInvalid,
	}
}

// Note says what is the matter with one node. Its code is the agent's own, or
// one of those below.
type Note struct {
	Node string `json:"node"`
	api.Reason
}

// String returns the form "node NAME: Code: message".
func (n Note) String() string { return "node " + n.Node + ": " + n.Reason.String() }

// What the controller itself finds wrong with a node.
const (
	CodeCanaryUnwell  api.Code = "CanaryUnwell"
	CodePodsUnwell    api.Code = "PodsUnwell"
	CodeCheckWaived   api.Code = "CheckWaived"
	CodeWentDown      api.Code = "WentDown"
	CodeUnderPressure api.Code = api.CodeUnderPressure
	CodeSlow          api.Code = "Slow"
	CodeNotReady      api.Code = "NotReady"
	CodeCordoned      api.Code = "Cordoned"
	CodeMCOUpdating   api.Code = "MachineConfigUpdating"
	CodeNoAgent       api.Code = "NoAgent"
	CodeInTwoPools    api.Code = "InTwoPools"
)

// The codes of [Status.Wait].
const (
	CodeWaitingForWindow api.Code = api.ConfigWaitingForWindow
	CodeWaitingForPool   api.Code = api.ConfigWaitingForPool
	// CodeBlockedByPool means that an earlier pool will not be updated until someone acts.
	CodeBlockedByPool api.Code = api.ConfigBlockedByPool
)
