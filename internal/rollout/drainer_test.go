package rollout

import (
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubelet-agent/kubelet-agent/api"
	"github.com/kubelet-agent/kubelet-agent/internal/controller/cached"
)

const (
	patchN0  = "PATCH nodes/n0"
	evictApp = "POST pods/app/eviction"
)

// testDrain is the drain of n0, which holds a slot, runs the pod app, and has asked.
type testDrain struct {
	*server
	drainer *drainer
	attempt api.Attempt
	// woken lists the pools that the drainer has asked to sync.
	woken []string
}

func withDrain(t *testing.T, nodes int, test func(*testDrain)) {
	withServer(t, nodes, func(s *server) {
		s.newLeader().sync()
		s.expectWrites(createRecord, patchN0)
		s.expectEvents("CanaryStarted")
		d := &testDrain{server: s, attempt: s.view("n0").Desired}
		d.drainer = &drainer{cached: cached.Cluster{Client: s.store}, core: s.core, events: s.events, blockers: &blockers{
			wake: func(pool string) { d.woken = append(d.woken, pool) }, byNode: map[string]blocker{},
		}}
		s.addPod("app", "n0", "ReplicaSet")
		s.annotate("n0", api.AnnotationDesiredDrain, string(d.attempt.Drain()))
		test(d)
	})
}

func (d *testDrain) tryStep() (time.Duration, error) {
	return d.drainer.Drain(d.t.Context(), "n0")
}

// step checks one step's writes, and returns when the drainer wants the next.
func (d *testDrain) step(writes ...string) time.Duration {
	d.t.Helper()
	after, err := d.tryStep()
	d.must(err)
	d.expectWrites(writes...)
	return after
}

func (d *testDrain) expect(answer api.DrainRequest, tainted bool) {
	d.t.Helper()
	if n := d.view("n0"); n.LastAppliedDrain != answer || n.Tainted != tainted {
		d.t.Fatalf("the answer is %q and tainted is %t, want %q and %t", n.LastAppliedDrain, n.Tainted, answer, tainted)
	}
}

func (d *testDrain) blocker() string { return d.drainer.blockers.ofPool("worker")["n0"] }

func TestDrainTaintsEvictsAndAnswersOnlyWhenThePodsHaveGone(t *testing.T) {
	withDrain(t, 2, func(d *testDrain) {
		theirs := corev1.Taint{Key: "example.com/theirs", Effect: corev1.TaintEffectNoSchedule}
		d.editNode("n0", func(n *corev1.Node) { n.Spec.Taints, n.Spec.Unschedulable = []corev1.Taint{theirs}, true })
		d.addPod("daemon", "n0", "DaemonSet")
		d.addPod("elsewhere", "n1", "ReplicaSet")

		if d.step(patchN0, evictApp) == 0 || d.step() == 0 {
			t.Error("the drainer does not come back for the pod that is terminating")
		}
		d.expect("", true)
		d.endPod("app")
		d.step(patchN0)
		d.expect(d.attempt.Drain(), true)
		d.expectEvents("Drained")
		d.step()

		d.annotate("n0", api.AnnotationDesiredDrain, string(d.attempt.Release()))
		d.step(patchN0)
		d.expect(d.attempt.Release(), false)
		if spec := d.node("n0").Spec; !spec.Unschedulable || !slices.Equal(spec.Taints, []corev1.Taint{theirs}) {
			t.Errorf("the admin's cordon and taint have become %+v", spec)
		}
	})
}

func TestRefusedEvictionIsReportedOnceAndTriedAgain(t *testing.T) {
	withDrain(t, 2, func(d *testDrain) {
		refused := apierrors.NewTooManyRequests("Cannot evict pod", 0)
		refused.ErrStatus.Details.Causes = []metav1.StatusCause{{Type: policyv1.DisruptionBudgetCause, Message: "the budget db needs 1 healthy pod"}}
		d.fail(evictApp, refused)
		if d.step(patchN0) != blockedPoll || d.step() != blockedPoll {
			t.Error("the drainer does not try again")
		}
		d.expect("", true)
		d.expectEvents(string(api.CodeDrainBlocked))
		if got := d.blocker(); !strings.Contains(got, "default/app") || !strings.Contains(got, "the budget db") {
			t.Errorf("the pool is told %q", got)
		}

		d.before = nil
		d.step(evictApp)
		if d.blocker() != "" || !slices.Equal(d.woken, []string{"worker", "worker"}) {
			t.Errorf("the blocker is %q, after syncs of %q", d.blocker(), d.woken)
		}
	})
}

