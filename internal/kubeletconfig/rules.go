package kubeletconfig

import (
	"slices"
	"strings"

	kubeletv1beta1 "k8s.io/kubelet/config/v1beta1"
	"k8s.io/utils/ptr"
)

// ruleInput is a defaulted config, and what is known of the node that would run it.
type ruleInput struct {
	*kubeletv1beta1.KubeletConfiguration
	facts Facts
	minor int
}

// violation is a broken rule, with the fields that take part, the likeliest culprit first.
type violation struct {
	finding
	fields []string
	// degree, if not 0, says how badly the rule is broken.
	degree int64
}

// noWorseThan reports whether b is the other violation again, or a milder case of it.
func (b violation) noWorseThan(other violation) bool {
	return b.finding == other.finding || (b.degree != 0 && b.degree <= other.degree && slices.Equal(b.fields, other.fields))
}

// violations collects what the rules find.
type violations []violation

func (v *violations) add(f finding, fields ...string) {
	*v = append(*v, violation{finding: f, fields: fields})
}

// applyRules applies kubelet's rules between fields, and those that need the node's facts.
func (s ruleInput) applyRules() violations {
	var v violations
	for _, rule := range []func(*violations){
		s.imageRules, s.evictionRules, s.shutdownRules, s.enforcementRules, s.cgroupRules, s.cpuRules, s.memoryRules,
		s.serverRules, s.loggingRules, s.taintRules,
		s.capacityRules, s.topologyRules, s.kernelRules, s.pressureRules, s.podRangeRules, s.gateRules,
	} {
		rule(&v)
	}
	return v
}

const setBoth = "set both: one that is not set counts with kubelet's default"

func (s ruleInput) imageRules(v *violations) {
	if low, high := ptr.Deref(s.ImageGCLowThresholdPercent, 0), ptr.Deref(s.ImageGCHighThresholdPercent, 0); low >= high {
		v.add(refuse(CodeInconsistentFields, "imageGCLowThresholdPercent (%d) must be below imageGCHighThresholdPercent (%d)", low, high).withHint(setBoth),
			"imageGCLowThresholdPercent", "imageGCHighThresholdPercent")
	}
	if least, most := s.ImageMinimumGCAge.Duration, s.ImageMaximumGCAge.Duration; most > 0 && most <= least {
		v.add(refuse(CodeInconsistentFields, "imageMaximumGCAge (%s) must be above imageMinimumGCAge (%s)", most, least).withHint(setBoth),
			"imageMaximumGCAge", "imageMinimumGCAge")
	}
	if pulls := ptr.Deref(s.MaxParallelImagePulls, 1); pulls > 1 && ptr.Deref(s.SerializeImagePulls, false) {
		v.add(refuse(CodeInconsistentFields, "maxParallelImagePulls is %d, but serializeImagePulls is true", pulls).withHint("set serializeImagePulls: false"),
			"maxParallelImagePulls", "serializeImagePulls")
	}
	if len(s.PreloadedImagesVerificationAllowlist) > 0 && s.ImagePullCredentialsVerificationPolicy != kubeletv1beta1.NeverVerifyAllowlistedImages {
		v.add(refuse(CodeInconsistentFields, "an allowlist needs imagePullCredentialsVerificationPolicy: NeverVerifyAllowlistedImages"),
			"preloadedImagesVerificationAllowlist", "imagePullCredentialsVerificationPolicy")
	}
}

func (s ruleInput) evictionRules(v *violations) {
	for _, signal := range sortedKeys(s.EvictionSoft) {
		if _, graced := s.EvictionSoftGracePeriod[signal]; !graced && !thresholdOff(s.EvictionSoft[signal]) {
			v.add(refuse(CodeInconsistentFields, "the soft threshold of %s has no grace period", signal).withHint("add %s to evictionSoftGracePeriod", signal),
				"evictionSoft."+signal, "evictionSoftGracePeriod."+signal)
		}
	}
}

