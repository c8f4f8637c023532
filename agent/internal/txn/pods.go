package txn

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/component-helpers/resource"

	"github.com/kubelet-agent/kubelet-agent/api"
	"github.com/kubelet-agent/kubelet-agent/internal/kubeletconfig"
	"github.com/kubelet-agent/kubelet-agent/internal/pool/plan"
)

func (t *step) reasonsToDrain(c Change, impact kubeletconfig.Impact, to kubeletconfig.Config, facts kubeletconfig.Facts) []string {
	var reasons []string
	if c.Origin == fromPool && t.Cluster.State.Disruption == api.DisruptionDrain {
		reasons = append(reasons, "the pool asks for a drain before each restart")
	}
	if len(impact.Drain) > 0 {
		reasons = append(reasons, "running pods depend on "+strings.Join(impact.Drain, ", "))
	}
	if len(impact.MayDrain) > 0 {
		reasons = append(reasons, kubeletconfig.Displaces(facts.Running, to, facts, workload(t.Cluster.Pods))...)
	}
	// A restarted kubelet may reject such a pod before the plugin has registered again.
	for _, pod := range evictable(t.Cluster.Pods) {
		for name := range requests(pod) {
			if fromDevicePlugin(name) {
				return append(reasons, fmt.Sprintf("pod %s/%s holds a device plugin's resource", pod.Namespace, pod.Name))
			}
		}
	}
	return reasons
}

func fromDevicePlugin(name corev1.ResourceName) bool {
	domain, _, qualified := strings.Cut(string(name), "/")
	return qualified && domain != "kubernetes.io" && !strings.HasSuffix(domain, ".kubernetes.io")
}

// evictable returns the pods that a drain would move.
func evictable(pods []corev1.Pod) []corev1.Pod {
	return slices.DeleteFunc(slices.Clone(pods), func(pod corev1.Pod) bool {
		_, static := pod.Annotations[corev1.MirrorPodAnnotationKey]
		return static || plan.IsDaemonPod(&pod)
	})
}

func workload(pods []corev1.Pod) kubeletconfig.Workload {
	w := kubeletconfig.Workload{Pods: len(pods), Requests: corev1.ResourceList{}}
	for _, pod := range pods {
		for name, quantity := range requests(pod) {
			sum := w.Requests[name]
			sum.Add(quantity)
			w.Requests[name] = sum
		}
		if context := pod.Spec.SecurityContext; context != nil {
			for _, sysctl := range context.Sysctls {
				w.Sysctls = append(w.Sysctls, sysctl.Name)
			}
		}
	}
	return w
}

// requests counts as kubelet's admission does, with init containers, sidecars
// and overhead.
func requests(pod corev1.Pod) corev1.ResourceList {
	return resource.PodRequests(&pod, resource.PodResourcesOptions{})
}
