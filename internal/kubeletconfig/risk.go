package kubeletconfig

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/kubelet-agent/kubelet-agent/api"
)

// Risk is a legal value that is known to do harm while kubelet keeps running.
type Risk struct {
	// Field is the path as a user writes it in [api.AnnotationAcceptRisk].
	Field string
	Value Value
	// Harm is a clause that says what goes wrong.
	Harm string
	// Fails are the checks that the value is known to fail. If there is none, no
	// check sees the harm in time, so the change starts on no node.
	Fails []api.Check
}

// Outcome is a clause that says what becomes of a rollout if nobody accepts the risk.
func (r Risk) Outcome() string {
	if len(r.Fails) == 0 {
		return "no check can see that in time, so a change that brings this value starts on no node"
	}
	checks := make([]string, len(r.Fails))
	for i, check := range r.Fails {
		checks[i] = strconv.Quote(string(check))
	}
	return fmt.Sprintf("the rollout halts at the canary if the check %s fails there", strings.Join(checks, " or "))
}

// RisksOf returns the risks of what a revision sets, sorted by field. What the
// revision leaves to a node's base config is no risk of the revision's.
func RisksOf(r api.Revision) []Risk {
	// An invalid field is left out of the layer, and hides no risk of the others.
	layer, _ := parseRevision(r)
	return layer.risks(Options{})
}

// Risks is [RisksOf] for a warning: it leaves out those that cannot come true in
// the kind of cluster that the options describe.
func (m Merged) Risks(o Options) []Risk { return m.layer().risks(o) }

func (l Layer) risks(o Options) []Risk {
	var risks []Risk
	for _, s := range l.Settings {
		row := rowsByField()[s.Path]
		if row == nil || row.hazard == nil || !row.hazard.applies(s.Value, l) {
			continue
		}
		if o.BesideMCO && row.hazard.safeOnOpenShift || o.AppliedByMCO && mcoDropsZero(s, schema().at(s.keys...)) {
			continue
		}
		risks = append(risks, Risk{Field: s.Path, Value: s.Value, Harm: row.hazard.harm, Fails: slices.Clone(row.hazard.fails)})
	}
	return risks
}
