package txn

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/component-helpers/resource"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
	kubeletv1beta1 "k8s.io/kubelet/config/v1beta1"

	"github.com/kubelet-agent/kubelet-agent/agent/internal/kubelet"
	"github.com/kubelet-agent/kubelet-agent/api"
	"github.com/kubelet-agent/kubelet-agent/internal/kubeletconfig"
	"github.com/kubelet-agent/kubelet-agent/internal/pool/plan"
)

func (t *step) reasonsToDrain(c Change, impact kubeletconfig.Impact, to kubeletconfig.Config, facts kubeletconfig.Facts) []string {
	var reasons []string
	if why := t.drainPolicy(c.Origin); why != "" {
		reasons = append(reasons, why)
	}
	if len(impact.Drain) > 0 {
		reasons = append(reasons, "running pods depend on "+strings.Join(impact.Drain, ", "))
	}
	if len(impact.MayDrain) > 0 {
		reasons = append(reasons, kubeletconfig.Displaces(facts.Running, to, facts, workload(t.Cluster.Pods))...)
	}
	if why := kubeletconfig.Squeezes(facts.Running, to, facts); why != "" {
		reasons = append(reasons, why)
	}
	if why := t.harmedPod(facts.Running); why != "" {
		reasons = append(reasons, why)
	}
	return reasons
}

// drainPolicy returns the pool's own reason for a drain, or "". For a log level, it is enough that the node is empty.
func (t *step) drainPolicy(o origin) string {
	binding := o == fromPool || o.ofLevel() && len(evictable(t.Cluster.Pods)) > 0
	if binding && t.Cluster.State.Disruption == api.DisruptionDrain {
		return "the pool asks for a drain before each restart"
	}
	return ""
}

// harmedPod names a pod that any restart of kubelet would harm, or returns "".
func (t *step) harmedPod(running kubeletconfig.Config) string {
	typed := running.Typed()
	for _, pod := range evictable(t.Cluster.Pods) {
		if harm := t.harmOfRestart(pod, typed); harm != "" {
			return fmt.Sprintf("pod %s/%s %s", pod.Namespace, pod.Name, harm)
		}
	}
	return ""
}

// harmOfRestart says why any restart of kubelet would harm a pod, or returns "". Kubelet
// admits its pods anew at each start.
func (t *step) harmOfRestart(pod corev1.Pod, running *kubeletv1beta1.KubeletConfiguration) string {
	wants := requests(pod)
	for name := range wants {
		if fromDevicePlugin(name) { // it may be rejected before the plugin has registered again
			return "holds a device plugin's resource"
		}
	}
	if node := t.Cluster.Node; node != nil {
		if matches, err := nodeaffinity.GetRequiredNodeAffinity(&pod).Match(node); err == nil && !matches {
			return "selects labels that the node no longer has"
		}
	}
	if pod.Status.QOSClass != corev1.PodQOSGuaranteed {
		return ""
	}
	if running.CPUManagerPolicy == "static" && hasWholeCPUs(pod) && t.k.DeletesAtStart(kubelet.CPUCheckpoint) {
		return "has CPUs of its own, and kubelet's unit deletes " + kubelet.CPUCheckpoint + " at each start"
	}
	if running.MemoryManagerPolicy == kubeletv1beta1.StaticMemoryManagerPolicy && t.k.DeletesAtStart(kubelet.MemoryCheckpoint) {
		return "has memory of its own, and kubelet's unit deletes " + kubelet.MemoryCheckpoint + " at each start"
	}
	return ""
}

func hasWholeCPUs(pod corev1.Pod) bool {
	return slices.ContainsFunc(slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers), func(c corev1.Container) bool {
		millis := c.Resources.Requests.Cpu().MilliValue()
		return millis > 0 && millis%1000 == 0
	})
}

// checkRoom refuses a config under which the pods that no drain moves would not fit.
// Kubelet would reject them, and nothing else could run them. The way back is always open.
func (t *step) checkRoom(c Change, to kubeletconfig.Config, facts kubeletconfig.Facts) error {
	if t.goesBack(c) {
		return nil
	}
	staying := slices.DeleteFunc(slices.Clone(t.Cluster.Pods), func(pod corev1.Pod) bool { return !stays(pod) || pod.DeletionTimestamp != nil })
	if reasons := kubeletconfig.Displaces(facts.Running, to, facts, workload(staying)); reasons != nil {
		return fmt.Errorf("the DaemonSet and static pods, which must stay, would not fit: %s", strings.Join(reasons, "; "))
	}
	return nil
}

// fromDevicePlugin takes any extended resource for a device's, but for those of OpenShift's workload
// partitioning, such as management.workload.openshift.io/cores, which kubelet itself provides.
func fromDevicePlugin(name corev1.ResourceName) bool {
	domain, _, qualified := strings.Cut(string(name), "/")
	return qualified && !strings.HasSuffix("."+domain, ".kubernetes.io") && !strings.HasSuffix(domain, ".workload.openshift.io")
}

// evictable returns the pods that a drain would move.
func evictable(pods []corev1.Pod) []corev1.Pod { return slices.DeleteFunc(slices.Clone(pods), stays) }

func stays(pod corev1.Pod) bool { return plan.IsStaticPod(&pod) || plan.IsDaemonPod(&pod) }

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
