package nodeview_test

import (
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubelet-agent/kubelet-agent/api"
	"github.com/kubelet-agent/kubelet-agent/internal/mco"
	"github.com/kubelet-agent/kubelet-agent/internal/nodeview"
)

func TestNodeIsNotReadyOnceItsAgentSaysThatKubeletIsDown(t *testing.T) {
	for _, c := range []struct {
		status corev1.ConditionStatus
		reason string
		want   api.Code
	}{
		{corev1.ConditionFalse, "NotBlocked", ""},
		{corev1.ConditionTrue, "DependencyFailed", api.CodeDependencyFailed},
		{corev1.ConditionTrue, "\x1b[2J\xff", "Unknown"},
	} {
		node := &corev1.Node{Status: corev1.NodeStatus{Conditions: []corev1.NodeCondition{
			{Type: api.ConditionKubeletStartBlocked, Status: c.status, Reason: c.reason},
			{Type: corev1.NodeReady, Status: corev1.ConditionTrue},
		}}}
		if v := nodeview.Read(node); v.Ready != (c.want == "") || v.Blocked != c.want {
			t.Errorf("with the reason %q: Ready is %t, and the cause %q", c.reason, v.Ready, v.Blocked)
		}
		if got := nodeview.Condition(node, corev1.NodeReady); got != node.Status.Conditions[1] {
			t.Errorf("kubelet's own condition reads as %+v", got)
		}
	}
}

func TestNodeStopsBeingReadyAtTheFirstWordOfIt(t *testing.T) {
	long, lately := time.Unix(1000, 0), time.Unix(2000, 0)
	for ready, want := range map[corev1.ConditionStatus]time.Time{corev1.ConditionTrue: lately, corev1.ConditionUnknown: long} {
		node := &corev1.Node{Status: corev1.NodeStatus{Conditions: []corev1.NodeCondition{
			{Type: api.ConditionKubeletStartBlocked, Status: corev1.ConditionTrue, LastTransitionTime: metav1.NewTime(lately)},
			{Type: corev1.NodeReady, Status: ready, LastTransitionTime: metav1.NewTime(long)},
		}}}
		if got := nodeview.Read(node).ReadyChanged; !got.Equal(want) {
			t.Errorf("with Ready %s, it has been down since %v, want %v", ready, got, want)
		}
	}
}

func TestMachineConfigDaemonIsWorkingDoneOrNeither(t *testing.T) {
	for _, c := range []struct {
		state, desired string
		working, done  bool
	}{{"Done", "a", false, true}, {"Done", "b", false, false}, {"Working", "b", true, false}, {"Degraded", "a", true, false}, {"", "a", false, false}} {
		node := &corev1.Node{}
		node.Annotations = map[string]string{mco.AnnotationState: c.state, mco.AnnotationCurrentConfig: "a", mco.AnnotationDesiredConfig: c.desired}
		if v := nodeview.Read(node); v.MCOWorking != c.working || v.MCODone != c.done {
			t.Errorf("%+v: working is %t, and done %t", c, v.MCOWorking, v.MCODone)
		}
	}
}

func TestMissingNodeReadsLikeAnEmptyOne(t *testing.T) {
	if diff := cmp.Diff(nodeview.Read(&corev1.Node{}), nodeview.Read(nil)); diff != "" {
		t.Error(diff)
	}
	if got := nodeview.Condition(nil, corev1.NodeReady); got != (corev1.NodeCondition{}) {
		t.Errorf("its condition is %+v", got)
	}
}