func (s ruleInput) shutdownRules(v *violations) {
	whole, critical := s.ShutdownGracePeriod.Duration, s.ShutdownGracePeriodCriticalPods.Duration
	if critical > whole {
		v.add(refuse(CodeInconsistentFields, "shutdownGracePeriodCriticalPods (%s) must fit in shutdownGracePeriod (%s)", critical, whole).withHint(setBoth),
			"shutdownGracePeriodCriticalPods", "shutdownGracePeriod")
	}
	if len(s.ShutdownGracePeriodByPodPriority) > 0 && whole > 0 {
		v.add(refuse(CodeInconsistentFields, "shutdownGracePeriodByPodPriority cannot stand with shutdownGracePeriod").withHint("remove one of the two"),
			"shutdownGracePeriodByPodPriority", "shutdownGracePeriod")
	}
}

func (s ruleInput) enforcementRules(v *violations) {
	const field = "enforceNodeAllocatable"
	enforced := s.EnforceNodeAllocatable
	for i, entry := range enforced {
		if slices.Contains(enforced[:i], entry) {
			v.add(refuse(CodeInconsistentFields, "%s is listed twice", entry), field)
		}
		if slices.Contains(enforced, entry+"-compressible") {
			v.add(refuse(CodeInconsistentFields, "%s cannot stand with %[1]s-compressible", entry), field)
		}
		if entry == "none" && len(enforced) > 1 {
			v.add(refuse(CodeInconsistentFields, "none cannot stand with other entries"), field)
		}
		if strings.HasPrefix(entry, "system-reserved") && s.SystemReservedCgroup == "" {
			v.add(refuse(CodeInconsistentFields, "enforcing %s needs systemReservedCgroup", entry), field, "systemReservedCgroup")
		}
		if strings.HasPrefix(entry, "kube-reserved") && s.KubeReservedCgroup == "" {
			v.add(refuse(CodeInconsistentFields, "enforcing %s needs kubeReservedCgroup", entry), field, "kubeReservedCgroup")
		}
	}
	if len(enforced) > 0 && !slices.Contains(enforced, "none") && !ptr.Deref(s.CgroupsPerQOS, true) {
		v.add(refuse(CodeInconsistentFields, "enforceNodeAllocatable needs cgroupsPerQOS").withHint("set enforceNodeAllocatable: []"), "cgroupsPerQOS", field)
	}
}

func (s ruleInput) cgroupRules(v *violations) {
	if s.SystemCgroups != "" && s.CgroupRoot == "" {
		v.add(refuse(CodeInconsistentFields, "systemCgroups needs cgroupRoot").withHint("set cgroupRoot: /"), "systemCgroups", "cgroupRoot")
	}
	if s.ReservedSystemCPUs == "" {
		return
	}
	if s.SystemReservedCgroup != "" {
		v.add(refuse(CodeInconsistentFields, "systemReservedCgroup cannot stand with reservedSystemCPUs"), "systemReservedCgroup", "reservedSystemCPUs")
	}
	if s.KubeReservedCgroup != "" {
		v.add(refuse(CodeInconsistentFields, "kubeReservedCgroup cannot stand with reservedSystemCPUs"), "kubeReservedCgroup", "reservedSystemCPUs")
	}
}

func (s ruleInput) cpuRules(v *violations) {
	if s.CPUManagerPolicy == "static" && s.reserved(cpuResource) == 0 {
		v.add(refuse(CodeInconsistentFields, "the static CPU policy needs a CPU reservation").withHint("set reservedSystemCPUs or systemReserved.cpu"),
			append([]string{"cpuManagerPolicy"}, cpuResource.fields()...)...)
	}
	if s.CPUManagerPolicy == "none" && len(s.CPUManagerPolicyOptions) > 0 {
		v.add(refuse(CodeInconsistentFields, "the CPU policy none takes no options").withHint("set cpuManagerPolicy: static"), "cpuManagerPolicyOptions", "cpuManagerPolicy")
	}
}

