package kubeletconfig

import (
	"net/netip"
	"time"

	"k8s.io/component-helpers/node/util/sysctl"
	kubeletv1beta1 "k8s.io/kubelet/config/v1beta1"
	"k8s.io/utils/ptr"
)

func (s ruleInput) capacityRules(v *violations) {
	for _, r := range resources {
		capacity, reserved := r.capacity(s.facts), s.reserved(r)
		listed := r.name == cpuResource.name && s.ReservedSystemCPUs != ""
		fields := r.fields()
		if listed {
			fields = []string{"reservedSystemCPUs"}
		}
		switch {
		case capacity == 0:
		case reserved > capacity && r.name == "pid": // kubelet checks only the resources that a Node reports
			v.add(warn(CodeExceedsCapacity, "%s of pid is reserved in all, and the node has %s", r.show(reserved), r.show(capacity)), fields...)
		case reserved > capacity && !listed: // topologyRules names the CPUs
			v.add(refuse(CodeExceedsCapacity, "%s of %s is reserved in all, and the node has %s", r.show(reserved), r.name, r.show(capacity)), fields...)
		case reserved <= capacity && s.allocatable(r) <= 0:
			v.add(warn(CodeExceedsCapacity, "reserving %s leaves no %s for pods", r.show(reserved), r.name), fields...)
		}
	}
}

func (s ruleInput) topologyRules(v *violations) {
	online := s.facts.OnlineCPUs
	if cpus, _ := cpuList(s.ReservedSystemCPUs); !online.IsEmpty() && !cpus.IsSubsetOf(online) {
		v.add(refuse(CodeHostMismatch, "the node lacks CPUs %s: its online CPUs are %s", cpus.Difference(online), online), "reservedSystemCPUs")
	}
	if s.MemoryManagerPolicy != kubeletv1beta1.StaticMemoryManagerPolicy || len(s.facts.NUMAMemoryBytes) == 0 {
		return
	}
	for _, r := range s.ReservedMemory {
		capacity, exists := s.facts.NUMAMemoryBytes[int(r.NumaNode)]
		if reserved := amount(r.Limits.Memory().String()); !exists {
			v.add(refuse(CodeHostMismatch, "the node has no NUMA node %d", r.NumaNode), "reservedMemory", "memoryManagerPolicy")
		} else if reserved > capacity {
			v.add(refuse(CodeExceedsCapacity, "%s is reserved on NUMA node %d, which has %s", showBytes(reserved), r.NumaNode, showBytes(capacity)),
				"reservedMemory", "memoryManagerPolicy")
		}
	}
}

func (s ruleInput) kernelRules(v *violations) {
	if s.ProtectKernelDefaults {
		for _, name := range KernelSysctls() {
			want := kernelDefaults[name]
			if now, known := s.facts.Sysctls[name]; known && now != want {
				v.add(refuse(CodeHostMismatch, "%s is %s, and kubelet insists on %s", name, now, want).withHint("set it, also in /etc/sysctl.d"), "protectKernelDefaults")
			} else if next, known := s.facts.BootSysctls[name]; known && next != want {
				v.add(refuse(CodeHostMismatch, "%s will be %s after the next boot, and kubelet insists on %s", name, next, want).withHint("set it in /etc/sysctl.d"), "protectKernelDefaults")
			}
		}
	}
	for _, pattern := range s.AllowedUnsafeSysctls {
		if s.minor <= lastWithoutNewSysctls && UnderAny(sysctl.NormalizeName(pattern), newSysctls...) {
			v.add(refuse(CodeKubeletTooOld, "kubelet 1.%d does not know %s to be namespaced", s.minor, pattern), "allowedUnsafeSysctls")
		}
	}
	if s.facts.SwapOn && ptr.Deref(s.FailSwapOn, true) {
		v.add(refuse(CodeHostMismatch, "swap is on, so kubelet would not start"), "failSwapOn")
	}
	if s.facts.CgroupV1 && ptr.Deref(s.FailCgroupV1, false) {
		v.add(refuse(CodeHostMismatch, "the node uses cgroup v1, so kubelet would not start"), "failCgroupV1")
	}
	if s.facts.CgroupV1 && !ptr.Deref(s.SingleProcessOOMKill, true) {
		v.add(refuse(CodeHostMismatch, "false needs cgroup v2, and the node uses v1"), "singleProcessOOMKill")
	}
}

