package kubeletconfig

import (
	"errors"
	"fmt"
	"slices"
	"strings"
)

// Severity says whether a problem stops a config.
type Severity string

// An error refuses a config; a warning does not.
const (
	Error   Severity = "error"
	Warning Severity = "warning"
)

// Problem is one finding about a config.
type Problem struct {
	Severity Severity `json:"severity"`
	// Source is the [Options.Source] of the layer at fault, if there is one.
	Source string `json:"source,omitempty"`
	// Path begins with "spec." in a resource, and with kubelet's own field on a node.
	Path    string `json:"path,omitempty"`
	Message string `json:"message"`
	// Hint holds for an object in the cluster as well as for its file.
	Hint string `json:"hint,omitempty"`
	Code Code   `json:"code"`
}

// String returns "path: message; hint". The caller knows the file and the line.
func (p Problem) String() string {
	s := p.Message
	if p.Path != "" {
		s = p.Path + ": " + s
	}
	if p.Hint != "" {
		s += "; " + p.Hint
	}
	return s
}

// Problems are all the findings of one run.
type Problems []Problem

// HasErrors reports whether the config is refused.
func (ps Problems) HasErrors() bool {
	return slices.ContainsFunc(ps, func(p Problem) bool { return p.Severity == Error })
}

// Errors returns the problems that refuse the config.
func (ps Problems) Errors() Problems { return ps.only(Error) }

// Warnings returns the problems that do not.
func (ps Problems) Warnings() Problems { return ps.only(Warning) }

func (ps Problems) only(s Severity) Problems {
	return slices.DeleteFunc(slices.Clone(ps), func(p Problem) bool { return p.Severity != s })
}

// maxProblems is how many problems of one object are shown.
const maxProblems = 100

// Truncate keeps the first of one object's problems, and counts the rest in a
// warning. It also keeps the first error, so that a refused object stays refused.
func (ps Problems) Truncate() Problems {
	if len(ps) <= maxProblems {
		return ps
	}
	kept := slices.Clone(ps[:maxProblems])
	if i := slices.IndexFunc(ps, func(p Problem) bool { return p.Severity == Error }); i >= maxProblems {
		kept = append(kept, ps[i])
	}
	if omitted := len(ps) - len(kept); omitted > 0 {
		kept = append(kept, warn(CodeProblemsOmitted, "%d more problems are not shown", omitted).at(ps[0].Source, ""))
	}
	return kept
}

// Err joins the errors in one line, and is nil if there is none.
func (ps Problems) Err() error {
	var lines []string
	for _, p := range ps.Errors() {
		lines = append(lines, p.String())
	}
	if lines == nil {
		return nil
	}
	return errors.New(strings.Join(lines, ". "))
}

// finding is a problem that does not know its place yet. The zero finding
// means that nothing is wrong.
type finding struct {
	severity      Severity
	code          Code
	message, hint string
}

func refuse(code Code, format string, args ...any) finding {
	return finding{severity: Error, code: code, message: fmt.Sprintf(format, args...)}
}

func warn(code Code, format string, args ...any) finding {
	return finding{severity: Warning, code: code, message: fmt.Sprintf(format, args...)}
}

func (f finding) withHint(format string, args ...any) finding {
	f.hint = fmt.Sprintf(format, args...)
	return f
}

// withSuggestion hints at the likely value, if there is one.
func (f finding) withSuggestion(likely string) finding {
	if likely == "" {
		return f
	}
	return f.withHint("did you mean %q?", likely)
}

func (f finding) at(source, path string) Problem {
	return Problem{Severity: f.severity, Code: f.code, Source: source, Path: path, Message: f.message, Hint: f.hint}
}
