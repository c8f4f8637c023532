package kubeletconfig

import (
	"regexp"
	"slices"
	"strings"
)

// sysctlPattern is a sysctl's name, or the start of one and a star.
var sysctlPattern = regexp.MustCompile(`^([a-z0-9]([-_a-z0-9]*[a-z0-9])?[./])*(([a-z0-9][-_a-z0-9]*)?\*|[a-z0-9]([-_a-z0-9]*[a-z0-9])?)$`)

// The sysctls that the kernel keeps apart for each pod, as kubelet lists them.
var (
	namespacedSysctlPrefixes = []string{"net.", "fs.mqueue.", "user."}
	namespacedSysctls        = []string{
		"kernel.sem", "kernel.domainname",
		"kernel.shm", "kernel.shmall", "kernel.shmmax", "kernel.shmmni", "kernel.shm_rmid_forced",
		"kernel.msg", "kernel.msgmax", "kernel.msgmnb", "kernel.msgmni",
	}
)

// newSysctls are those of the namespaced ones that older kubelets refuse.
var newSysctls = []string{"user", "kernel.domainname"}

const lastWithoutNewSysctls = 35

func checkSysctl(pattern string) finding {
	if !sysctlPattern.MatchString(pattern) {
		return refuse(CodeInvalidValue, "%s is not a sysctl's name or pattern", describe(pattern)).hinting("write it like net.core.somaxconn or kernel.msg*, one to an item")
	}
	name := strings.TrimSuffix(dotted(pattern), "*")
	hasPrefix := func(prefix string) bool { return strings.HasPrefix(name, prefix) }
	if !slices.Contains(namespacedSysctls, name) && !slices.ContainsFunc(namespacedSysctlPrefixes, hasPrefix) {
		return refuse(CodeInvalidValue, "%s is not namespaced, so no pod can set it", describe(pattern)).hinting("set it on the node, in /etc/sysctl.d")
	}
	return finding{}
}

var swapSeparators = strings.NewReplacer(".", "/", "/", ".")

// dotted turns net/ipv4/conf/eth0.100/forwarding into net.ipv4.conf.eth0/100.forwarding.
func dotted(name string) string {
	if i := strings.IndexAny(name, "./"); i >= 0 && name[i] == '/' {
		return swapSeparators.Replace(name)
	}
	return name
}

// allowsSysctl reports whether an entry of allowedUnsafeSysctls covers the name.
func allowsSysctl(patterns []string, name string) bool {
	return slices.ContainsFunc(patterns, func(pattern string) bool {
		prefix, isPrefix := strings.CutSuffix(dotted(pattern), "*")
		return dotted(name) == prefix || (isPrefix && strings.HasPrefix(dotted(name), prefix))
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
