package labtest

import (
	"math"
	"strconv"
	"strings"
)

// PrepareSystemSlice lets kubelet enforce a reservation on /system.slice, in this
// boot and in later ones. It reloads systemd once, and does not restart kubelet.
//
// On cgroup v1 kubelet insists that the slice exists in every hierarchy, and
// systemd creates it only in some. On cgroup v2 there is nothing to create.
func (n *Node) PrepareSystemSlice() {
	n.lab.t.Helper()
	const script = "/usr/local/sbin/create-system-slice"
	n.WriteFile(script, `#!/bin/sh -e
for controller in cpu cpuacct cpuset hugetlb memory pids; do
	[ ! -d /sys/fs/cgroup/$controller ] || mkdir -p /sys/fs/cgroup/$controller/system.slice
done
`)
	n.WriteFile("/etc/systemd/system/kubelet.service.d/30-system-slice.conf", "[Service]\nExecStartPre="+script+"\n")
	n.Sh("systemctl daemon-reload; " + script + "; sync --file-system /")
}

// CgroupLimits holds the kernel's limits on a cgroup. Zero means no limit.
type CgroupLimits struct{ MemoryBytes, Pids int64 }

// SystemSliceLimits reads the limits on /system.slice from the kernel, on either version of cgroups.
func (n *Node) SystemSliceLimits() CgroupLimits {
	n.lab.t.Helper()
	out := n.Sh(`cd /sys/fs/cgroup
		if [ -d memory ]; then cat memory/system.slice/memory.limit_in_bytes pids/system.slice/pids.max
		else cat system.slice/memory.max system.slice/pids.max; fi`)
	memory, pids, _ := strings.Cut(out, "\n")
	return CgroupLimits{MemoryBytes: n.parseLimit(memory), Pids: n.parseLimit(pids)}
}

func (n *Node) parseLimit(text string) int64 {
	n.lab.t.Helper()
	if text == "max" {
		return 0
	}
	limit, err := strconv.ParseInt(text, 10, 64)
	n.lab.must(err)
	if limit > math.MaxInt64/2 { // Cgroup v1 shows no memory limit as the largest multiple of the page size.
		return 0
	}
	return limit
}
