package rollout

import (
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	mcfgv1 "github.com/openshift/api/machineconfiguration/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubelet-agent/kubelet-agent/api"
	"github.com/kubelet-agent/kubelet-agent/internal/controller/cached"
	"github.com/kubelet-agent/kubelet-agent/internal/kubeletconfig"
	"github.com/kubelet-agent/kubelet-agent/internal/pool/plan"
	"github.com/kubelet-agent/kubelet-agent/internal/pool/record"
)

const (
	target       = "rendered-worker-1"
	createRecord = "POST configmaps/rollout-worker"
	updateRecord = "PUT configmaps/rollout-worker"
)

var needsKubelet = kubeletconfig.Risk{Fails: []api.Check{api.CheckNewPod, api.CheckLogs, api.CheckHeartbeat}}

var errDown = apierrors.NewServiceUnavailable("etcd is away")

// leader is a controller that rolls the target out to the pool worker.
type leader struct {
	*Roller
	s     *server
	cache client.Client
	// rendered accepts the checks that need a kubelet, unless a test says otherwise.
	rendered Rendered
}

func (s *server) newLeader() *leader { return s.newLeaderWith(s.store) }

func (s *server) newLeaderWith(cache client.Client) *leader {
	return &leader{
		s: s, cache: cache, rendered: Rendered{Target: target, Accepted: []kubeletconfig.Risk{needsKubelet}},
		Roller: New(Options{Cached: cached.Cluster{Client: cache}, Core: s.core, Leases: s.leases, Events: s.events, Resync: func(string) {}}),
	}
}

// trySync syncs the pool as the leader's cache has it.
func (l *leader) trySync() (time.Duration, error) {
	return l.Sync(l.s.t.Context(), Pool{Object: l.s.pool(l.cache), Rendered: l.rendered, Nodes: l.s.nodes(l.cache)})
}

func (l *leader) sync() time.Duration {
	l.s.t.Helper()
	after, err := l.trySync()
	l.s.must(err)
	return after
}

// syncFor syncs whenever the leader asks to, for that long.
func (l *leader) syncFor(period time.Duration) {
	l.s.t.Helper()
	end := time.Now().Add(period)
	for after := l.sync(); after > 0 && !time.Now().Add(after).After(end); after = l.sync() {
		time.Sleep(after)
	}
	time.Sleep(time.Until(end))
}

// finish plays an agent that has applied its desired revision.
func (s *server) finish(node string) {
	s.annotate(node, api.AnnotationCurrentConfig, s.view(node).Desired.Revision)
}

// expectAsked checks which nodes have been asked for the target.
func (s *server) expectAsked(want ...string) {
	s.t.Helper()
	var got []string
	for _, node := range s.nodes(s.store) {
		if s.view(node.Name).Desired.Revision == target {
			got = append(got, node.Name)
		}
	}
	if !slices.Equal(got, want) {
		s.t.Fatalf("%q have been asked for the target, want %q", got, want)
	}
}

func (s *server) expectCondition(want mcfgv1.MachineConfigPoolConditionType, phrase string) {
	s.t.Helper()
	conditions := s.pool(s.store).Status.Conditions
	if !slices.ContainsFunc(conditions, func(c condition) bool {
		return c.Type == want && c.Status == corev1.ConditionTrue && strings.Contains(c.Message, phrase)
	}) {
		s.t.Fatalf("the pool is not %s with %q: %+v", want, phrase, conditions)
	}
}

func TestSyncRollsOutThroughACanaryAndThenWritesNothing(t *testing.T) {
	withServer(t, 3, func(s *server) {
		l := s.newLeader()
		l.sync()
		s.expectWrites(createRecord, "PATCH nodes/n0")
		s.expectCondition(mcfgv1.MachineConfigPoolUpdating, "canary n0")

		s.finish("n0")
		l.syncFor(29 * time.Second)
		s.expectAsked("n0")
		l.syncFor(time.Minute)
		s.expectAsked("n0", "n1")
		s.finish("n1")
		l.syncFor(time.Minute)
		s.expectCondition(mcfgv1.MachineConfigPoolUpdating, "2 of 3 nodes")
		s.finish("n2")
		l.syncFor(time.Minute)
		s.expectCondition(mcfgv1.MachineConfigPoolUpdated, target)
		s.expectEvents("CanaryStarted", "RevisionProved")

		s.writes = nil
		version := s.pool(s.store).ResourceVersion
		for _, l := range []*leader{l, s.newLeader()} {
			if after := l.sync(); after != 0 || s.pool(s.store).ResourceVersion != version {
				t.Errorf("an idle pool wants a sync after %v, or has been written", after)
			}
		}
		s.expectWrites()
	})
}

func TestSyncHaltsThePoolWhenTheCanaryFails(t *testing.T) {
	withServer(t, 2, func(s *server) {
		l := s.newLeader()
		l.sync()
		s.annotate("n0", api.AnnotationFailedConfig, s.view("n0").Desired.String())
		s.annotate("n0", api.AnnotationReason, failure.Reason.String())
		l.syncFor(time.Hour)
		s.expectAsked("n0")
		s.expectCondition(mcfgv1.MachineConfigPoolDegraded, failure.Message)
		s.expectEvents("CanaryStarted", "RolloutHalted")
	})
}

func TestNoNodeIsPatchedUnlessItsSlotAndItsPodsAreOnRecord(t *testing.T) {
	for _, request := range []string{"GET configmaps/rollout-worker", "GET pods", createRecord} {
		withServer(t, 2, func(s *server) {
			l := s.newLeader()
			s.fail(request, errDown)
			if _, err := l.trySync(); err == nil {
				t.Errorf("the failure of %s is not reported", request)
			}
			s.expectWrites()
			s.before = nil
			l.sync()
			s.expectWrites(createRecord, "PATCH nodes/n0")
		})
	}
}

