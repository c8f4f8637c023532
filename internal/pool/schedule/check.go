package schedule

import (
	"maps"
	"slices"
	"strings"

	"github.com/kubelet-agent/kubelet-agent/internal/kubeletconfig"
	"github.com/kubelet-agent/kubelet-agent/internal/pool/plan"
	"github.com/kubelet-agent/kubelet-agent/internal/resource"
)

// CheckSettings finds the annotations that would stop a pool's rollouts: its settings and its
// window. Its place in the order depends on the other pools, and is left to [Order.Before].
func CheckSettings(p resource.Pool) (problems kubeletconfig.Problems) {
	// Each is read alone, so that a problem has its path.
	for _, key := range slices.Sorted(maps.Keys(p.Annotations)) {
		if err := plan.ReadSettings(map[string]string{key: p.Annotations[key]}, nil).Err; err != nil {
			problems = append(problems, refuse(p, key, strings.TrimPrefix(err.Error(), "annotation "+key+": "), "")...)
		}
	}
	_, ofWindow := ReadWindow(p)
	return append(problems, ofWindow...)
}