func (s ruleInput) memoryRules(v *violations) {
	const field = "reservedMemory"
	var sum int64
	for i, r := range s.ReservedMemory {
		for name := range r.Limits {
			if slices.ContainsFunc(s.ReservedMemory[:i], func(earlier kubeletv1beta1.MemoryReservation) bool {
				_, listed := earlier.Limits[name]
				return listed && earlier.NumaNode == r.NumaNode
			}) {
				v.add(refuse(CodeInconsistentFields, "NUMA node %d is listed twice", r.NumaNode), field)
				break
			}
		}
		sum += amount(r.Limits.Memory().String())
	}
	if s.MemoryManagerPolicy != kubeletv1beta1.StaticMemoryManagerPolicy {
		return
	}
	const howMuch = "it must equal the memory of systemReserved and kubeReserved, plus evictionHard's memory.available"
	_, relative := percentage(s.EvictionHard[memoryResource.signal])
	switch want := s.reserved(memoryResource); {
	case sum == 0:
		v.add(refuse(CodeInconsistentFields, "the Static memory policy needs reservedMemory").withHint(howMuch), "memoryManagerPolicy", field)
	case sum != want && (!relative || s.facts.MemoryBytes > 0):
		v.add(refuse(CodeInconsistentFields, "reservedMemory adds up to %s, but must be %s", showExactBytes(sum), showExactBytes(want)).withHint(howMuch),
			append([]string{field}, memoryResource.fields()...)...)
	}
}

func (s ruleInput) serverRules(v *violations) {
	if (s.TLSCertFile == "") != (s.TLSPrivateKeyFile == "") {
		v.add(refuse(CodeInconsistentFields, "tlsCertFile and tlsPrivateKeyFile go together"), "tlsCertFile", "tlsPrivateKeyFile")
	}
	// Go's server refuses to start without one of the ciphers that HTTP/2 demands.
	forHTTP2 := func(name string) bool {
		return strings.HasPrefix(name, "TLS_ECDHE_") && strings.HasSuffix(name, "_AES_128_GCM_SHA256")
	}
	if len(s.TLSCipherSuites) > 0 && s.TLSMinVersion != tls13 && !slices.ContainsFunc(s.TLSCipherSuites, forHTTP2) {
		v.add(refuse(CodeInconsistentFields, "below TLS 1.3, kubelet needs a cipher that HTTP/2 demands").withHint("add TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256"),
			"tlsCipherSuites", "tlsMinVersion")
	}
	healthzPort := ptr.Deref(s.HealthzPort, 0)
	if s.Port == s.ReadOnlyPort {
		v.add(refuse(CodeInconsistentFields, "port and readOnlyPort are both %d", s.Port), "readOnlyPort", "port")
	}
	if healthzPort != 0 && (healthzPort == s.Port || healthzPort == s.ReadOnlyPort) {
		v.add(refuse(CodeInconsistentFields, "healthzPort is %d, which is also kubelet's port or readOnlyPort", healthzPort), "healthzPort", "port", "readOnlyPort")
	}
}

func (s ruleInput) loggingRules(v *violations) {
	if len(s.Logging.VModule) > 0 && s.Logging.Format != "text" {
		v.add(refuse(CodeInconsistentFields, "vmodule works only with the text format"), "logging.vmodule", "logging.format")
	}
	for _, item := range s.Logging.VModule {
		if item.FilePattern == "" {
			v.add(refuse(CodeMissingField, "an item has no filePattern"), "logging.vmodule")
		}
	}
	if ptr.Deref(s.EnableSystemLogQuery, false) && !ptr.Deref(s.EnableSystemLogHandler, true) {
		v.add(refuse(CodeInconsistentFields, "enableSystemLogQuery needs enableSystemLogHandler"), "enableSystemLogHandler", "enableSystemLogQuery")
	}
}

func (s ruleInput) taintRules(v *violations) {
	for _, taint := range s.RegisterWithTaints {
		if taint.Key == "" {
			v.add(refuse(CodeMissingField, "a taint has no key"), "registerWithTaints")
		}
	}
}
