// Package record is the stored form of a pool's rollout: the ConfigMap
// rollout-<pool>. The controller keeps its progress there, and the plugin reads
// it to show that progress and edits it to retry. Every write is conditional on
// the ConfigMap's resource version.
//
// The fields that the first release lacks are optional, and it passes over them.
//
// It imports only package api and Kubernetes' API types.
package record

import (
	"maps"
	"slices"
	"time"

	"github.com/kubelet-agent/kubelet-agent/api"
)

// Record is the progress of one pool.
type Record struct {
	// Target is the revision that the pool is moving to, or has. It is empty
	// until the pool's configs have rendered for the first time.
	Target string `json:"target,omitempty"`
	// Attempt is raised by each new target and by each retry.
	Attempt int64 `json:"attempt"`
	// Proved lists the revisions that need no canary, the latest target last.
	// The empty revision is proved whether it is listed or not.
	Proved []string `json:"proved,omitempty"`
	// Settled is the last revision that every node of the pool had.
	Settled string `json:"settled,omitempty"`
	// Left is the revision that the pool has gone back from, if its last change was
	// a revert or an undo.
	Left string `json:"left,omitempty"`
	// Underway says that the pool has begun its change to the target, and so waits for no other pool.
	Underway bool `json:"underway,omitempty"`
	// Began is when this attempt started its first node, and Changed when one last finished.
	Began   time.Time `json:"began,omitzero"`
	Changed time.Time `json:"changed,omitzero"`
	// Down lists the nodes that have turned NotReady, or come under pressure, during or
	// just after a rollout. Pressed lists those that were under pressure before their change.
	Down    []string `json:"down,omitempty"`
	Pressed []string `json:"pressed,omitempty"`
	// Lost lists those of Down that this attempt has kept NotReady for minutes. They stay in Down if they are deleted.
	Lost []string `json:"lost,omitempty"`
	// NotReadySince counts those minutes. A Node's own time starts again when its Ready turns from False to Unknown.
	NotReadySince map[string]time.Time `json:"notReadySince,omitempty"`
	// Baselines say what the candidates for the canary could do without the target.
	Baselines []Baseline `json:"baselines,omitempty"`
	// Waived names the checks that the target's canary is not held to.
	Waived Note `json:"waived,omitzero"`
	// Failed is the last trial that failed a check or was cut short, until a revision is proved.
	Failed Trial `json:"failed,omitzero"`
	// Canary is the one node that has been given an unproved revision.
	Canary *Canary `json:"canary,omitempty"`
	// PassedOver lists the canaries of this attempt that never answered, or that the target did not cure.
	PassedOver []string `json:"passedOver,omitempty"`
	// Slots holds, by name, the nodes that are being changed.
	Slots map[string]Slot `json:"slots,omitempty"`
	// Halt says why no more nodes are started in this attempt.
	Halt *Note `json:"halt,omitempty"`
	// Status is derived from the rest and from the Nodes, for people and the plugin.
	Status Status `json:"status"`
}

// Canary is the trial of a revision on one node, which also holds a slot.
type Canary struct {
	Node string `json:"node"`
	// Attempt tells this trial from one that a new target or a retry has ended.
	Attempt int64 `json:"attempt"`
	// Previous is the revision that the node goes back to.
	Previous string `json:"previous"`
	// UpdatedAt is when the node was first seen to have the revision.
	UpdatedAt time.Time `json:"updatedAt,omitzero"`
	// HealthySince is the start of the soak.
	HealthySince time.Time `json:"wellSince,omitzero"`
	// Probed says that the probe has passed with the revision.
	Probed    bool      `json:"probed,omitempty"`
	Heartbeat Heartbeat `json:"heartbeat,omitzero"`
	// Passed ends a trial that a new target has overtaken, so that a later reboot, say, is not blamed on it.
	Passed bool `json:"passed,omitempty"`
}

// Trial is what is remembered of a canary that has left a revision without proving it.
type Trial struct {
	Node     string    `json:"node"`
	Revision string    `json:"revision,omitempty"`
	Check    api.Check `json:"check,omitempty"`
	// These are its slot's. They tell the pods that it harmed from those that crash anyway.
	Since    time.Time `json:"since"`
	Unready  []string  `json:"unready,omitempty"`
	Owners   []string  `json:"owners,omitempty"`
	Unjudged bool      `json:"unjudged,omitempty"`
	// Returned is when the node was well again on a proved revision.
	Returned time.Time `json:"returned,omitzero"`
	// Retried says that an admin has asked for another try in spite of it.
	Retried bool `json:"retried,omitempty"`
}

