package plan

import (
	"slices"
	"time"

	"github.com/kubelet-agent/kubelet-agent/internal/pool/record"
)

const (
	// maxUnready bounds the pods that a slot lists. Those of a node with more say
	// nothing about a revision.
	maxUnready = 32
	// maxListed bounds a slot's unready pods and owners together.
	maxListed = 48
	// crashMemory is how long kubelet counts a container's crash against it. A pod that
	// has crashed since then may only happen to be Ready.
	crashMemory = 10 * time.Minute
)

// Baseline notes in a claimed slot how the node's pods are before its change.
func (p Plan) Baseline(node string, pods []Pod) {
	slot := p.Record.Slots[node]
	old, overtaken := p.overtaken[node]
	slot.Unready, slot.Owners, slot.Unjudged = nil, slices.Clone(old.Owners), false
	// After a retry, a pod that has not recovered is excused. Any other trial has to wait for it.
	retried := p.Record.Failed.Retried && p.Record.Failed.Revision == slot.Want.Revision
	anotherTrial := !retried && !p.Record.IsProved(slot.Want.Revision)
	for _, pod := range pods {
		if endedLongBefore(slot, pod) {
			continue
		}
		// A crash that a failed trial has caused must not excuse the next.
		wasHealthy := p.judgedInFailedTrial(node, pod)
		healthy := pod.Ready && (wasHealthy || slot.Since.Sub(pod.Exited) >= crashMemory)
		// No revision can bring back a pod that kubelet has ended.
		mustRecover := (overtaken && isJudged(old, pod) || wasHealthy && anotherTrial) && pod.Killed == ""
		switch {
		case !healthy && !mustRecover:
			slot.Unready = append(slot.Unready, pod.ID)
		case pod.Owner != "" && !slices.Contains(slot.Owners, pod.Owner):
			slot.Owners = append(slot.Owners, pod.Owner)
		}
	}
	if len(slot.Unready) > maxUnready {
		slot.Unready, slot.Owners, slot.Unjudged = nil, nil, true
	}
	slot.Owners = slot.Owners[:min(len(slot.Owners), maxListed-len(slot.Unready))]
	p.Record.Slots[node] = slot
}

// rememberTrial is for any trial that ends without a proof. It may have crashed pods before a verdict came.
func (p *planner) rememberTrial(n *Node) {
	r := p.Record
	slot, revision := r.Slots[n.Name], n.currentRevision(p.in.Pool)
	if r.IsProved(revision) { // the agent may yet be applying the other
		revision = slot.Want.Revision
	}
	r.Failed = record.Trial{Node: n.Name, Revision: revision, Since: slot.Since, Unready: slot.Unready, Owners: slot.Owners, Unjudged: slot.Unjudged}
}

// noteReturn takes a node whose slot is freed, and whose pods are therefore Ready.
func (p *planner) noteReturn(n *Node) {
	if r := p.Record; r.Failed.Node == n.Name && r.Failed.Returned.IsZero() && r.IsProved(n.currentRevision(p.in.Pool)) {
		r.Failed.Returned = p.now.Truncate(time.Second)
	}
}

// judgedInFailedTrial reports whether the last unproved trial may be why a pod has crashed before its node's present slot.
func (p Plan) judgedInFailedTrial(node string, pod Pod) bool {
	f := p.Record.Failed
	if f.Node != node || !f.Returned.IsZero() && p.Record.Slots[node].Since.Sub(f.Returned) >= crashMemory {
		return false
	}
	return isJudged(record.Slot{Since: f.Since, Unready: f.Unready, Owners: f.Owners, Unjudged: f.Unjudged}, pod)
}

// MissingOwners returns those of a slot's owners that have no pod on its node any more.
func MissingOwners(slot record.Slot, pods []Pod) []string {
	return slices.DeleteFunc(slices.Clone(slot.Owners), func(owner string) bool {
		return slices.ContainsFunc(pods, func(pod Pod) bool { return pod.Owner == owner })
	})
}

// isJudged reports whether a pod, or the one that it replaces, was Ready before the slot's change.
func isJudged(slot record.Slot, pod Pod) bool {
	wasThere := pod.Arrived.Before(slot.Since) || slices.Contains(slot.Owners, pod.Owner)
	return wasThere && !slot.Unjudged && !slices.Contains(slot.Unready, pod.ID) && !endedLongBefore(slot, pod)
}

// endedLongBefore keeps a slot from listing the evicted pods that a node collects. The
// margin is far beyond any skew of the node's clock.
func endedLongBefore(slot record.Slot, pod Pod) bool {
	return pod.Killed != "" && !pod.ReadyChanged.IsZero() && slot.Since.Sub(pod.ReadyChanged) >= crashMemory
}

// podsOf returns a node's pods, if they are known. One that a cordon keeps off it says nothing of a revision.
func (p *planner) podsOf(n *Node) []Pod {
	pods := p.in.Pods[n.Name]
	if n.Cordoned {
		return slices.DeleteFunc(slices.Clone(pods), func(pod Pod) bool { return pod.Unscheduled != "" && !pod.Daemon })
	}
	return pods
}

// unhealthyPod returns a harmed pod: one that kubelet has ended, if there is any.
func unhealthyPod(slot record.Slot, pods []Pod) (worst Pod, found bool) {
	for _, pod := range pods {
		if !pod.Ready && isJudged(slot, pod) && (!found || worst.Killed == "" && pod.Killed != "") {
			worst, found = pod, true
		}
	}
	return worst, found
}

func (p Pod) problem() string {
	switch {
	case p.Killed != "":
		return "pod " + p.Name + " was Ready, and has been ended (" + p.Killed + ")"
	case p.Unscheduled != "":
		return "pod " + p.Name + " replaces one that was Ready, and cannot be scheduled: " + p.Unscheduled
	}
	return "pod " + p.Name + " was Ready, and no longer is"
}
