package kubelet

import (
	"net"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"k8s.io/utils/cpuset"
	"k8s.io/utils/ptr"

	"github.com/kubelet-agent/kubelet-agent/agent/internal/host"
	"github.com/kubelet-agent/kubelet-agent/internal/kubeletconfig"
)

// Facts describe the machine for the preflight of one overlay. A fact that cannot
// be read is zero, and preflight does not check it.
type Facts struct {
	kubeletconfig.Facts
	// usage is what the cgroup of each of the overlay's limits uses now.
	usage map[limit]int64
}

// ReadFacts reads what the preflight of o needs.
func ReadFacts(r *host.Reader, l Layout, o Overlay) Facts {
	meminfo := r.Text("/proc/meminfo")
	f := kubeletconfig.Facts{
		MemoryBytes:          memory(meminfo, "MemTotal"),
		AvailableMemoryBytes: memory(meminfo, "MemAvailable"),
		PodsMemoryBytes:      podsMemory(r, o.Effective.Typed().CgroupRoot),
		HugePagesBytes:       memory(meminfo, "Hugetlb"),
		SwapOn:               memory(meminfo, "SwapTotal") > 0,
		OnlineCPUs:           onlineCPUs(r),
		NUMAMemoryBytes:      numaMemory(r),
		NodeFS:               filesystem(r, l.RootDir),
		ImageFS:              filesystem(r, imageStore(l.RuntimeEndpoint)),
		CgroupV1:             r.Stat(cgroupRoot+"/memory") != nil,
		Sysctls:              map[string]string{},
		BootSysctls:          map[string]string{},
		MissingPaths:         slices.DeleteFunc(o.Paths(), r.Exists),
	}
	f.MaxPIDs, f.FreePIDs = pids(r)
	if path := ptr.Deref(o.Effective.Typed().ResolverConfig, ""); o.changes("resolvConf") && path != "" {
		f.NoNameserver = !hasNameserver(r.Text(path))
	}
	if o.changes("podLogsDir") {
		f.NotALog = notALog(r, o.Effective.Typed().PodLogsDir)
	}
	atBoot := sysctlsAtBoot(r)
	for _, name := range kubeletconfig.KernelSysctls() {
		path := strings.ReplaceAll(name, ".", "/")
		if now := r.Text("/proc/sys/" + path); now != "" {
			f.Sysctls[name] = now
		}
		if value, known := atBoot[path]; known {
			f.BootSysctls[name] = value
		}
	}
	usage := map[limit]int64{}
	for _, limit := range limits(o.Effective) {
		usage[limit] = limit.usage(r)
	}
	return Facts{f, usage}
}

func podsMemory(r *host.Reader, root string) (used int64) {
	for _, cgroup := range PodsCgroups(root) {
		used = max(used, limit{cgroup: cgroup, resource: "memory"}.usage(r))
	}
	return used
}

// hasNameserver passes over a server on the loopback interface, which in a pod is the pod's own.
func hasNameserver(resolvConf string) bool {
	for line := range strings.Lines(resolvConf) {
		if words := strings.Fields(line); len(words) > 1 && words[0] == "nameserver" && !net.ParseIP(words[1]).IsLoopback() {
			return true
		}
	}
	return false
}

// podLogs matches the name of a pod's directory of logs, NAMESPACE_NAME_UID, and what a new file system holds.
var podLogs = regexp.MustCompile(`^([a-z0-9-]+_[a-z0-9.-]+_[0-9a-f-]{32,36}|lost\+found)$`)

func notALog(r *host.Reader, dir string) string {
	for _, path := range r.Glob(filepath.Join(dir, "*")) {
		if !podLogs.MatchString(filepath.Base(path)) {
			return path
		}
	}
	return ""
}

func numaMemory(r *host.Reader) map[int]int64 {
	const nodes = "/sys/devices/system/node/"
	online, _ := cpuset.Parse(r.Text(nodes + "online"))
	if online.IsEmpty() {
		return nil
	}
	bytes := map[int]int64{}
	for _, id := range online.List() {
		bytes[id] = memory(r.Text(nodes+"node"+strconv.Itoa(id)+"/meminfo"), "MemTotal")
	}
	return bytes
}

// pids counts as kubelet does: threads, against the lower of the kernel's limits.
func pids(r *host.Reader) (most, free int64) {
	most = min(firstNumber(r.Text("/proc/sys/kernel/pid_max")), firstNumber(r.Text("/proc/sys/kernel/threads-max")))
	_, threads, _ := strings.Cut(r.Text("/proc/loadavg"), "/")
	return most, max(0, most-firstNumber(threads))
}

func filesystem(r *host.Reader, path string) kubeletconfig.Filesystem {
	s, err := r.FS.Statfs(path)
	if err != nil {
		return kubeletconfig.Filesystem{}
	}
	return kubeletconfig.Filesystem{
		Bytes: int64(s.Blocks) * s.Bsize, FreeBytes: int64(s.Bavail) * s.Bsize,
		Inodes: int64(s.Files), FreeInodes: int64(s.Ffree),
	}
}
