package plan_test

import (
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubelet-agent/kubelet-agent/internal/mco"
	"github.com/kubelet-agent/kubelet-agent/internal/pool/plan"
)

func TestMachineConfigDaemonIsBusyUnlessDoneWithItsDesiredConfig(t *testing.T) {
	for _, c := range []struct {
		state, desired  string
		besideMCO, busy bool
	}{{"Done", "a", true, false}, {"Done", "b", true, true}, {"Working", "a", true, true}, {"", "a", true, true}, {"Working", "b", false, false}} {
		node := &corev1.Node{}
		node.Annotations = map[string]string{mco.AnnotationState: c.state, mco.AnnotationCurrentConfig: "a", mco.AnnotationDesiredConfig: c.desired}
		if got := plan.Observe(node, c.besideMCO).MCOBusy; got != c.busy {
			t.Errorf("%+v: busy is %t", c, got)
		}
	}
}

func TestOnlyPodsThatAreMeantToRunAreObserved(t *testing.T) {
	bound := time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)
	pod := func(name string, phase corev1.PodPhase, reason string) corev1.Pod {
		return corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{Namespace: "a", Name: name, UID: "12345678-9"},
			Status: corev1.PodStatus{Phase: phase, Reason: reason, Conditions: []corev1.PodCondition{
				{Type: corev1.PodReady, Status: corev1.ConditionTrue},
				{Type: corev1.PodScheduled, LastTransitionTime: metav1.NewTime(bound)},
			}},
		}
	}
	leaving := pod("leaving", corev1.PodRunning, "")
	leaving.DeletionTimestamp = &metav1.Time{}
	got := plan.ObservePods([]corev1.Pod{
		pod("running", corev1.PodRunning, ""), pod("rejected", corev1.PodFailed, "OutOfcpu"), leaving,
		pod("done", corev1.PodSucceeded, ""), pod("exit-1", corev1.PodFailed, ""), pod("late", corev1.PodFailed, "DeadlineExceeded"),
	})
	want := []plan.Pod{
		{Name: "a/running", ID: "12345678", Arrived: bound, Ready: true},
		{Name: "a/rejected", ID: "12345678", Arrived: bound, Killed: "OutOfcpu"},
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}