// pressureRules refuse a threshold that is already crossed: kubelet would start normally,
// and then evict pods.
func (s ruleInput) pressureRules(v *violations) {
	f := s.facts
	for _, signal := range []struct {
		name           string
		free, capacity int64
		show           func(int64) string
	}{
		{"memory.available", f.AvailableMemoryBytes, f.MemoryBytes, showBytes},
		{"nodefs.available", f.NodeFS.FreeBytes, f.NodeFS.Bytes, showBytes},
		{"nodefs.inodesFree", f.NodeFS.FreeInodes, f.NodeFS.Inodes, showCount},
		{"imagefs.available", f.ImageFS.FreeBytes, f.ImageFS.Bytes, showBytes},
		{"imagefs.inodesFree", f.ImageFS.FreeInodes, f.ImageFS.Inodes, showCount},
		{"pid.available", f.FreePIDs, f.MaxPIDs, showCount},
	} {
		check := func(field, value string) {
			if limit := threshold(value, signal.capacity); signal.capacity > 0 && signal.free > 0 && signal.free < limit {
				found := refuse(CodeThresholdCrossed, "the threshold of %s is already crossed: %s of %s is free, so kubelet would evict pods",
					value, signal.show(signal.free), signal.show(signal.capacity))
				*v = append(*v, violation{finding: found, fields: []string{field + "." + signal.name}, degree: limit})
			}
		}
		check("evictionHard", s.EvictionHard[signal.name])
		check("evictionSoft", s.EvictionSoft[signal.name])
	}
}

func (s ruleInput) podRangeRules(v *violations) {
	const (
		notForPods = 3  // the network's address, the gateway's and the broadcast
		plentyBits = 20 // more addresses than any node has pods
	)
	for _, cidr := range s.facts.PodCIDRs {
		prefix, err := netip.ParsePrefix(cidr)
		if err != nil {
			continue
		}
		addresses := 1<<min(prefix.Addr().BitLen()-prefix.Bits(), plentyBits) - notForPods
		if limit := s.podLimit(); limit > addresses {
			v.add(warn(CodeExceedsCapacity, "%d pods are allowed, but the node's pod range %s has addresses for %d", limit, prefix, max(addresses, 0)), "maxPods", "podsPerCore")
		}
	}
}

// gateRules refuse a field whose feature gate is off. Each gate has the last
// release in which it is known to be off by default; later ones judge for themselves.
func (s ruleInput) gateRules(v *violations) {
	const defaultQuotaPeriod = 100 * time.Millisecond
	for _, g := range []struct {
		field, gate string
		offUntil    int
		used        bool
	}{
		{"cpuCFSQuotaPeriod", "CustomCPUCFSQuotaPeriod", 34, s.CPUCFSQuotaPeriod != nil && s.CPUCFSQuotaPeriod.Duration != defaultQuotaPeriod},
		{"crashLoopBackOff", "KubeletCrashLoopBackOffMax", 34, s.CrashLoopBackOff.MaxContainerRestartPeriod != nil},
		{"enableSystemLogQuery", "NodeLogQuery", 34, ptr.Deref(s.EnableSystemLogQuery, false)},
		{"imageMaximumGCAge", "ImageMaximumGCAge", 29, s.ImageMaximumGCAge.Duration != 0},
		{"imagePullCredentialsVerificationPolicy", "KubeletEnsureSecretPulledImages", 34, s.ImagePullCredentialsVerificationPolicy != ""},
	} {
		on, named := s.FeatureGates[g.gate]
		if !named {
			on = s.minor > g.offUntil || s.FeatureGates["AllAlpha"] || s.FeatureGates["AllBeta"]
		}
		if g.used && !on && s.minor >= introduced[g.field] {
			v.add(refuse(CodeFeatureGateOff, "%s needs the feature gate %s, which is off", g.field, g.gate), g.field, "featureGates."+g.gate)
		}
	}
}
