package kubeletconfig

import (
	"net/netip"
	"slices"
	"time"

	"k8s.io/component-helpers/node/util/sysctl"
	kubeletv1beta1 "k8s.io/kubelet/config/v1beta1"
	"k8s.io/utils/cpuset"
	"k8s.io/utils/ptr"
)

// Filesystem is the state of one filesystem. The zero Filesystem is unknown.
type Filesystem struct{ Bytes, FreeBytes, Inodes, FreeInodes int64 }

// Facts describe a node. What is zero is unknown, and is not checked.
type Facts struct {
	MemoryBytes, AvailableMemoryBytes int64
	// PodsMemoryBytes is what all pods use, without the file cache.
	PodsMemoryBytes int64
	// HugePagesBytes is the part of the memory that is set aside as huge pages.
	HugePagesBytes int64
	OnlineCPUs     cpuset.CPUSet
	// NUMAMemoryBytes is the memory of each NUMA node.
	NUMAMemoryBytes   map[int]int64
	MaxPIDs, FreePIDs int64
	// NodeFS holds kubelet's root directory, and ImageFS the runtime's images.
	NodeFS, ImageFS Filesystem
	// Sysctls holds [KernelSysctls] as they are, and BootSysctls as the next
	// boot will leave them.
	Sysctls, BootSysctls map[string]string
	SwapOn, CgroupV1     bool
	PodCIDRs             []string
	// MissingPaths are those of [Overlay.Paths] that do not exist.
	MissingPaths []string
	// NoNameserver says that the file which resolvConf names lists no server that a pod could reach.
	NoNameserver bool
	// NotALog is an entry of the directory which podLogsDir names that is no pod's log, if there is any.
	NotALog string
	// Running is the config in force, if that is not the node's base config.
	Running Config
}

// Preflight checks an overlay against kubelet's rules and the node. It reports
// only what the revision brings about: a fault that the node's base config
// shares must not block the change that may be its cure, nor a revert.
func Preflight(o Overlay, f Facts) Problems {
	var problems Problems
	for _, l := range o.set {
		if found := o.checkField(l, f); found.severity != "" {
			problems = append(problems, found.at("", l.path()))
		}
	}
	inherited := ruleInput{o.Base.Typed(), f, o.minor}.applyRules()
	// A threshold that was already crossed under the running revision is not this one's fault either.
	ruleInput{f.Running.Typed(), f, o.minor}.pressureRules(&inherited)
	for _, b := range (ruleInput{o.Effective.Typed(), f, o.minor}).applyRules() {
		if !slices.ContainsFunc(inherited, b.noWorseThan) {
			problems = append(problems, b.at("", o.culprit(b)))
		}
	}
	if b, twice := reservedTwice(o.stated, o.Effective.Typed(), o.size, "this node"); twice {
		problems = append(problems, b.at("", keyAutoSizing))
	}
	return problems
}

func (o Overlay) checkField(l leaf, f Facts) finding {
	if since := introduced[l.keys[0]]; o.minor < since {
		return refuse(CodeKubeletTooOld, "kubelet 1.%d would ignore it", o.minor).withHint("it needs 1.%d", since)
	}
	if schema().at(l.keys...) == nil && o.minor < newestMinor {
		return warn(CodeKubeletTooOld, "kubelet 1.%d is not known to have it", o.minor)
	}
	if path := neededPath(l); path != "" && slices.Contains(f.MissingPaths, path) {
		return refuse(CodeHostMismatch, "%s does not exist on this node", path)
	}
	if l.path() == "podLogsDir" && f.NotALog != "" && text(l.value) != f.Running.Typed().PodLogsDir {
		return refuse(CodeHostMismatch, "kubelet deletes all in that directory that is no pod's log, such as %s", f.NotALog).withHint("name a directory of its own")
	}
	// An empty resolver on purpose is a risk, which its author can accept.
	if path := neededPath(l); l.path() == "resolvConf" && f.NoNameserver && !isRisky(l) && path != ptr.Deref(f.Running.Typed().ResolverConfig, "") {
		return refuse(CodeHostMismatch, "%s names no nameserver that a pod could reach", path)
	}
	return finding{}
}

func isRisky(l leaf) bool {
	hazard := rowsByField()[l.path()].hazard
	return hazard != nil && hazard.applies(valueOf(l.value), Layer{})
}

func (o Overlay) culprit(b violation) string {
	for _, field := range b.fields {
		if slices.ContainsFunc(o.Fields, func(path string) bool { return under(path, field) }) {
			return field
		}
	}
	return b.fields[0]
}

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