func TestNextLeaderPatchesTheNodeWhoseSlotWasStored(t *testing.T) {
	withServer(t, 2, func(s *server) {
		s.fail("PATCH nodes/n0", errDown)
		if _, err := s.newLeader().trySync(); err == nil {
			t.Error("the failed patch is not reported")
		}
		s.expectWrites(createRecord)
		s.before = nil
		s.newLeader().sync()
		s.expectWrites(updateRecord, "PATCH nodes/n0")
	})
}

func TestLeaderWithAStaleRecordPatchesNothing(t *testing.T) {
	withServer(t, 2, func(s *server) {
		s.fail("PATCH nodes/n0", errDown)
		_, _ = s.newLeader().trySync()
		s.before = nil
		stale := s.newLeaderWith(s.frozenCache())

		// Another leader takes the slot back, which the stale one's plan still has.
		cm, rec := s.storedRecord(), s.record()
		rec.Slots, rec.Canary = nil, nil
		s.must(errors.Join(rec.Write(cm), s.store.Update(t.Context(), cm)))
		s.writes = nil
		if after := stale.sync(); after == 0 {
			t.Error("the leader does not ask to try again")
		}
		s.expectWrites()
	})
}

func TestCacheThatLacksTheLeadersOwnWritesRepeatsNone(t *testing.T) {
	withServer(t, 2, func(s *server) {
		l := s.newLeaderWith(s.frozenCache())
		l.sync()
		s.expectWrites(createRecord, "PATCH nodes/n0")
		s.before = func(request string) error {
			if !strings.HasPrefix(request, "GET") {
				t.Errorf("the leader sends %s", request)
			}
			return nil
		}
		l.syncFor(time.Minute)
	})
}

func TestCacheWithAnOlderRecordDoesNotUndoTheSoak(t *testing.T) {
	withServer(t, 2, func(s *server) {
		s.newLeader().sync()
		s.finish("n0")
		l := s.newLeaderWith(s.frozenCache())
		l.syncFor(time.Minute)
		s.expectAsked("n0", "n1")
	})
}

func TestNodeThatWasHeldBehindTheCachesBackIsNotAsked(t *testing.T) {
	withServer(t, 2, func(s *server) {
		l := s.newLeaderWith(s.frozenCache())
		s.annotate("n0", api.AnnotationHold, "")
		l.syncFor(time.Second)
		s.expectAsked("n1")
	})
}

func TestSlotIsFreedWhenItsNodeIsDeletedButNotWhenTheCacheLacksIt(t *testing.T) {
	withServer(t, 2, func(s *server) {
		s.newLeader().sync()
		s.writes = nil
		l := s.newLeaderWith(s.frozenCache())
		s.must(l.cache.Delete(t.Context(), s.node("n0")))
		if after := l.sync(); after == 0 {
			t.Error("the leader does not ask to try again")
		}
		s.expectWrites()

		s.must(s.store.Delete(t.Context(), s.node("n0")))
		l.sync()
		s.expectWrites(updateRecord, "PATCH nodes/n1")
	})
}

func TestCanaryIsNotProvedWhileItsPodsAreUnknownOrUnready(t *testing.T) {
	withServer(t, 2, func(s *server) {
		s.addPod("app", "n0", "ReplicaSet")
		l := s.newLeader()
		l.sync()
		s.finish("n0")
		s.fail("GET pods", errDown)
		l.syncFor(2 * time.Minute)
		s.expectAsked("n0")

		s.before = nil
		s.must(s.store.Status().Patch(t.Context(), podNamed("app"), client.RawPatch(types.MergePatchType, []byte(`{"status":{"conditions":null}}`))))
		l.syncFor(2 * plan.PodPoll)
		s.expectAsked()
		s.expectCondition(mcfgv1.MachineConfigPoolDegraded, "default/app")
	})
}

func TestRecordThatIsDeletedOrDamagedIsPutBackWithItsSlots(t *testing.T) {
	withServer(t, 2, func(s *server) {
		l := s.newLeader()
		l.sync()
		want := s.record()
		damaged := s.storedRecord()
		for key := range damaged.Data {
			damaged.Data[key] = "{"
		}
		for _, lose := range []func() error{
			func() error { return s.store.Update(t.Context(), damaged) },
			func() error { return s.store.Delete(t.Context(), recordConfigMap()) },
		} {
			time.Sleep(time.Minute) // a slot that was claimed afresh would have another time
			s.must(lose())
			l.sync()
			if got := s.record(); !got.SameProgress(want) {
				t.Errorf("the record is %+v, want %+v", got, want)
			}
		}
	})
}

func TestRecordOfANewerReleaseIsLeftAlone(t *testing.T) {
	withServer(t, 2, func(s *server) {
		cm := recordConfigMap()
		s.must((&record.Record{}).Write(cm))
		for key, text := range cm.Data {
			cm.Data[key] = strings.Replace(text, `"version":1`, `"version":2`, 1)
		}
		s.must(s.store.Create(t.Context(), cm))
		if _, err := s.newLeader().trySync(); !errors.Is(err, record.ErrNewer) {
			t.Errorf("got %v", err)
		}
		s.expectWrites()
	})
}

func TestForgottenPoolLeavesNoRecordAndNoMetrics(t *testing.T) {
	withServer(t, 1, func(s *server) {
		l := s.newLeader()
		l.sync()
		s.writes = nil
		s.must(errors.Join(l.Forget(t.Context(), "worker"), l.Forget(t.Context(), "worker")))
		s.expectWrites("DELETE configmaps/rollout-worker", "DELETE configmaps/history-worker")
		if len(l.pools) > 0 {
			t.Errorf("the metrics still show %v", l.pools)
		}
	})
}
