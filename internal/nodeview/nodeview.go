// Package nodeview reads a Node object, so that the agent, the controller and the
// plugin agree on what its annotations, conditions and taints mean.
//
// It imports api, mco and Kubernetes' API types, and no client.
package nodeview

import (
	"cmp"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/kubelet-agent/kubelet-agent/api"
	"github.com/kubelet-agent/kubelet-agent/internal/mco"
)

// View is what a Node says. It holds nothing that a heartbeat changes, so two
// views differ only if something has happened. [Condition] has the details.
type View struct {
	api.NodeState
	Name, Zone   string
	Created      time.Time
	ControlPlane bool
	// Boot is the boot ID that kubelet reports. BootID is the one that the agent reports.
	Boot string

	// Ready is false also while Blocked: the agent knows long before the Node
	// lifecycle controller that kubelet is down.
	Ready bool
	// ReadyChanged is the last transition of the Node's condition Ready. While that
	// is still True of a node that is Blocked, it is when the agent said so.
	ReadyChanged time.Time
	// Blocked is why kubelet is down, if the agent says that it is.
	Blocked api.Code
	// AtRisk is why kubelet would not come back from a restart or a reboot, if the agent says so.
	AtRisk api.Code
	// Pressure lists the pressure conditions that are True, the last since PressureChanged.
	Pressure        []string
	PressureChanged time.Time

	// Cordoned leaves out a drain's cordon. DrainCordon is set while the node has the taint that marks one.
	Cordoned, DrainCordon bool
	Marks                 Marks
	// Tainted is set while the node has the draining taint, added at TaintedAt.
	Tainted   bool
	TaintedAt time.Time
	// Joining is set while the node has a startup taint.
	Joining bool

	// MCOWorking is set while the machine-config daemon reports a state other than
	// Done. MCODone is set while it is done with its desired config. Neither is set
	// where it has yet to begin an update, or does not run.
	MCOWorking, MCODone bool
}

// The labels of a node's roles. The control plane's has two names.
const (
	LabelRolePrefix   = "node-role.kubernetes.io/"
	LabelControlPlane = LabelRolePrefix + "control-plane"
	LabelMaster       = LabelRolePrefix + "master"
	LabelWorker       = LabelRolePrefix + "worker"
)

// IsControlPlane reports whether a node has that role, under either of its names.
func IsControlPlane(nodeLabels labels.Set) bool {
	return nodeLabels.Has(LabelControlPlane) || nodeLabels.Has(LabelMaster)
}

// Read returns the view of a Node. A nil Node reads as one that says nothing.
func Read(node *corev1.Node) View {
	if node == nil {
		return View{NodeState: api.ReadNodeState(nil)}
	}
	a := node.Annotations
	drainCordon := slices.ContainsFunc(node.Spec.Taints, IsCordonTaint)
	v := View{
		NodeState:    api.ReadNodeState(a),
		Name:         node.Name,
		Zone:         cmp.Or(node.Labels[corev1.LabelTopologyZone], node.Labels[corev1.LabelFailureDomainBetaZone]),
		Created:      node.CreationTimestamp.Time,
		ControlPlane: IsControlPlane(node.Labels),
		Boot:         node.Status.NodeInfo.BootID,
		Cordoned:     node.Spec.Unschedulable && !drainCordon,
		DrainCordon:  drainCordon,
		Marks:        parseMarks(a[api.AnnotationMarks]),
		Joining:      slices.ContainsFunc(node.Spec.Taints, IsStartupTaint),
		MCOWorking:   cmp.Or(a[mco.AnnotationState], mco.StateDone) != mco.StateDone,
		MCODone:      a[mco.AnnotationState] == mco.StateDone && a[mco.AnnotationCurrentConfig] == a[mco.AnnotationDesiredConfig],
	}
	for _, c := range node.Status.Conditions {
		if c.Type == corev1.NodeReady {
			v.ReadyChanged = c.LastTransitionTime.UTC()
		}
		if c.Status != corev1.ConditionTrue {
			continue
		}
		switch c.Type {
		case corev1.NodeReady:
			v.Ready = true
		case api.ConditionKubeletStartBlocked:
			v.Blocked = cmp.Or(api.ParseReason(c.Reason+": ").Code, "Unknown")
		case api.ConditionKubeletRestartAtRisk:
			v.AtRisk = cmp.Or(api.ParseReason(c.Reason+": ").Code, "Unknown")
		case corev1.NodeMemoryPressure, corev1.NodeDiskPressure, corev1.NodePIDPressure:
			if !slices.Contains(v.Pressure, string(c.Type)) {
				v.Pressure = append(v.Pressure, string(c.Type))
			}
			if c.LastTransitionTime.After(v.PressureChanged) {
				v.PressureChanged = c.LastTransitionTime.UTC()
			}
		}
	}
	if v.Ready && v.Blocked != "" {
		v.Ready, v.ReadyChanged = false, Condition(node, api.ConditionKubeletStartBlocked).LastTransitionTime.UTC()
	}
	for _, taint := range node.Spec.Taints {
		if taint.Key == api.TaintDraining {
			v.Tainted = true
			if taint.TimeAdded != nil {
				v.TaintedAt = taint.TimeAdded.Time
			}
		}
	}
	return v
}

// IsStartupTaint reports whether a taint is one that the controller removes once the node
// is configured. An installer may give it any value and effect.
func IsStartupTaint(taint corev1.Taint) bool {
	return taint.Key == api.TaintUnconfigured || taint.Key == api.TaintAutoscalerStartup
}

// IsCordonTaint reports whether a taint is the one that marks a drain's cordon.
func IsCordonTaint(taint corev1.Taint) bool { return taint.Key == api.TaintCordoned }

// AwaitsDrain reports whether the agent has asked for a drain for its desired
// attempt, and has had no answer.
func (v *View) AwaitsDrain() bool {
	return v.DesiredDrain.WantsDrain() && v.DesiredDrain != v.LastAppliedDrain && v.DesiredDrain == v.Desired.Drain()
}

// Condition returns one of a Node's conditions, with its message and its times.
// It returns the zero condition if the Node is nil, or has none of that type.
func Condition(node *corev1.Node, conditionType corev1.NodeConditionType) corev1.NodeCondition {
	if node != nil {
		for _, c := range node.Status.Conditions {
			if c.Type == conditionType {
				return c
			}
		}
	}
	return corev1.NodeCondition{}
}
