package heal

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/kubelet-agent/kubelet-agent/agent/internal/kubelet"
	"github.com/kubelet-agent/kubelet-agent/agent/internal/observe"
	"github.com/kubelet-agent/kubelet-agent/api"
	"github.com/kubelet-agent/kubelet-agent/systemd"
)

// State is kubelet's state, in the terms that matter here.
type State string

// The states.
const (
	Running State = "running"
	// Changing is on the way up or down, with no cause for alarm so far.
	Changing State = "changing"
	Down     State = "down"
)

// Diagnosis says what is wrong with kubelet, if anything, and what to do.
type Diagnosis struct {
	State State
	// Code is empty when there is nothing to report. A running kubelet may have one.
	Code api.Code
	// Chain leads from kubelet to the unit at fault, which may be kubelet itself.
	Chain []Link
	// Problem continues a sentence about that unit: "exited with status 1".
	Problem string
	Log     observe.Log
	// Advice is the admin's next step.
	Advice string

	Action Action
	// HandsOff means that kubelet is as somebody wants it, so nothing may start it.
	HandsOff bool
	// OwnFault means that the trouble lies in kubelet's process, not around it.
	OwnFault bool
	// Hindsight means that the culprit is failing no longer, so less is known of why it did.
	Hindsight bool
	// Recheck is how soon time alone changes the diagnosis; zero if it does not.
	Recheck time.Duration
}

// Link is a unit in a chain.
type Link struct {
	Unit string `json:"unit"`
	// Relation is that of the unit before to this one: "needs", "waits for" or "is part of".
	Relation string `json:"relation,omitempty"`
	State    string `json:"state"` // as systemctl shows it: "failed", "inactive (dead)"
}

// Culprit is the unit at fault, or "".
func (d Diagnosis) Culprit() string {
	if len(d.Chain) == 0 {
		return ""
	}
	return last(d.Chain).Unit
}

// CrashLooping reports whether kubelet keeps exiting, for no cause that rules out its config.
func (d Diagnosis) CrashLooping() bool {
	return d.OwnFault && (d.Code == api.CodeCrashLooping || d.Code == api.CodeStartLimitHit)
}

// Cause is the chain and its problem as one clause. Of a long chain it gives the ends, so that
// the unit at fault is never what the limit on a message cuts off.
func (d Diagnosis) Cause() string {
	const longest = 300 // bytes before the last unit
	var b strings.Builder
	for i, link := range d.Chain {
		if left := len(d.Chain) - 1 - i; i > 0 && left > 0 && b.Len()+len(link.Unit) > longest {
			fmt.Fprintf(&b, " and, through %d more, %s %s", left, last(d.Chain).Relation, d.Culprit())
			break
		}
		if i > 0 {
			b.WriteString(" " + link.Relation + " ")
		}
		b.WriteString(link.Unit)
	}
	if len(d.Chain) > 1 {
		b.WriteString(", which")
	}
	b.WriteString(" " + d.Problem)
	if d.Log.Quote != "" {
		b.WriteString(" (" + d.Log.Quote + ")")
	}
	return b.String()
}

// Summary is one sentence for somebody woken at night.
func (d Diagnosis) Summary() string {
	switch {
	case d.Code == "" && d.State == Running:
		return "kubelet is running"
	case d.Code == "":
		return d.Cause()
	case d.State == Running:
		return "kubelet is running, but " + d.Cause()
	}
	return "kubelet is down: " + d.Cause()
}

// finding begins a diagnosis of the last unit of chain.
func (s node) finding(code api.Code, chain []string, problem string, args ...any) Diagnosis {
	d := Diagnosis{State: Down, Code: code, Problem: fmt.Sprintf(problem, args...)}
	if code == "" {
		d.State = Changing
	}
	for i, name := range chain {
		link := Link{Unit: name, State: stateOf(s.Units[name])}
		if i > 0 {
			link.Relation = relation(s.Units[chain[i-1]], name)
		}
		d.Chain = append(d.Chain, link)
	}
	return d
}

// own is a finding about kubelet itself.
func (s node) own(code api.Code, problem string, args ...any) Diagnosis {
	return s.finding(code, []string{kubelet.Unit}, problem, args...)
}

func (d Diagnosis) advise(advice string, args ...any) Diagnosis {
	d.Advice = fmt.Sprintf(advice, args...)
	return d
}

func (d Diagnosis) do(action Action) Diagnosis {
	d.Action = action
	return d
}

func (d Diagnosis) handsOff() Diagnosis {
	d.HandsOff = true
	return d
}

func (d Diagnosis) recheck(after time.Duration) Diagnosis {
	d.Recheck = max(after, 0)
	return d
}

func (d Diagnosis) inHindsight() Diagnosis {
	d.Hindsight = true
	return d
}

func (d Diagnosis) despiteRunning() Diagnosis {
	d.State = Running
	return d
}

func relation(from systemd.Unit, to string) string {
	switch {
	case slices.Contains(from.Needs(), to):
		return "needs"
	case slices.Contains(from.PartOf, to):
		return "is part of"
	}
	return "waits for"
}

func stateOf(u systemd.Unit) string {
	switch {
	case u.LoadState != systemd.Loaded && u.Down():
		return string(u.LoadState)
	case u.SubState == string(u.ActiveState):
		return u.SubState
	}
	return fmt.Sprintf("%s (%s)", u.ActiveState, u.SubState)
}
