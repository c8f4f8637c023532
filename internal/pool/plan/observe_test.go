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

func TestJobWhoseContainerHasEndedIsNotObservedThoughItsPhaseLags(t *testing.T) {
	pod := corev1.Pod{Status: corev1.PodStatus{Phase: corev1.PodRunning, ContainerStatuses: []corev1.ContainerStatus{
		{State: corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{}}},
	}}}
	for policy, want := range map[corev1.RestartPolicy]int{corev1.RestartPolicyNever: 0, corev1.RestartPolicyAlways: 1} {
		if pod.Spec.RestartPolicy = policy; len(plan.ObservePods([]corev1.Pod{pod})) != want {
			t.Errorf("with the restart policy %s, not %d pods are observed", policy, want)
		}
	}
}

func TestJobThatHasRunOutOfMemoryCountsAsKilled(t *testing.T) {
	pod := corev1.Pod{Status: corev1.PodStatus{Phase: corev1.PodFailed, ContainerStatuses: []corev1.ContainerStatus{
		{State: corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{Reason: "OOMKilled"}}},
	}}}
	pod.Spec.RestartPolicy = corev1.RestartPolicyNever
	if got := plan.ObservePods([]corev1.Pod{pod}); len(got) != 1 || got[0].Killed != "OOMKilled" {
		t.Errorf("it is observed as %+v", got)
	}
}

func TestReplacementIsTheSameOwnersPodForTheSameNode(t *testing.T) {
	pod := func(name, kind, template, node string) corev1.Pod {
		term := corev1.NodeSelectorTerm{MatchFields: []corev1.NodeSelectorRequirement{{Values: []string{node}}}}
		return corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{
				Name: name, Labels: map[string]string{"controller-revision-hash": template},
				OwnerReferences: []metav1.OwnerReference{{Kind: kind, UID: "owner", Controller: new(true)}},
			},
			Spec: corev1.PodSpec{Affinity: &corev1.Affinity{NodeAffinity: &corev1.NodeAffinity{
				RequiredDuringSchedulingIgnoredDuringExecution: &corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{term}},
			}}},
		}
	}
	gone := plan.ObservePods([]corev1.Pod{pod("gone", "DaemonSet", "1", "n0")})[0]
	got := plan.Replacements([]corev1.Pod{
		pod("elsewhere", "DaemonSet", "1", "n1"), pod("newer", "DaemonSet", "2", "n0"), pod("other", "ReplicaSet", "1", "n0"), pod("heir", "DaemonSet", "1", "n0"),
	}, "n0", []string{gone.Owner})
	if len(got) != 1 || got[0].Name != "/heir" {
		t.Errorf("the replacements are %+v", got)
	}
}

func TestPodThatIsAlwaysRestartedHasBeenKilledIfItHasEnded(t *testing.T) {
	pod := corev1.Pod{Spec: corev1.PodSpec{RestartPolicy: corev1.RestartPolicyAlways}, Status: corev1.PodStatus{Phase: corev1.PodSucceeded}}
	if got := plan.ObservePods([]corev1.Pod{pod}); len(got) != 1 || got[0].Killed == "" {
		t.Errorf("got %+v", got)
	}
}
