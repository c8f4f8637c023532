package kubeletconfig

import (
	"regexp"
	"slices"
	"strings"

	"k8s.io/component-helpers/node/util/sysctl"
)

// sysctlPattern is a sysctl's name, or the start of one and a star.
var sysctlPattern = regexp.MustCompile(`^([a-z0-9]([-_a-z0-9]*[a-z0-9])?[./])*(([a-z0-9][-_a-z0-9]*)?\*|[a-z0-9]([-_a-z0-9]*[a-z0-9])?)$`)

// newSysctls are the namespaced sysctls that older kubelets refuse.
var newSysctls = []string{"user", "kernel.domainname"}

const lastWithoutNewSysctls = 35

func checkSysctl(pattern string) finding {
	if !sysctlPattern.MatchString(pattern) {
		return refuse(CodeInvalidValue, "%s is not a sysctl's name or pattern", describe(pattern)).withHint("write it like net.core.somaxconn or kernel.msg*, one to an item")
	}
	if namespace, _, _ := sysctl.GetNamespace(pattern); namespace == sysctl.UnknownNamespace {
		return refuse(CodeInvalidValue, "%s is not namespaced, so no pod can set it", describe(pattern)).withHint("set it on the node, in /etc/sysctl.d")
	}
	return finding{}
}

// allowsSysctl reports whether an entry of allowedUnsafeSysctls covers the name.
func allowsSysctl(patterns []string, name string) bool {
	name = sysctl.NormalizeName(name)
	return slices.ContainsFunc(patterns, func(pattern string) bool {
		_, prefix, isPrefix := sysctl.GetNamespace(pattern)
		return name == prefix || (isPrefix && strings.HasPrefix(name, prefix))
	})
}

// kernelDefaults are what kubelet sets at its start or, with
// protectKernelDefaults, insists on finding.
var kernelDefaults = map[string]string{
	"kernel.keys.root_maxbytes": "25000000",
	"kernel.keys.root_maxkeys":  "1000000",
	"kernel.panic":              "10",
	"kernel.panic_on_oops":      "1",
	"vm.overcommit_memory":      "1",
	"vm.panic_on_oom":           "0",
}

// KernelSysctls names the sysctls that protectKernelDefaults checks.
func KernelSysctls() []string { return sortedKeys(kernelDefaults) }

// KernelDefault is the value that protectKernelDefaults insists on for one of [KernelSysctls].
func KernelDefault(name string) string { return kernelDefaults[name] }
