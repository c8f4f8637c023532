package pool

import (
	"maps"
	"slices"
	"strings"

	"github.com/kubelet-agent/kubelet-agent/internal/kubeletconfig"
	"github.com/kubelet-agent/kubelet-agent/internal/pool/plan"
	"github.com/kubelet-agent/kubelet-agent/internal/resource"
)

// CheckSettings finds the annotations that would stop a pool's rollouts. It tries each
// alone, so that a problem has its path.
func CheckSettings(p resource.Pool) (problems kubeletconfig.Problems) {
	for _, key := range slices.Sorted(maps.Keys(p.Annotations)) {
		if err := plan.ReadSettings(map[string]string{key: p.Annotations[key]}, nil).Err; err != nil {
			problems = append(problems, kubeletconfig.Problem{
				Severity: kubeletconfig.Error, Code: kubeletconfig.CodeInvalidValue, Source: p.Source(), Path: "metadata.annotations." + key,
				Message: strings.TrimPrefix(err.Error(), "annotation "+key+": "),
			})
		}
	}
	return problems
}