// Heartbeat counts the renewals of a canary's Lease while its Node stays Ready.
type Heartbeat struct {
	// ReadyChanged and Renewed are the last times that were seen on the Node and on the Lease.
	ReadyChanged time.Time `json:"readyChanged,omitzero"`
	Renewed      time.Time `json:"renewed,omitzero"`
	Renewals     int       `json:"renewals,omitempty"`
}

// Baseline is how a node fared with the probe before it was given the target.
type Baseline struct {
	Node    string `json:"node"`
	Attempt int64  `json:"attempt"`
	// Waived lists the checks that it did not pass, and Why holds the evidence.
	Waived []api.Check `json:"waived,omitempty"`
	Why    string      `json:"why,omitempty"`
	// Inconclusive says that the probe got no chance: the node was full or not Ready, or the pod was refused.
	Inconclusive bool `json:"inconclusive,omitempty"`
	// NotReady says that the node could not be probed. Nothing is known against it, so nothing is waived.
	NotReady bool `json:"notReady,omitempty"`
	// Took is how long the probe needed, and Allocatable the room that the node had for pods.
	Took        time.Duration    `json:"took,omitempty"`
	Allocatable map[string]int64 `json:"allocatable,omitempty"`
}

// Slot is the right to change one node. It is stored before the Node is patched.
type Slot struct {
	// Want is what the Node's annotations are to ask of its agent.
	Want  api.Attempt `json:"want,omitzero"`
	Kind  SlotKind    `json:"kind,omitempty"`
	Since time.Time   `json:"since"`
	// Cordon says that a drain under this slot also cordons the node.
	Cordon bool `json:"cordon,omitempty"`
	// Unready identifies the pods that were not Ready before the change. They
	// are far fewer than those that were, which keeps the record small.
	Unready []string `json:"unready,omitempty"`
	// Owners identifies the DaemonSets and StatefulSets that had a Ready pod there.
	Owners []string `json:"owners,omitempty"`
	// WasDown says that the node was not Ready before the change.
	WasDown bool `json:"wasDown,omitempty"`
	// Unjudged is set in place of Unready when there were too many to list.
	Unjudged bool `json:"unjudged,omitempty"`
	// Pressure lists the pressure conditions that the node already had.
	Pressure []string `json:"pressure,omitempty"`
	// Trials lists the unproved revisions that the node may have been given,
	// whatever a stale view of it shows.
	Trials []string `json:"trials,omitempty"`
}

// Restart begins the soak and the checks again.
func (c *Canary) Restart() { *c = Canary{Node: c.Node, Attempt: c.Attempt, Previous: c.Previous} }

// SlotKind says why a slot needs no room in the budget before its Node is
// patched. An ordinary slot has none.
type SlotKind string

const (
	// SlotNew is that of a new node, which has no workload to disturb.
	SlotNew SlotKind = "New"
	// SlotAgain is that of a node whose change was overtaken by another.
	SlotAgain SlotKind = "Again"
	// SlotBack is that of a node on its way back to the revision that it had.
	SlotBack SlotKind = "Back"
)

// Want is the pool's present attempt at its target.
func (r *Record) Want() api.Attempt { return api.Attempt{Revision: r.Target, Number: r.Attempt} }

// IsProved reports whether a revision may go to a node other than a canary.
func (r *Record) IsProved(revision string) bool {
	return api.IsEmptyRevisionName(revision) || slices.Contains(r.Proved, revision)
}

// Retry is an admin's word that what went wrong was not the target's doing.
func (r *Record) Retry() {
	r.NextAttempt()
	r.Down, r.Failed.Retried = nil, r.Failed.Node != ""
}

