package kubeletconfig

import (
	"encoding/json"
	"slices"
	"strconv"
	"strings"

	"github.com/kubelet-agent/kubelet-agent/api"
)

// Setting is one scalar, list or map entry that one layer sets.
type Setting struct {
	// Path is kubelet's field, such as evictionHard.memory.available, or else
	// logLevel or autoSizingReserved.
	Path   string `json:"path"`
	Value  Value  `json:"value"`
	Source string `json:"source"`

	keys   []string // Path, which cannot be split: keys hold dots too
	origin string   // where the resource says it
}

// Under reports whether the setting is that field, or lies inside it.
func (s Setting) Under(field string) bool { return under(s.Path, field) }

// Problem makes a finding that points at the setting in its resource.
func (s Setting) Problem(severity Severity, code Code, message, hint string) Problem {
	return finding{severity, code, message, hint}.at(s.Source, s.origin)
}

// beside reports whether the setting stands beside kubeletConfig, not inside it.
func (s Setting) beside() bool { return s.Path == keyLogLevel || s.Path == keyAutoSizing }

func (s Setting) sizes() bool { return s.Path == keyAutoSizing && s.Value == "true" }

func (s Setting) sized() bool {
	return s.Path == "systemReserved.cpu" || s.Path == "systemReserved.memory"
}

func (s Setting) verbosity() bool { return s.Path == keyLogLevel || s.Path == VerbosityPath }

// overrides reports whether s takes the place of a weaker layer's setting.
func (s Setting) overrides(weaker Setting) bool {
	// The keys overlap in part where layers disagree on whether an unknown field is a map.
	n := min(len(s.keys), len(weaker.keys))
	return slices.Equal(s.keys[:n], weaker.keys[:n]) ||
		(s.verbosity() && weaker.verbosity()) ||
		(s.sizes() && weaker.sized())
}

// Layer is what one resource sets, sorted by path.
type Layer struct {
	Settings []Setting
	// refused are the fields that it meant to set, but got wrong.
	refused []string
}

// Without returns the layer without the settings for which drop is true.
func (l Layer) Without(drop func(Setting) bool) Layer {
	return Layer{Settings: slices.DeleteFunc(slices.Clone(l.Settings), drop), refused: l.refused}
}

// Contests returns the layer's setting that decides the same thing as s, if any:
// one of the two would win over the other.
func (l Layer) Contests(s Setting) (Setting, bool) {
	if own, found := l.setting(s.Path); found {
		return own, true
	}
	return l.first(func(own Setting) bool { return own.overrides(s) || s.overrides(own) })
}

func (l Layer) first(match func(Setting) bool) (Setting, bool) {
	if i := slices.IndexFunc(l.Settings, match); i >= 0 {
		return l.Settings[i], true
	}
	return Setting{}, false
}

func (l Layer) setting(path string) (Setting, bool) {
	return l.first(func(s Setting) bool { return s.Path == path })
}

func (l Layer) sets(field string) bool {
	_, found := l.first(func(s Setting) bool { return s.Under(field) })
	return found
}

// config returns what the layer sets inside kubeletConfig.
func (l Layer) config() object {
	fields := object{}
	for _, s := range l.Settings {
		if !s.beside() {
			put(fields, s.keys, s.Value.decode())
		}
	}
	return fields
}

// Field is a setting in force, with those that it overrode, strongest first.
type Field struct {
	Setting
	Overrode []Setting `json:"overrode,omitempty"`
}

// Merged is a pool's layers as one.
type Merged struct {
	// Fields are sorted by path.
	Fields []Field

	refused []string
}

// Merge stacks layers, weakest first. Maps merge by key; lists and scalars replace.
func Merge(layers ...Layer) Merged {
	// Only settings of one family can meet, so each is compared with few others.
	families := map[string][]contest{}
	var m Merged
	for _, layer := range layers {
		m.refused = append(m.refused, layer.refused...)
		// A layer is sorted, so its autoSizingReserved comes before its own
		// reservations, and drops only those of weaker layers.
		for _, s := range layer.Settings {
			families[s.family()] = enter(families[s.family()], s)
		}
	}
	for _, name := range sortedKeys(families) {
		for _, c := range families[name] {
			slices.Reverse(c.losers)
			m.Fields = append(m.Fields, Field{Setting: c.winner, Overrode: c.losers})
		}
	}
	slices.SortStableFunc(m.Fields, func(a, b Field) int { return strings.Compare(a.Path, b.Path) })
	return m
}

// family is equal for any two settings of which one overrides the other.
func (s Setting) family() string {
	switch {
	case s.verbosity():
		return keyLogLevel
	case s.sized():
		return keyAutoSizing
	}
	for n := range s.keys {
		if schema().at(s.keys[:n+1]...) == nil {
			return strings.Join(s.keys[:n+1], ".")
		}
	}
	return s.Path
}

// contest is a [Field] during the merge. Its losers are sorted weakest first.
type contest struct {
	winner Setting
	losers []Setting
}

func enter(standing []contest, s Setting) []contest {
	entrant := contest{winner: s}
	standing = slices.DeleteFunc(standing, func(c contest) bool {
		if !s.overrides(c.winner) {
			return false
		}
		entrant.losers = append(append(c.losers, c.winner), entrant.losers...)
		return true
	})
	return append(standing, entrant)
}

func (m Merged) layer() Layer {
	l := Layer{refused: m.refused}
	for _, f := range m.Fields {
		l.Settings = append(l.Settings, f.Setting)
	}
	return l
}

// Revision returns what the nodes get: the values, without their provenance.
func (m Merged) Revision() api.Revision {
	var r api.Revision
	l := m.layer()
	if fields := l.config(); len(fields) > 0 {
		r.KubeletConfig = json.RawMessage(valueOf(fields))
	}
	if s, found := l.setting(keyLogLevel); found {
		level, _ := strconv.ParseInt(string(s.Value), 10, 32) // checked when it was read
		r.LogLevel = new(int32(level))
	}
	_, r.AutoSizingReserved = l.first(Setting.sizes)
	return r
}
