package kubeletconfig

import "strings"

// Tuned reports whether a PerformanceProfile owns the setting's field: CPU,
// memory, topology or a reservation.
func (s Setting) Tuned() bool {
	return UnderAny(s.Path,
		"cpuManagerPolicy", "cpuManagerPolicyOptions", "cpuManagerReconcilePeriod", "reservedSystemCPUs",
		"memoryManagerPolicy", "reservedMemory", "evictionHard.memory.available",
		"topologyManagerPolicy", "topologyManagerPolicyOptions", "topologyManagerScope",
		"systemReserved", "kubeReserved", keyAutoSizing)
}

// mcoWarnings reports where the Machine Config Operator would treat a layer
// differently from what its author means.
func mcoWarnings(l Layer) Problems {
	var problems Problems
	for _, s := range l.Settings {
		if f := mcoWarning(s); f.severity != "" {
			problems = append(problems, f.at(s.Source, s.origin))
		}
	}
	if auto, _ := l.setting(keyAutoSizing); auto.sizes() && l.sets("systemReserved") {
		problems = append(problems, auto.Problem(Warning, CodeUnsupportedByMCO,
			"the Machine Config Operator refuses it together with systemReserved", "remove one of the two"))
	}
	if dropped := unnamedThresholds(l); l.sets("evictionHard") && !l.sets("mergeDefaultEvictionSettings") && dropped != nil {
		f := warn(CodeUnsupportedByMCO, "through the Machine Config Operator, this turns off the default thresholds of %s", strings.Join(dropped, ", "))
		problems = append(problems, f.withHint("list them too").at(l.Settings[0].Source, configPath+".evictionHard"))
	}
	return problems
}

func mcoWarning(s Setting) finding {
	const useLive = "a LiveKubeletConfig can set it"
	field := schema().at(s.keys...)
	switch {
	case s.Path == keyLogLevel && s.Value == "0":
		return warn(CodeUnsupportedByMCO, "before OpenShift 4.22, the Machine Config Operator refuses level 0").withHint(useLive)
	case s.beside():
		return finding{}
	case field == nil:
		return warn(CodeUnsupportedByMCO, "the Machine Config Operator drops a field that it does not know")
	case s.Path == VerbosityPath:
		return warn(CodeUnsupportedByMCO, "OpenShift's --v flag hides it").withHint("set spec.logLevel")
	case s.Path == "systemReserved.pid":
		return warn(CodeUnsupportedByMCO, "up to OpenShift 4.22, the --system-reserved flag hides it").withHint(useLive)
	case s.Value == "[]" || mcoDropsZero(s, field):
		return warn(CodeUnsupportedByMCO, "the Machine Config Operator drops %s, and keeps its own value", s.Value).withHint(useLive)
	}
	return finding{}
}

// mcoDropsZero follows the operator's merge of Go structs, in which a zero gets
// through only as a pointer that the operator's template leaves nil, or by the
// special case that it has for protectKernelDefaults.
func mcoDropsZero(s Setting, field *shape) bool {
	if !field.zero(s.Value.decode()) || s.Path == "protectKernelDefaults" {
		return false
	}
	return !field.pointer || UnderAny(s.Path, "enableSystemLogQuery", "kubeAPIQPS", "podPidsLimit")
}

func unnamedThresholds(l Layer) []string {
	var signals []string
	for _, signal := range sortedKeys(defaultThresholds(newestMinor)) {
		if !l.sets("evictionHard." + signal) {
			signals = append(signals, signal)
		}
	}
	return signals
}
