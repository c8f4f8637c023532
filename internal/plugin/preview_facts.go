package plugin

import (
	"fmt"
	"strings"

	"github.com/kubelet-agent/kubelet-agent/api"
	"github.com/kubelet-agent/kubelet-agent/internal/kubeletconfig"
	"github.com/kubelet-agent/kubelet-agent/internal/pool"
)

// fieldFacts is what diff and explain know about changing a field. It is empty for
// the field of a newer kubelet.
type fieldFacts struct {
	TakesEffect kubeletconfig.Timing `json:"takesEffect,omitempty"`
	CanBreak    string               `json:"canBreak,omitempty"`
	CaughtBy    []string             `json:"caughtBy,omitempty"`
	// Risk is that of the value which the pool's configs give the field.
	Risk *fieldRisk `json:"risk,omitempty"`
}

type fieldRisk struct {
	Harm     string      `json:"harm"`
	Fails    []api.Check `json:"fails"`
	Accepted bool        `json:"accepted"`

	outcome string
}

// factsIn returns a function that gives the facts about a path in one pool.
func factsIn(r pool.Rendering) func(path string) fieldFacts {
	risks := map[string]*fieldRisk{}
	for _, risk := range r.Risks {
		risks[risk.Field] = &fieldRisk{Harm: risk.Harm, Fails: orEmpty(risk.Fails), Accepted: r.Accepts(risk.Field), outcome: risk.Outcome()}
	}
	return func(path string) fieldFacts {
		row, _ := kubeletconfig.RowOf(path)
		return fieldFacts{TakesEffect: row.Timing, CanBreak: row.Breaks, CaughtBy: row.Guards.Names(), Risk: risks[path]}
	}
}

// deferred reports whether the field can read as in force while pods, or the Node,
// still have the old value.
func (f fieldFacts) deferred() bool {
	return f.TakesEffect == kubeletconfig.ForNewPods || f.TakesEffect == kubeletconfig.AtRegistration
}

func (r fieldRisk) String() string {
	if !r.Accepted {
		return "risk: " + r.Harm + "; " + r.outcome
	}
	clauses := []string{"accepted risk: " + r.Harm}
	for _, check := range r.Fails {
		clauses = append(clauses, fmt.Sprintf("the check %q is waived", check))
	}
	return strings.Join(clauses, "; ")
}
