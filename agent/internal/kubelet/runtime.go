package kubelet

import "strings"

// RuntimeSocket is the path of the container runtime's socket.
func (l Layout) RuntimeSocket() string { return strings.TrimPrefix(l.RuntimeEndpoint, "unix://") }

// runtimeUnits are the units that runtimes ship, by their socket.
var runtimeUnits = map[string]string{
	"/run/containerd/containerd.sock": "containerd.service",
	"/run/crio/crio.sock":             "crio.service",
	"/run/cri-dockerd.sock":           "cri-docker.service",
}

// RuntimeUnit is the unit that usually serves the runtime's socket, or "" if that is not a well-known one.
func (l Layout) RuntimeUnit() string {
	return runtimeUnits[strings.TrimPrefix(l.RuntimeSocket(), "/var")]
}

// PodDirs are where kubelet and the usual runtimes write for a pod. Not all of them exist.
func (l Layout) PodDirs() []string {
	return []string{l.RootDir, "/var/lib/containers", "/var/lib/containerd", "/var/log"}
}

// imageStore is where the runtime behind an endpoint keeps images by default.
func imageStore(runtimeEndpoint string) string {
	if strings.Contains(runtimeEndpoint, "crio") {
		return "/var/lib/containers/storage"
	}
	return "/var/lib/containerd"
}
