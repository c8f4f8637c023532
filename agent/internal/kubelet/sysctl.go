package kubelet

import (
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/kubelet-agent/kubelet-agent/agent/internal/host"
)

// sysctlsAtBoot returns what the next boot will leave before kubelet starts, by
// path below /proc/sys. The present values are no guide to that: unless it is told
// to protect them, kubelet has set them itself.
func sysctlsAtBoot(r *host.Reader) map[string]string {
	// The kernel's defaults that kubelet disagrees with, whatever the build.
	values := map[string]string{"vm/overcommit_memory": "0", "kernel/panic": "0"}
	set := func(assignment string) {
		if name, value, ok := strings.Cut(assignment, "="); ok {
			values[strings.ReplaceAll(strings.Trim(name, "- \t"), ".", "/")] = strings.TrimSpace(value)
		}
	}
	for parameter := range strings.FieldsSeq(r.Text("/proc/cmdline")) {
		if assignment, ok := strings.CutPrefix(parameter, "sysctl."); ok {
			set(assignment)
		} else if strings.HasPrefix(parameter, "panic=") {
			set("kernel." + parameter)
		}
	}

	for _, path := range SysctlFiles(r) {
		for line := range strings.Lines(r.Text(path)) {
			set(line) // a comment sets a name that no sysctl has
		}
	}
	return values
}

// SysctlFiles returns the files that set sysctls at boot, in the order in which they apply.
func SysctlFiles(r *host.Reader) (ordered []string) {
	paths := map[string]string{} // a file hides those of its name in earlier directories
	for _, dir := range []string{"/lib/sysctl.d", "/usr/lib/sysctl.d", "/usr/local/lib/sysctl.d", "/etc/sysctl.d"} {
		for _, path := range r.Glob(dir + "/*.conf") {
			paths[filepath.Base(path)] = path
		}
	}
	for _, name := range slices.Sorted(maps.Keys(paths)) {
		ordered = append(ordered, paths[name])
	}
	return ordered
}
