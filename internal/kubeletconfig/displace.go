package kubeletconfig

import (
	"fmt"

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
		if left := will.allocatable(r); r.capacity(f) > 0 && left < was.allocatable(r) && left < held {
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