func TestDrainIsNotAnsweredOnAFailedOrStaleList(t *testing.T) {
	withDrain(t, 2, func(d *testDrain) {
		d.fail("GET pods", errDown)
		if _, err := d.tryStep(); err == nil {
			t.Error("the failed list is not reported")
		}
		d.expectWrites(patchN0)
		d.expect("", true)

		d.before, d.uncached = nil, []string{"app"}
		d.step(evictApp)
		d.expect("", true)
	})
}

func TestNothingIsEvictedBeforeTheTaintIsSet(t *testing.T) {
	withDrain(t, 2, func(d *testDrain) {
		d.before = func(request string) error {
			if request == patchN0 { // somebody else writes first
				d.editNode("n0", func(n *corev1.Node) { n.Spec.Taints = []corev1.Taint{{Key: "example.com/theirs"}} })
			}
			return nil
		}
		if d.step() == 0 {
			t.Error("the drainer does not try again")
		}
		d.before = nil
		d.step(patchN0, evictApp)
		if taints := d.node("n0").Spec.Taints; len(taints) != 2 {
			t.Errorf("the taints are %v", taints)
		}
	})
}

func TestRequestIsAnsweredWithoutEvictionsOnAnOnlyNodeOrOneWithoutASlot(t *testing.T) {
	for _, nodes := range []int{1, 2} {
		withDrain(t, nodes, func(d *testDrain) {
			if nodes > 1 {
				d.must(d.store.Delete(t.Context(), recordConfigMap()))
			}
			d.step(patchN0)
			d.expect(d.attempt.Drain(), true)
			d.expectEvents("DrainSkipped")
		})
	}
}

func TestSlotThatIsTooNewForTheCacheDoesNotSkipTheDrain(t *testing.T) {
	withDrain(t, 2, func(d *testDrain) {
		cache := d.frozenCache()
		d.must(cache.Delete(t.Context(), recordConfigMap()))
		d.drainer.cached = cached.Cluster{Client: cache}
		d.fail("GET configmaps", errDown)
		if _, err := d.tryStep(); err == nil {
			t.Error("the failed list is not reported")
		}
		d.before = nil
		d.step(patchN0, evictApp)
	})
}

func TestDrainThatLosesItsSlotWaitsAndEvictsNoMore(t *testing.T) {
	withDrain(t, 2, func(d *testDrain) {
		d.fail(evictApp, errDown)
		d.step(patchN0)
		d.before = nil
		d.must(d.store.Delete(t.Context(), recordConfigMap()))
		if d.step() == 0 {
			t.Error("the drainer does not look for a new slot")
		}
		d.expect("", true)
	})
}

func TestOvertakenDrainLosesItsTaintAndIsNotAnswered(t *testing.T) {
	withDrain(t, 2, func(d *testDrain) {
		d.fail(evictApp, errDown)
		d.step(patchN0)
		d.before = nil
		d.drainer.cached = cached.Cluster{Client: d.frozenCache()} // which still shows the old attempt as desired
		d.annotate("n0", api.AnnotationDesiredConfig, emptyRevision)
		d.step(patchN0)
		d.expect("", false)
		if d.blocker() != "" {
			t.Errorf("the pool is still told %q", d.blocker())
		}
	})
}

func TestDeletedNodeBlocksItsPoolNoLonger(t *testing.T) {
	withDrain(t, 2, func(d *testDrain) {
		d.fail(evictApp, errDown)
		d.step(patchN0)
		d.must(d.store.Delete(t.Context(), d.node("n0")))
		if after := d.step(); after != 0 || d.blocker() != "" {
			t.Errorf("the drainer comes back after %v, and the pool is told %q", after, d.blocker())
		}
	})
}
