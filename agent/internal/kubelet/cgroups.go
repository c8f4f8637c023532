package kubelet

import (
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"
	"syscall"

	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/kubelet-agent/kubelet-agent/agent/internal/host"
	"github.com/kubelet-agent/kubelet-agent/internal/kubeletconfig"
)

const (
	cgroupRoot = "/sys/fs/cgroup"
	// runtimeProperties is where systemd keeps what SetUnitProperties has set until the next boot.
	runtimeProperties = "/run/systemd/system.control"
)

// limit is one that kubelet puts on a reserved cgroup as it starts, for an entry of
// enforceNodeAllocatable. Kubelet never takes it off.
type limit struct {
	field    string // systemReserved or kubeReserved
	cgroup   string // as the config names it
	resource string // a key of cgroupFiles
	quantity string
}

// anyResource stands for what kubelet sets whichever resources are reserved: no
// huge pages, and all CPUs.
const anyResource = "any"

// cgroupFiles are the kernel's files for each resource, with the value that means
// no limit. Version 1 of cgroups has a directory for each controller; version 2 has none.
var cgroupFiles = map[string][]struct{ controller, name, unlimited string }{
	"memory":    {{"memory", "memory.limit_in_bytes", "-1"}, {"", "memory.max", "max"}, {"", "memory.min", "0"}},
	"cpu":       {{"cpu", "cpu.shares", "1024"}, {"", "cpu.weight", "100"}},
	"pid":       {{"pids", "pids.max", "max"}, {"", "pids.max", "max"}},
	anyResource: {{"hugetlb", "hugetlb.*.limit_in_bytes", "-1"}, {"", "hugetlb.*.max", "max"}, {"", cpusetFile, "\n"}},
}

const cpusetFile = "cpuset.cpus"

// StaysHarmlessly reports whether err, from setting a [CgroupFile] back, leaves no limit there. The kernel lets
// no cpuset that has tasks become empty again, and kubelet has filled it with all CPUs.
func StaysHarmlessly(file string, err error) bool {
	return path.Base(file) == cpusetFile && errors.Is(err, syscall.ENOSPC)
}

// sliceProperties are what kubelet's systemd driver sets on the slice as well.
var sliceProperties = map[string][]string{
	"memory":    {"MemoryLimit", "MemoryMax", "MemoryMin"},
	"cpu":       {"CPUShares", "CPUWeight"},
	"pid":       {"TasksMax"},
	anyResource: {"AllowedCPUs"},
}

func limits(config kubeletconfig.Config) (all []limit) {
	c := config.Typed()
	for _, r := range []struct {
		entry, field, cgroup string
		reserved             map[string]string
	}{
		{"system-reserved", "systemReserved", c.SystemReservedCgroup, c.SystemReserved},
		{"kube-reserved", "kubeReserved", c.KubeReservedCgroup, c.KubeReserved},
	} {
		resources := []string{"cpu", "memory", "pid"}
		switch {
		case slices.Contains(c.EnforceNodeAllocatable, r.entry):
		case slices.Contains(c.EnforceNodeAllocatable, r.entry+"-compressible"):
			resources = []string{"cpu"}
		default:
			continue
		}
		all = append(all, limit{r.field, r.cgroup, anyResource, "enforced"})
		for _, name := range resources {
			if quantity := r.reserved[name]; quantity != "" {
				all = append(all, limit{r.field, r.cgroup, name, quantity})
			}
		}
	}
	return all
}

// slice is the unit that the systemd driver takes the cgroup's name for.
func (l limit) slice() string { return strings.TrimSuffix(path.Base(l.cgroup), ".slice") + ".slice" }

// directories returns where the cgroup lies with either driver. The config does not
// tell which is in use, since the container runtime may choose.
func (l limit) directories() []string {
	// Each dash in a slice's name is one level down: a-b.slice lies in a.slice.
	nested, words := "/", strings.Split(strings.TrimSuffix(l.slice(), ".slice"), "-")
	for i := range words {
		nested = path.Join(nested, strings.Join(words[:i+1], "-")+".slice")
	}
	return slices.Compact([]string{path.Join("/", l.cgroup), nested})
}

