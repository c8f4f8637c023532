package resource

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/kubelet-agent/kubelet-agent/internal/kubeletconfig"
)

// Position is a place in a file. Line counts from 1; 0 means the whole file.
// An object from the API server has the zero Position.
type Position struct {
	File string `json:"file,omitempty"`
	Line int    `json:"line,omitempty"`
}

func (p Position) String() string {
	if p.Line == 0 {
		return p.File
	}
	return p.File + ":" + strconv.Itoa(p.Line)
}

// Finding is a problem and its place.
type Finding struct {
	Position
	kubeletconfig.Problem
}

// String returns "FILE:LINE: field.path: problem; hint", with "warning: " before
// the path of one that refuses nothing. It is always one line of printable
// text, whatever the file held.
func (f Finding) String() string {
	s := f.Problem.String()
	if f.Severity == kubeletconfig.Warning {
		s = "warning: " + s
	}
	switch {
	case f.File != "":
		s = f.Position.String() + ": " + s
	case f.Source != "":
		s = f.Source + ": " + s
	}
	return Printable(s)
}

// Printable spells out the characters of s that a terminal would hide or obey.
func Printable(s string) string {
	var b strings.Builder
	for _, r := range s {
		if unicode.IsPrint(r) {
			b.WriteRune(r)
		} else {
			b.WriteString(strings.Trim(strconv.QuoteRune(r), "'"))
		}
	}
	return b.String()
}

// Findings are in the order of the input.
type Findings []Finding

// Count returns the number of findings of that severity.
func (fs Findings) Count(severity kubeletconfig.Severity) (n int) {
	for _, f := range fs {
		if f.Severity == severity {
			n++
		}
	}
	return n
}

// HasErrors reports whether the input is refused.
func (fs Findings) HasErrors() bool { return fs.Count(kubeletconfig.Error) > 0 }

// Origin is where an object was read, and what is wrong with it.
type Origin struct {
	Position Position
	// Problems are the object's own. Rules between kubelet's fields are not among
	// them: those hold for a pool's merged configs.
	Problems kubeletconfig.Problems

	// LineOf returns the line of a field, or else of the nearest field above it,
	// or 0. It is nil for an object from the API server.
	LineOf func(path string) int
}

// Valid reports whether the object may be used. It may still have warnings.
func (o Origin) Valid() bool { return !o.Problems.HasErrors() }

// Locate adds the file and the line to one of the object's problems.
func (o Origin) Locate(p kubeletconfig.Problem) Finding {
	f := Finding{Position: o.Position, Problem: p}
	if o.LineOf != nil {
		f.Line = cmp.Or(o.LineOf(p.Path), f.Line)
	}
	return f
}

// Findings returns the object's problems, from its first line to its last.
func (o Origin) Findings() Findings {
	var found Findings
	for _, p := range o.Problems {
		found = append(found, o.Locate(p))
	}
	slices.SortStableFunc(found, func(a, b Finding) int { return a.Line - b.Line })
	return found
}
