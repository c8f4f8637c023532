package pool

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/kubelet-agent/kubelet-agent/api"
	"github.com/kubelet-agent/kubelet-agent/internal/kubeletconfig"
	"github.com/kubelet-agent/kubelet-agent/internal/resource"
)

// Accepts reports whether the config that decides the field lists it, or a parent
// of it, in [api.AnnotationAcceptRisk]. No config can accept a risk for another.
func (r Rendering) Accepts(field string) bool {
	_, config := decider(r.Merged, r.Layers, field)
	return config != nil && config.Accepts(field)
}

// decider returns the setting in force for a field, and the config that has it. The
// config is nil if none sets the field.
func decider(merged kubeletconfig.Merged, layers []Layer, field string) (kubeletconfig.Setting, *resource.Config) {
	i := slices.IndexFunc(merged.Fields, func(f kubeletconfig.Field) bool { return f.Path == field })
	if i < 0 {
		return kubeletconfig.Setting{}, nil
	}
	setting := merged.Fields[i].Setting
	for _, l := range slices.Backward(layers) {
		if l.Config.Source() == setting.Source {
			return setting, l.Config
		}
	}
	return setting, nil
}

// riskWarnings reports the risks that would reach the nodes, and that nobody has
// accepted. They are never errors: a stored config must go on rendering.
func (r Rendering) riskWarnings(besideMCO bool) kubeletconfig.Problems {
	operated, byMCO := kubeletconfig.Merge(r.Operated), kubeletconfig.Options{BesideMCO: true, AppliedByMCO: true}
	return slices.Concat(
		unaccepted(r.Risks, r.Merged, r.Layers, kubeletconfig.Options{BesideMCO: besideMCO}),
		unaccepted(operated.Risks(byMCO), operated, r.operated, byMCO),
	)
}

func unaccepted(risks []kubeletconfig.Risk, merged kubeletconfig.Merged, layers []Layer, o kubeletconfig.Options) kubeletconfig.Problems {
	var warnings kubeletconfig.Problems
	for _, risk := range risks {
		setting, config := decider(merged, layers, risk.Field)
		if config == nil || config.Accepts(risk.Field) {
			continue
		}
		outcome := risk.Outcome()
		if o.AppliedByMCO {
			outcome = "the Machine Config Operator applies this with no canary"
		}
		warnings = append(warnings, setting.Problem(kubeletconfig.Warning, kubeletconfig.CodeRiskNotAccepted,
			fmt.Sprintf("with %s, %s; %s", cmp.Or(risk.Value.String(), `""`), risk.Harm, outcome),
			fmt.Sprintf("if you mean it, set the annotation %s: %q", api.AnnotationAcceptRisk, acceptance(config, risk, o))))
	}
	return warnings
}

// acceptance returns the annotation's value for this risk and the config's others,
// so that to paste it takes back none that was accepted before.
func acceptance(config *resource.Config, risk kubeletconfig.Risk, o kubeletconfig.Options) string {
	fields := []string{risk.Field}
	for _, other := range kubeletconfig.Merge(config.Layer).Risks(o) {
		fields = append(fields, other.Field)
	}
	slices.Sort(fields)
	return strings.Join(slices.Compact(fields), ",")
}
