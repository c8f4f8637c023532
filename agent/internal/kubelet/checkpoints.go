package kubelet

import (
	"maps"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/kubelet-agent/kubelet-agent/agent/internal/host"
	"github.com/kubelet-agent/kubelet-agent/systemd"
)

// The checkpoints that say which CPUs and which memory each pod has for itself.
const (
	CPUCheckpoint    = "cpu_manager_state"
	MemoryCheckpoint = "memory_manager_state"
)

// checkpoints are the files in kubelet's root directory that it exits on if they
// are corrupt or from another machine or policy, and that it creates anew when they
// are missing. Some of its errors describe the file without naming it.
//
// Not here, because kubelet only logs their damage: the device plugins'
// kubelet_internal_checkpoint, dra_health_state, graceful_node_shutdown_state.
// Nor is a pod's userns file, since kubelet would give the pod other user IDs.
var checkpoints = map[string]*regexp.Regexp{
	CPUCheckpoint:              regexp.MustCompile(`cpu_manager_state|start cpu manager error`),
	MemoryCheckpoint:           regexp.MustCompile(`memory_manager_state|start memory manager error`),
	"dra_manager_state":        regexp.MustCompile(`dra_manager_state|Get(OrCreate|Entries)\(\) on checkpoint`),
	"pod_status_manager_state": regexp.MustCompile(`pod_status_manager_state`), // 1.27 to 1.32
	"allocated_pods_state":     regexp.MustCompile(`allocated_pods_state`),
	"actuated_pods_state":      regexp.MustCompile(`actuated_pods_state`),
}

// FindCheckpoints returns the paths of the checkpoints that exist.
func (l Layout) FindCheckpoints(r *host.Reader) []string {
	return slices.DeleteFunc(l.InRootDir(slices.Sorted(maps.Keys(checkpoints))), func(path string) bool { return r.Stat(path) == nil })
}

// DeletesAtStart reports whether a command that the unit runs before kubelet names a
// checkpoint. OpenShift's does up to 4.13, to delete it.
func (s Service) DeletesAtStart(checkpoint string) bool {
	return slices.ContainsFunc(s.ExecStartPre, func(c systemd.Command) bool { return strings.Contains(strings.Join(c.Args, " "), checkpoint) })
}

// RejectsCheckpoint reports whether a fatal error of kubelet's is about the checkpoint at path.
func RejectsCheckpoint(fatalError, path string) bool {
	words := checkpoints[filepath.Base(path)]
	return words != nil && words.MatchString(fatalError)
}

// Checkpoints returns the paths of those that kubelet writes with o, and that it
// would reject without o.
func (l Layout) Checkpoints(o Overlay) []string { return l.InRootDir(o.checkpoints) }

// InRootDir returns the paths of files in kubelet's root directory.
func (l Layout) InRootDir(names []string) []string {
	var paths []string
	for _, name := range names {
		paths = append(paths, filepath.Join(l.RootDir, name))
	}
	return paths
}
