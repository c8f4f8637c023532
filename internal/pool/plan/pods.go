package plan

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubelet-agent/kubelet-agent/internal/pool/record"
)

// maxUnready bounds the pods that a slot lists. Those of a node with more say
// nothing about a revision.
const maxUnready = 32

// Pod is what a rollout knows of a pod that is meant to run on its node.
type Pod struct {
	// Name includes the namespace.
	Name string
	// ID is the start of the UID: enough to tell one node's pods apart.
	ID string
	// Arrived is when the pod was bound to the node.
	Arrived time.Time
	Ready   bool
	// Killed is kubelet's reason for evicting or rejecting the pod.
	Killed string
	Daemon bool
}

// ObservePods reads a node's pods. It leaves out those that are being deleted,
// and those that have ended of their own accord.
func ObservePods(list []corev1.Pod) []Pod {
	const idLength = 8
	pods := make([]Pod, 0, len(list))
	for i := range list {
		pod := &list[i]
		failed := pod.Status.Phase == corev1.PodFailed
		// Only kubelet gives a reason, and a deadline is the pod's own.
		killed := failed && pod.Status.Reason != "" && pod.Status.Reason != "DeadlineExceeded"
		if pod.DeletionTimestamp != nil || pod.Status.Phase == corev1.PodSucceeded || failed && !killed {
			continue
		}
		p := Pod{
			Name:    pod.Namespace + "/" + pod.Name,
			ID:      string(pod.UID[:min(idLength, len(pod.UID))]),
			Arrived: pod.CreationTimestamp.Time,
			Daemon:  IsDaemonPod(pod),
		}
		for _, c := range pod.Status.Conditions {
			switch {
			case c.Type == corev1.PodReady:
				p.Ready = c.Status == corev1.ConditionTrue && !failed
			case c.Type == corev1.PodScheduled && c.LastTransitionTime.After(p.Arrived):
				p.Arrived = c.LastTransitionTime.Time
			}
		}
		if killed {
			p.Killed = pod.Status.Reason
		}
		pods = append(pods, p)
	}
	return pods
}

// IsDaemonPod reports whether a DaemonSet controls the pod.
func IsDaemonPod(pod *corev1.Pod) bool {
	owner := metav1.GetControllerOfNoCopy(pod)
	return owner != nil && owner.Kind == "DaemonSet"
}

// HasWorkload reports whether any of the pods is not a DaemonSet's.
func HasWorkload(pods []Pod) bool {
	return slices.ContainsFunc(pods, func(p Pod) bool { return !p.Daemon && p.Killed == "" })
}

// Baseline notes in a claimed slot how the node's pods are before its change.
func (p Plan) Baseline(node string, pods []Pod) {
	slot := p.Record.Slots[node]
	slot.Unready, slot.Unjudged = nil, false
	old, overtaken := p.overtaken[node]
	for _, pod := range pods {
		// No revision can bring back a pod that kubelet has ended.
		if mustRecover := overtaken && harmed(old, pod) && pod.Killed == ""; !pod.Ready && !mustRecover {
			slot.Unready = append(slot.Unready, pod.ID)
		}
	}
	if len(slot.Unready) > maxUnready {
		slot.Unready, slot.Unjudged = nil, true
	}
	p.Record.Slots[node] = slot
}

// harmed reports whether a pod was Ready before the slot's change, and is not now.
func harmed(slot record.Slot, pod Pod) bool {
	return !pod.Ready && !slot.Unjudged && pod.Arrived.Before(slot.Since) && !slices.Contains(slot.Unready, pod.ID)
}

// unhealthyPod returns a harmed pod: one that kubelet has ended, if there is any.
func unhealthyPod(slot record.Slot, pods []Pod) (worst Pod, found bool) {
	for _, pod := range pods {
		if harmed(slot, pod) && (!found || worst.Killed == "" && pod.Killed != "") {
			worst, found = pod, true
		}
	}
	return worst, found
}

func (p Pod) problem() string {
	if p.Killed != "" {
		return "pod " + p.Name + " was Ready, and kubelet has ended it (" + p.Killed + ")"
	}
	return "pod " + p.Name + " was Ready, and no longer is"
}
