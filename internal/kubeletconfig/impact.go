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

// disruptions lists the fields whose change running pods cannot live through,
// each with the checkpoint that it invalidates, if any.
var disruptions = []struct{ field, checkpoint string }{
	// Pods keep the CPUs and memory that they were pinned to.
	{"cpuManagerPolicy", cpuCheckpoint},
	{"cpuManagerPolicyOptions", cpuCheckpoint},
	{"reservedSystemCPUs", cpuCheckpoint},
	{"memoryManagerPolicy", memoryCheckpoint},
	{"reservedMemory", memoryCheckpoint},
	// Kubelet admits its pods again at each start, by the new policy.
	{"topologyManagerPolicy", ""},
	{"topologyManagerPolicyOptions", ""},
	{"topologyManagerScope", ""},
	// Kubelet would look for its pods, their logs or their IDs in the wrong place.
	{"cgroupDriver", ""},
	{"cgroupRoot", ""},
	{"cgroupsPerQOS", ""},
	{"containerRuntimeEndpoint", ""},
	{"podLogsDir", ""},
	{"userNamespaces", ""},
	// Attached volumes would be left with no one to detach them.
	{"enableControllerAttachDetach", ""},
}

// admissionFields decide which pods kubelet admits.
var admissionFields = []string{
	"maxPods", "podsPerCore", "systemReserved", "kubeReserved", keyAutoSizing,
	"evictionHard.memory.available", "evictionHard.nodefs.available", "allowedUnsafeSysctls",
}

// ImpactOf reports what the changes disturb.
func ImpactOf(changes []Change) Impact {
	var impact Impact
	for _, c := range changes {
		if underAny(c.Path, admissionFields...) {
			impact.MayDrain = append(impact.MayDrain, c.Path)
		}
		for _, d := range disruptions {
			if !under(c.Path, d.field) {
				continue
			}
			impact.Drain = append(impact.Drain, c.Path)
			if d.checkpoint != "" && !slices.Contains(impact.Checkpoints, d.checkpoint) {
				impact.Checkpoints = append(impact.Checkpoints, d.checkpoint)
			}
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