// NextAttempt begins a new attempt at the target: it clears a halt, lets failed nodes
// try again, and stops waiting for pods and nodes that an earlier attempt left unhealthy.
func (r *Record) NextAttempt() {
	r.Attempt++
	r.Halt, r.PassedOver, r.Lost, r.NotReadySince = nil, nil, nil, nil
	r.Began, r.Changed = time.Time{}, time.Time{}
	// Whoever watches must not take the last attempt's end for this one's.
	r.Status.Phase, r.Status.Message = PhaseWaiting, "waiting for the controller to begin the next attempt"
	r.Status.Notes, r.Status.MoreNotes, r.Status.SoakEnds, r.Status.Wait = nil, 0, time.Time{}, api.Reason{}
}

// LastProved returns the latest revision that needs no canary.
func (r *Record) LastProved(pool string) string {
	if len(r.Proved) == 0 {
		return api.EmptyRevisionName(pool)
	}
	return r.Proved[len(r.Proved)-1]
}

// Revisions lists the revisions that the record names, which must be kept.
func (r *Record) Revisions() []string {
	names := append([]string{r.Target, r.Settled, r.Left}, r.Proved...)
	if r.Canary != nil {
		names = append(names, r.Canary.Previous)
	}
	for _, slot := range r.Slots {
		names = append(names, slot.Want.Revision)
	}
	slices.Sort(names)
	return slices.DeleteFunc(slices.Compact(names), func(name string) bool { return name == "" })
}

// Clone returns a copy whose fields, slots and canary can be set without changing
// r. The rest is shared, so its lists and maps are replaced and never edited.
func (r *Record) Clone() *Record {
	c := *r
	c.Slots = make(map[string]Slot, len(r.Slots))
	maps.Copy(c.Slots, r.Slots)
	if r.Canary != nil {
		canary := *r.Canary
		c.Canary = &canary
	}
	return &c
}

// SameProgress reports whether two records differ in their Status at most.
func (r *Record) SameProgress(o *Record) bool {
	return r.Want() == o.Want() && r.Settled == o.Settled && r.Left == o.Left && r.Underway == o.Underway && r.Waived == o.Waived &&
		r.Began.Equal(o.Began) && r.Changed.Equal(o.Changed) && slices.Equal(r.Down, o.Down) && slices.Equal(r.Pressed, o.Pressed) &&
		r.Failed.equal(o.Failed) && slices.EqualFunc(r.Baselines, o.Baselines, Baseline.equal) &&
		slices.Equal(r.Proved, o.Proved) && slices.Equal(r.PassedOver, o.PassedOver) && slices.Equal(r.Lost, o.Lost) &&
		maps.EqualFunc(r.NotReadySince, o.NotReadySince, time.Time.Equal) &&
		(r.Halt == o.Halt || r.Halt != nil && o.Halt != nil && *r.Halt == *o.Halt) &&
		r.Canary.equal(o.Canary) && maps.EqualFunc(r.Slots, o.Slots, Slot.equal)
}

func (c *Canary) equal(o *Canary) bool {
	if c == nil || o == nil {
		return c == o
	}
	return c.Node == o.Node && c.Attempt == o.Attempt && c.Previous == o.Previous &&
		c.UpdatedAt.Equal(o.UpdatedAt) && c.HealthySince.Equal(o.HealthySince) && c.Probed == o.Probed && c.Passed == o.Passed &&
		c.Heartbeat.Renewed.Equal(o.Heartbeat.Renewed) && c.Heartbeat.Renewals == o.Heartbeat.Renewals &&
		c.Heartbeat.ReadyChanged.Equal(o.Heartbeat.ReadyChanged)
}

// equal leaves out the lists, which go with Since.
func (t Trial) equal(o Trial) bool {
	return t.Since.Equal(o.Since) && t.Check == o.Check && t.Returned.Equal(o.Returned) && t.Retried == o.Retried
}

// equal goes by what names a baseline. Its findings never change.
func (b Baseline) equal(o Baseline) bool { return b.Node == o.Node && b.Attempt == o.Attempt }

func (s Slot) equal(o Slot) bool {
	return s.Want == o.Want && s.Kind == o.Kind && s.Cordon == o.Cordon && s.Since.Equal(o.Since) &&
		s.Unjudged == o.Unjudged && s.WasDown == o.WasDown && slices.Equal(s.Unready, o.Unready) && slices.Equal(s.Owners, o.Owners) &&
		slices.Equal(s.Pressure, o.Pressure) && slices.Equal(s.Trials, o.Trials)
}