// PodsCgroups returns where the cgroup of all pods may lie, below kubelet's cgroupRoot and with either driver.
func PodsCgroups(root string) []string {
	dirs := limit{cgroup: path.Join("/", root, "kubepods")}.directories()
	if parent := strings.TrimSuffix(path.Base(path.Join("/", root)), ".slice"); parent != "/" {
		dirs = append(dirs, limit{cgroup: parent + "-kubepods"}.directories()...)
	}
	return dirs
}

// CgroupExists reports whether kubelet would find a cgroup that its config names, under either driver.
func CgroupExists(r *host.Reader, name string) bool {
	var slice, parent string
	for part := range strings.SplitSeq(strings.Trim(name, "/"), "/") {
		parent += strings.TrimSuffix(part, ".slice")
		slice += "/" + parent + ".slice"
		parent += "-"
	}
	for _, hierarchy := range []string{cgroupRoot, cgroupRoot + "/memory"} {
		if r.Exists(hierarchy+"/"+name) || r.Exists(hierarchy+slice) {
			return true
		}
	}
	return false
}

func (l limit) traces() (all []Trace) {
	for _, dir := range l.directories() {
		for _, f := range cgroupFiles[l.resource] {
			all = append(all, Trace{Kind: CgroupFile, Path: path.Join(cgroupRoot, f.controller, dir, f.name), Cause: l.quantity, Unlimited: f.unlimited})
		}
	}
	for _, property := range sliceProperties[l.resource] {
		all = append(all, Trace{Kind: UnitDropIn, Path: path.Join(runtimeProperties, l.slice()+".d", "50-"+property+".conf"), Cause: l.quantity})
	}
	return all
}

// usage returns how much of the resource the cgroup uses and cannot give up. The
// kernel reclaims file cache to keep a limit, so that does not count.
func (l limit) usage(r *host.Reader) (used int64) {
	for _, dir := range l.directories() {
		read := func(controller, name string) string { return r.Text(path.Join(cgroupRoot, controller, dir, name)) }
		switch l.resource {
		case "pid":
			used = max(used, firstNumber(read("pids", "pids.current")), firstNumber(read("", "pids.current")))
		case "memory":
			used = max(used,
				firstNumber(read("memory", "memory.usage_in_bytes"))-fileCache(read("memory", "memory.stat"), "total_"),
				firstNumber(read("", "memory.current"))-fileCache(read("", "memory.stat"), ""))
		}
	}
	return used
}

func fileCache(stat, prefix string) (bytes int64) {
	for line := range strings.Lines(stat) {
		if key, value, _ := strings.Cut(line, " "); key == prefix+"active_file" || key == prefix+"inactive_file" {
			bytes += firstNumber(value)
		}
	}
	return bytes
}

// CheckLimits refuses a config that would limit a cgroup to less than it uses. The
// daemons there, often kubelet and the runtime among them, would be killed or could
// not fork. A limit that the running or the base config has too is not the
// change's doing, and must not block a revert.
func (f Facts) CheckLimits(o Overlay) error {
	inherited := slices.Concat(limits(f.Running), limits(o.Base))
	for _, l := range limits(o.Effective) {
		quantity, _ := resource.ParseQuantity(l.quantity) // zero sets no limit
		used := f.usage[l]
		if quantity.Sign() <= 0 || used < quantity.Value() || slices.Contains(inherited, l) {
			continue
		}
		amount := fmt.Sprintf("%d tasks", used)
		if l.resource == "memory" {
			amount = fmt.Sprintf("%dMi", used>>20)
		}
		return fmt.Errorf("%s.%s: enforceNodeAllocatable would limit %s to %s, and it uses %s already; reserve more, or do not enforce the reservation",
			l.field, l.resource, l.cgroup, l.quantity, amount)
	}
	return nil
}
