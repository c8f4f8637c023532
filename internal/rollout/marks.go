package rollout

import (
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/kubelet-agent/kubelet-agent/api"
	"github.com/kubelet-agent/kubelet-agent/internal/nodeview"
	"github.com/kubelet-agent/kubelet-agent/internal/pool/record"
)

// This file keeps a drained node and a canary from autoscalers, and cordons for a drain.
// Each mark is set and removed in one patch with its entry in [api.AnnotationMarks], and the
// cordon with [api.TaintCordoned], so a crash cannot leave one that passes for an admin's.

// canaryPoll is how often a marked canary is looked up in the cached records.
const canaryPoll = 2 * time.Second

// needs are the reasons for a Node's marks.
type needs struct{ canary, drain, cordon bool }

// presentNeeds reads them from the Node. If an admin has uncordoned it, the next cordon is theirs.
func presentNeeds(node *corev1.Node) needs {
	n := nodeview.Read(node)
	return needs{canary: n.Marks.Canary, drain: n.Tainted, cordon: n.Tainted && n.DrainCordon && node.Spec.Unschedulable}
}

// markingPatch begins a patch of a Node with the marks that it needs, and reports whether they change.
func markingPatch(node *corev1.Node, need needs) (patch nodePatch, changes bool) {
	annotations := map[string]*string{}
	patch.Metadata = patchMetadata{ResourceVersion: node.ResourceVersion, Annotations: annotations}
	n := nodeview.Read(node)
	if cordon := need.cordon && !n.Cordoned; cordon != n.DrainCordon {
		changes, patch.Spec.Unschedulable = true, &cordon
		if patch.removeTaints(node, nodeview.IsCordonTaint); cordon {
			patch.addTaint(node, corev1.Taint{Key: api.TaintCordoned, Effect: corev1.TaintEffectPreferNoSchedule})
		}
	}
	had := n.Marks
	if had.Unknown {
		return patch, changes
	}

	// protect reports whether the annotation is the controller's afterwards.
	protect := func(key string, marked bool) bool {
		value, present := node.Annotations[key]
		switch {
		case present && (!marked || value != "true"):
			return false
		case need.canary || need.drain:
			annotations[key] = new("true")
			return true
		case present:
			annotations[key] = nil
		}
		return false
	}
	marks := nodeview.Marks{
		ScaleDownDisabled: protect(nodeview.AnnotationScaleDownDisabled, had.ScaleDownDisabled),
		DoNotDisrupt:      protect(nodeview.AnnotationDoNotDisrupt, had.DoNotDisrupt),
		Canary:            need.canary,
	}
	if marks != had {
		annotations[api.AnnotationMarks] = orRemoved(marks.String())
	}
	return patch, changes || marks != had
}

// Marked reports whether [Roller.Unmark] has a Node to look after.
func Marked(node *corev1.Node) bool {
	return node.Annotations[api.AnnotationMarks] != "" || slices.ContainsFunc(node.Spec.Taints, nodeview.IsCordonTaint)
}

// Unmark removes the marks that have outlived their reason: a canary's, also if it has left its
// pool, and those of a drain that an earlier release has ended. It returns the time after
// which it wants to be called again even if the Node does not change, or zero.
func (d *drainer) Unmark(ctx context.Context, node *corev1.Node) (after time.Duration, err error) {
	ctx, cancel := context.WithTimeout(ctx, syncTimeout)
	defer cancel()
	need := presentNeeds(node)
	if need.canary {
		// The Node's cache may be ahead of the record's, and no mark is set twice. So a miss
		// is checked with the API server, which costs one list at the end of each trial.
		pool, _, err := d.findRecord(ctx, func(r *record.Record) bool { return r.Canary != nil && r.Canary.Node == node.Name && r.Halt == nil })
		if err != nil {
			return 0, err
		}
		if need.canary = pool != ""; need.canary {
			after = canaryPoll
		}
	}
	patch, changes := markingPatch(node, need)
	if !changes {
		return after, nil
	}
	if _, err = patchNode(ctx, d.core.Nodes(), node.Name, patch); apierrors.IsConflict(err) {
		return afterConflict, nil
	} else if err != nil && !apierrors.IsNotFound(err) {
		return 0, fmt.Errorf("removing the marks of node %s: %w", node.Name, err)
	}
	return after, nil
}
