package kubeletconfig

import "slices"

// Impact is what changes do to running pods, besides restarting kubelet.
type Impact struct {
	// Drain names the changes that always need a drain.
	Drain []string `json:"drain,omitempty"`
	// MayDrain lists those that need one if the pods no longer fit: see [Displaces].
	MayDrain []string `json:"mayDrain,omitempty"`
	// Checkpoints are the files in kubelet's root directory that must go before it
	// starts, and again before a rollback: a failed start writes them anew.
	Checkpoints []string `json:"checkpoints,omitempty"`
}

const (
	cpuCheckpoint    = "cpu_manager_state"
	memoryCheckpoint = "memory_manager_state"
)

// ImpactOf reports what the changes disturb.
func ImpactOf(changes []Change) Impact {
	var impact Impact
	for _, c := range changes {
		row, _ := RowOf(c.Path)
		if row.decidesAdmission(c.Path) {
			impact.MayDrain = append(impact.MayDrain, c.Path)
		}
		if row.Guards.Has(ByDrain) {
			impact.Drain = append(impact.Drain, c.Path)
		}
		if row.checkpoint != "" && !slices.Contains(impact.Checkpoints, row.checkpoint) {
			impact.Checkpoints = append(impact.Checkpoints, row.checkpoint)
		}
	}
	return impact
}

// ImpactBetween is [ImpactOf] for a node whose configs are known, and so also
// finds the disruptions that depend on other fields.
func ImpactBetween(before, after Config) Impact {
	impact := ImpactOf(Diff(before, after))
	was, will := ruleInput{KubeletConfiguration: before.Typed()}, ruleInput{KubeletConfiguration: after.Typed()}
	// The static policy sets whole CPUs aside for the reservation. If it finds
	// one of them pinned to a pod in its checkpoint, kubelet exits.
	wholeCPUs := func(s ruleInput) int64 { return (s.reserved(cpuResource) + 999) / 1000 }
	if will.CPUManagerPolicy == "static" && wholeCPUs(was) != wholeCPUs(will) && !slices.Contains(impact.Checkpoints, cpuCheckpoint) {
		impact.Drain = append(impact.Drain, "the number of reserved CPUs")
		impact.Checkpoints = append(impact.Checkpoints, cpuCheckpoint)
	}
	return impact
}
