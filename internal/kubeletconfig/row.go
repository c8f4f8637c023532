package kubeletconfig

import (
	"slices"
	"strings"
	"sync"

	"github.com/kubelet-agent/kubelet-agent/api"
)

// Row is what is known about changing one field. A map or a list has one row
// for all of its entries.
type Row struct {
	Field  string
	Timing Timing
	// Breaks is a sentence on what a wrong value can break. It is empty for a harmless field.
	Breaks string
	Guards Guards

	// checkpoint is the file in kubelet's root directory that a change invalidates.
	checkpoint string
	// admissionKeys, for a map, limits [ByDrainIfFull] to these keys.
	admissionKeys []string
	hazard        *hazard
}

// Timing says when a change of a field takes effect.
type Timing string

// The timings.
const (
	AtRestart      Timing = "restart"
	ForNewPods     Timing = "newPods"
	AtRegistration Timing = "registration"
)

// Phrase returns the timing in the words of messages and of the manual.
func (t Timing) Phrase() string {
	switch t {
	case ForNewPods:
		return "new pods only"
	case AtRegistration:
		return "at registration only"
	}
	return "at the restart"
}

// Guards is a set of the things that stand between a wrong value and a pool.
type Guards uint16

// The guards, in the order in which a change meets them.
const (
	// ByValidation is a rule for this field, beyond its type, in validate and the webhook.
	ByValidation Guards = 1 << iota
	// ByAcceptRisk keeps a value off every node until its config accepts the [Risk].
	ByAcceptRisk
	ByPreflight
	// ByDrain empties the node before any change of the field.
	ByDrain
	// ByDrainIfFull empties it if its pods would no longer be admitted: see [Displaces].
	ByDrainIfFull
	ByGate
	ByNewPod
	ByLogs
	ByHeartbeat
	ByPods
	// Unchecked admits that a part of the harm passes every guard. That harm is a
	// matter of degree or of the workload, so no value can be called wrong.
	Unchecked
)

// guardNames has a name for each bit of [Guards], lowest first.
var guardNames = []string{
	"validate", "accept-risk", "preflight", "drain", "drain if full", "gate",
	string(api.CheckNewPod), string(api.CheckLogs), string(api.CheckHeartbeat), string(api.CheckPods), "unchecked",
}

// Has reports whether all of the others are in the set.
func (g Guards) Has(others Guards) bool { return g&others == others }

// Names returns the guards as the manual calls them.
func (g Guards) Names() []string {
	var names []string
	for bit, name := range guardNames {
		if g.Has(1 << bit) {
			names = append(names, name)
		}
	}
	return names
}

// Rows returns a row for every field of a spec, sorted by field.
func Rows() []Row {
	return slices.SortedFunc(slices.Values(table), func(a, b Row) int { return strings.Compare(a.Field, b.Field) })
}

var rowsByField = sync.OnceValue(func() map[string]*Row {
	rows := make(map[string]*Row, len(table))
	for i := range table {
		rows[table[i].Field] = &table[i]
	}
	return rows
})

// RowOf returns the row for the path of a [Setting] or a [Change]. The fields of
// a newer kubelet have none.
func RowOf(path string) (Row, bool) {
	for end := len(path); end > 0; end = strings.LastIndexByte(path[:end], '.') {
		if row := rowsByField()[path[:end]]; row != nil {
			return *row, true
		}
	}
	return Row{}, false
}

// decidesAdmission reports whether the path, which lies in the row's field, has a
// say in which pods kubelet admits.
func (r Row) decidesAdmission(path string) bool {
	return r.Guards.Has(ByDrainIfFull) &&
		(r.admissionKeys == nil || slices.Contains(r.admissionKeys, strings.TrimPrefix(path, r.Field+".")))
}
