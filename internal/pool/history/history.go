// Package history is what a pool's revisions were: when each came, who brought it about,
// and how its rollout ended. It is kept in the ConfigMap history-<pool>, for people. No
// rollout depends on it.
//
// It imports api, kubeletconfig, pool, resource, record and Kubernetes' API types.
package history

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubelet-agent/kubelet-agent/internal/kubeletconfig"
	"github.com/kubelet-agent/kubelet-agent/internal/pool/record"
)

const (
	dataKey = "history.json"

	// MaxEntries is how many entries a history keeps.
	MaxEntries = 50
	// maxListed bounds each list in an entry.
	maxListed = 32
	// maxBytes keeps a history of very long names and values within a ConfigMap's 1 MiB.
	maxBytes = 900 << 10
)

// History lists a pool's revisions, the oldest first.
type History struct {
	Entries []Entry `json:"entries"`
	// Seen is what the pool was last rendered from. The next entry's causes are found by comparison with it.
	Seen Origins `json:"seen,omitzero"`
}

// Entry is one time that the pool got a revision, or lost a config.
type Entry struct {
	Revision string    `json:"revision"`
	Time     time.Time `json:"time"`
	Causes   []Cause   `json:"causes,omitempty"`
	// Configs are those that the revision was rendered from.
	Configs []string `json:"configs,omitempty"`
	// Changes are against the entry before.
	Changes []kubeletconfig.Change `json:"changes,omitempty"`
	// Omitted counts what did not fit in those three lists.
	Omitted int     `json:"omitted,omitempty"`
	Outcome Outcome `json:"outcome"`
	// Reason says why the rollout halted.
	Reason string `json:"reason,omitempty"`
	// Proved says that the revision needed no canary, or has passed one.
	Proved bool `json:"proved,omitempty"`
}

// Outcome is how a rollout has ended.
type Outcome string

// The outcomes.
const (
	InProgress Outcome = "InProgress"
	Updated    Outcome = "Updated"
	Halted     Outcome = "Halted"
	// Superseded means that another revision came before every node had this one.
	Superseded Outcome = "Superseded"
	// Reverted and Undone mean that the pool went back from it, through its configs or through an undo.
	Reverted Outcome = "Reverted"
	Undone   Outcome = "Undone"
)

// Progress is what a history takes from a record.
type Progress struct {
	Target, Left string
	Outcome      Outcome
	Reason       string
	Proved       bool
}

// ProgressOf reads a record.
func ProgressOf(r *record.Record) Progress {
	p := Progress{Target: r.Target, Left: r.Left, Outcome: InProgress, Proved: r.IsProved(r.Target)}
	switch {
	case r.Halt != nil:
		p.Outcome, p.Reason = Halted, r.Halt.String()
	case r.Status.Phase == record.PhaseUpdated && p.Proved:
		p.Outcome = Updated
	}
	return p
}

// Moment is a pool after one step of its rollout.
type Moment struct {
	Time time.Time
	Progress
	Pin *record.Pin
	// Origins is nil while the pool's configs are refused.
	Origins *Origins
	// These are called only for a new entry.
	Changes   func(from, to string) []kubeletconfig.Change
	Deletions func() Deletions
}

// With returns the history as of that moment.
func (h History) With(m Moment) History {
	h.Entries = slices.Clone(h.Entries)
	var causes []Cause
	if m.Origins != nil {
		causes, h.Seen = m.Origins.since(h.Seen, m.Deletions), *m.Origins
	}
	// A deletion gets an entry even if it leaves the revision as it is.
	if len(h.Entries) == 0 || h.last().Revision != m.Target || slices.ContainsFunc(causes, func(c Cause) bool { return c.Action == Deleted }) {
		h.add(m, causes)
	}
	// A node that joins or reboots does not open a rollout that has ended.
	if e := h.last(); e.Outcome != Updated || m.Outcome == Halted {
		e.Outcome, e.Reason, e.Proved = m.Outcome, m.Reason, e.Proved || m.Proved
	}
	return h
}

func (h *History) last() *Entry { return &h.Entries[len(h.Entries)-1] }

func (h *History) add(m Moment, causes []Cause) {
	e := Entry{Revision: m.Target, Time: m.Time.UTC().Truncate(time.Second), Causes: causes, Configs: h.Seen.names()}
	var from Entry
	if len(h.Entries) > 0 {
		from = *h.last()
	}
	if from.Revision != m.Target {
		e.Changes = m.Changes(from.Revision, m.Target)
		if m.Pin != nil {
			e.Causes, e.Configs = []Cause{{Action: Undo, By: m.Pin.By}}, h.configsOf(m.Target)
		} else if causes == nil && slices.ContainsFunc(from.Causes, func(c Cause) bool { return c.Action == Undo }) {
			e.Causes = []Cause{{Action: Unpinned}}
		}
		if from.Revision != "" {
			h.last().Outcome = ending(from, m)
		}
	}
	e.Causes, e.Configs, e.Changes = bound(e.Causes, &e.Omitted), bound(e.Configs, &e.Omitted), bound(e.Changes, &e.Omitted)
	h.Entries = append(h.Entries[max(0, len(h.Entries)+1-MaxEntries):], e)
}

// ending is the outcome of an entry whose revision the pool leaves at that moment.
func ending(e Entry, m Moment) Outcome {
	switch {
	case e.Outcome == Halted:
		return Halted
	case m.Pin != nil:
		return Undone
	case m.Left == e.Revision:
		return Reverted
	case e.Outcome == InProgress:
		return Superseded
	}
	return e.Outcome
}

func (h *History) configsOf(revision string) []string {
	for _, e := range slices.Backward(h.Entries) {
		if e.Revision == revision {
			return e.Configs
		}
	}
	return nil
}

func bound[T any](list []T, omitted *int) []T {
	*omitted += max(0, len(list)-maxListed)
	return list[:min(len(list), maxListed)]
}

type stored struct {
	record.Format
	History
}

// Name returns the name of a pool's ConfigMap, in the product's namespace.
func Name(pool string) string { return "history-" + pool }

// Read decodes the history in a ConfigMap. One with no data holds the empty history.
func Read(cm *corev1.ConfigMap) (History, error) {
	if len(cm.Data) == 0 {
		return History{}, nil
	}
	s, err := record.Decode[stored](cm, dataKey)
	return s.History, err
}

// Write replaces the ConfigMap's data with as much of the history as fits.
func (h History) Write(cm *corev1.ConfigMap) error {
	for ; ; h.Entries = h.Entries[1:] {
		if err := record.Encode(cm, dataKey, stored{record.Current, h}); err != nil || len(cm.Data[dataKey]) <= maxBytes || len(h.Entries) <= 1 {
			return err
		}
	}
}
