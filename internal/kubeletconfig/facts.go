package kubeletconfig

import "k8s.io/utils/cpuset"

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
