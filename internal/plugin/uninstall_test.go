package plugin

import (
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kubelet-agent/kubelet-agent/api"
	"github.com/kubelet-agent/kubelet-agent/internal/pool/record"
)

func TestUninstallBelievesOnlyARecordOfTheEmptyRevision(t *testing.T) {
	empty := api.EmptyRevisionName("worker")
	for _, tc := range []struct {
		target          string
		phase           record.Phase
		moving, stopped int
	}{
		{"rendered-worker-0123", record.PhaseUpdated, 1, 0},
		{"rendered-worker-0123", record.PhaseHalted, 1, 0},
		{empty, record.PhaseRolling, 1, 0},
		{empty, record.PhaseWaiting, 1, 0},
		{empty, record.PhasePaused, 0, 1},
		{empty, record.PhaseHalted, 0, 1},
		{empty, record.PhaseUpdated, 0, 0},
	} {
		cm := corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: record.Name("worker")}}
		if err := (&record.Record{Target: tc.target, Status: record.Status{Phase: tc.phase}}).Write(&cm); err != nil {
			t.Fatal(err)
		}
		if got := readRollback([]corev1.ConfigMap{cm}); len(got.moving) != tc.moving || len(got.stopped) != tc.stopped {
			t.Errorf("%s, %s: got %+v", tc.target, tc.phase, got)
		}
	}
}

func TestUninstallWaitsForEveryNodesPod(t *testing.T) {
	pod := func(node, subcommand string, ready corev1.ConditionStatus) corev1.Pod {
		return corev1.Pod{
			Spec:   corev1.PodSpec{NodeName: node, Containers: []corev1.Container{{Command: []string{"kubelet-agent", subcommand}}}},
			Status: corev1.PodStatus{Conditions: []corev1.PodCondition{{Type: corev1.PodReady, Status: ready}}},
		}
	}
	set := &appsv1.DaemonSet{Status: appsv1.DaemonSetStatus{DesiredNumberScheduled: 2}}
	for name, tc := range map[string]struct {
		second  corev1.Pod
		skipped sets.Set[string]
		want    string
	}{
		"the old pod is still Ready":   {second: pod("b", "install", "True"), want: "the agent to go from b"},
		"the new pod has not finished": {second: pod("b", "uninstall", "False"), want: "the agent to go from b"},
		"the new pod has no node yet":  {second: pod("", "uninstall", "False"), want: "the DaemonSet to start its pods"},
		"the node is passed over":      {second: pod("b", "install", "False"), skipped: sets.New("b")},
		"both have finished":           {second: pod("b", "uninstall", "True")},
	} {
		if _, got := readUninstallPods(set, []corev1.Pod{pod("a", "uninstall", "True"), tc.second}, tc.skipped); got != tc.want {
			t.Errorf("%s: waits for %q, want %q", name, got, tc.want)
		}
	}
}
