package kubelet

import (
	"strconv"
	"strings"

	"k8s.io/utils/cpuset"

	"github.com/kubelet-agent/kubelet-agent/agent/internal/host"
	"github.com/kubelet-agent/kubelet-agent/internal/kubeletconfig"
)

// ReadSize returns what automatic sizing goes by, from where kubelet reads it.
func ReadSize(r *host.Reader) kubeletconfig.Size {
	return kubeletconfig.Size{MemoryBytes: memory(r.Text("/proc/meminfo"), "MemTotal"), CPUs: onlineCPUs(r).Size()}
}

// onlineCPUs are the machine's, whichever of them this process is confined to.
func onlineCPUs(r *host.Reader) cpuset.CPUSet {
	cpus, _ := cpuset.Parse(r.Text("/sys/devices/system/cpu/online"))
	return cpus
}

// memory finds a line such as "MemTotal: 16384 kB" in a meminfo file, and returns bytes.
func memory(meminfo, field string) int64 {
	_, rest, _ := strings.Cut(meminfo, field+":")
	return firstNumber(rest) << 10
}

// firstNumber returns zero for text that does not begin with one.
func firstNumber(text string) int64 {
	for word := range strings.FieldsSeq(text) {
		number, _ := strconv.ParseInt(word, 10, 64)
		return number
	}
	return 0
}
