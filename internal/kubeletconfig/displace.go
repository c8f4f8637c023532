package kubeletconfig

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
)

// Workload sums up the pods that run on a node.
type Workload struct {
	Pods     int
	Requests corev1.ResourceList
	// Sysctls are those that the pods' security contexts set.
	Sysctls []string
}

// Displaces returns the reasons why kubelet, restarted with after, would reject
// running pods that it admits with before.
func Displaces(before, after Config, f Facts, w Workload) []string {
	was, will := ruleInput{before.Typed(), f, newestMinor}, ruleInput{after.Typed(), f, newestMinor}
	var reasons []string
	if limit := will.podLimit(); limit < was.podLimit() && limit < w.Pods {
		reasons = append(reasons, fmt.Sprintf("%d pods run, and the limit will be %d", w.Pods, limit))
	}
	for _, r := range resources {
		request := w.Requests[corev1.ResourceName(r.name)]
		held := r.value(request.String())
		if left := will.allocatable(r); r.capacity(f) > 0 && left < was.allocatable(r) && max(left, 0) < held {
			reasons = append(reasons, fmt.Sprintf("pods request %s of %s, and %s will be allocatable", r.show(held), r.name, r.show(max(left, 0))))
		}
	}
	for _, name := range w.Sysctls {
		if allowsSysctl(was.AllowedUnsafeSysctls, name) && !allowsSysctl(will.AllowedUnsafeSysctls, name) {
			reasons = append(reasons, "a pod sets the sysctl "+name+", which will not be allowed")
		}
	}
	return reasons
}

// Squeezes says why the pods, which use more memory than they request, would be evicted
// or killed with after though they fit with before. It returns "" if they would not.
func Squeezes(before, after Config, f Facts) string {
	was, will := ruleInput{before.Typed(), f, newestMinor}, ruleInput{after.Typed(), f, newestMinor}
	left := will.allocatable(memoryResource)
	if f.MemoryBytes == 0 || !slices.Contains(will.EnforceNodeAllocatable, "pods") || left >= f.PodsMemoryBytes {
		return ""
	}
	if left >= was.allocatable(memoryResource) && slices.Contains(was.EnforceNodeAllocatable, "pods") {
		return ""
	}
	return fmt.Sprintf("pods use %s of memory, and %s will be allocatable", showBytes(f.PodsMemoryBytes), showBytes(max(left, 0)))
}
