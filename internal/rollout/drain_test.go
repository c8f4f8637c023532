package rollout

import (
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubelet-agent/kubelet-agent/api"
	"github.com/kubelet-agent/kubelet-agent/internal/nodeview"
)

func TestHandshakeTakesOneStepForEachState(t *testing.T) {
	old, desired := api.Attempt{Revision: "a", Number: 1}, api.Attempt{Revision: "b", Number: 2}
	for name, c := range map[string]struct {
		request, answer api.DrainRequest
		tainted         bool
		want            drainStep
	}{
		"nothing asked":                     {"", "", false, stepNone},
		"asked":                             {desired.Drain(), old.Release(), false, stepDrain},
		"drained, and being changed":        {desired.Drain(), desired.Drain(), true, stepNone},
		"drained, and overtaken":            {old.Drain(), old.Drain(), true, stepNone},
		"overtaken while draining":          {old.Drain(), "", true, stepAbandon},
		"overtaken before it began":         {old.Drain(), "", false, stepNone},
		"released":                          {desired.Release(), desired.Drain(), true, stepRelease},
		"at rest":                           {desired.Release(), desired.Release(), false, stepNone},
		"the agent has been removed midway": {"", desired.Drain(), true, stepRelease},
	} {
		n := nodeview.View{NodeState: api.NodeState{Desired: desired, DesiredDrain: c.request, LastAppliedDrain: c.answer}, Tainted: c.tainted}
		if got := nextDrainStep(n); got != c.want {
			t.Errorf("%s: step %d, want %d", name, got, c.want)
		}
	}
}

func TestWhichPodsADrainEvictsAndWaitsFor(t *testing.T) {
	now := noon.Add(time.Hour)
	for name, c := range map[string]struct {
		edit        func(*corev1.Pod)
		evict, left int
		blocker     string
	}{
		"a Deployment's":       {func(*corev1.Pod) {}, 2, 2, ""},
		"a DaemonSet's":        {func(p *corev1.Pod) { p.OwnerReferences[0].Kind = "DaemonSet" }, 1, 1, ""},
		"static":               {func(p *corev1.Pod) { p.Annotations = map[string]string{corev1.MirrorPodAnnotationKey: ""} }, 1, 1, ""},
		"come after the taint": {func(p *corev1.Pod) { p.CreationTimestamp = later }, 1, 1, ""},
		"unowned":              {func(p *corev1.Pod) { p.OwnerReferences = nil }, 0, 2, "a/odd has no owner"},
		"a catalog source's":   {func(p *corev1.Pod) { p.OwnerReferences[0].Controller = nil }, 2, 2, ""},
		"marked as safe to evict": {func(p *corev1.Pod) {
			p.OwnerReferences, p.Annotations = nil, map[string]string{safeToEvict: "true"}
		}, 2, 2, ""},
		"a guard of OpenShift's": {func(p *corev1.Pod) {
			p.OwnerReferences, p.Namespace, p.Labels = nil, "openshift-etcd", map[string]string{"app": "guard"}
		}, 2, 2, ""},
		"unowned and ended": {func(p *corev1.Pod) { p.OwnerReferences, p.Status.Phase = nil, corev1.PodSucceeded }, 1, 1, ""},
		"leaving":           {func(p *corev1.Pod) { p.DeletionTimestamp = &later }, 1, 2, ""},
		"failing to leave":  {func(p *corev1.Pod) { p.DeletionTimestamp = &noon }, 1, 2, "a/odd is still terminating"},
	} {
		plain := corev1.Pod{ObjectMeta: metav1.ObjectMeta{
			Namespace: "a", Name: "plain", OwnerReferences: []metav1.OwnerReference{{Kind: "ReplicaSet", Controller: new(true)}},
		}}
		odd := plain.DeepCopy()
		odd.Name = "odd"
		c.edit(odd)
		evict, left := sortPods([]corev1.Pod{plain, *odd}, noon.Time, now)
		if len(evict) != c.evict || left.pods != c.left || !strings.Contains(left.blocker, c.blocker) || c.blocker == "" && left.blocker != "" {
			t.Errorf("beside a pod that is %s: %d evicted, and %+v left", name, len(evict), left)
		}
	}
}
