package rollout

import (
	"context"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	mcfgv1 "github.com/openshift/api/machineconfiguration/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubelet-agent/kubelet-agent/api"
	"github.com/kubelet-agent/kubelet-agent/internal/kubeletconfig"
	"github.com/kubelet-agent/kubelet-agent/internal/pool/plan"
	"github.com/kubelet-agent/kubelet-agent/internal/pool/record"
)

// render stores a revision, and makes it what the configs render. No risk of it is accepted.
func (l *leader) render(fields string) string {
	revision := api.Revision{KubeletConfig: []byte(fields)}
	name, content, err := revision.Encode("worker")
	l.s.must(err)
	cm := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: api.Namespace, Name: name}, Data: map[string]string{api.RevisionKey: content}}
	if err := l.s.store.Create(l.s.t.Context(), cm); !apierrors.IsAlreadyExists(err) {
		l.s.must(err)
	}
	l.rendered.Target, l.rendered.Unseen = name, kubeletconfig.RisksOf(revision)
	return name
}

// rollOut plays the agent of n0 until the pool is at rest, and checks what the node then has.
func (l *leader) rollOut(want string) {
	l.s.t.Helper()
	l.sync()
	l.s.finish("n0")
	l.syncFor(time.Minute)
	if got := l.s.view("n0").Desired.Revision; got != want {
		l.s.t.Fatalf("the node is asked for %s, want %s: %s", got, want, l.s.record().Status.Message)
	}
}

func TestUnseenRiskStartsOnNoNodeUnlessThePoolHasItAlready(t *testing.T) {
	withServer(t, 1, func(s *server) {
		l := s.newLeader()
		l.render(`{"rotateCertificates": false}`)
		l.rollOut(emptyRevision)
		s.expectCondition(mcfgv1.MachineConfigPoolDegraded, api.AnnotationAcceptRisk+"=rotateCertificates")

		// So a release that knew no risks rolled it out.
		risky := l.render(`{"rotateCertificates": false}`)
		l.rendered.Unseen = nil
		l.rollOut(risky)

		l = s.newLeader()
		l.render(`{"rotateCertificates": false}`)
		l.rollOut(risky)
		s.expectCondition(mcfgv1.MachineConfigPoolUpdated, risky)
		next := l.render(`{"rotateCertificates": false, "maxPods": 9}`)
		l.rollOut(next)
		l.render(`{"rotateCertificates": false, "readOnlyPort": 10255}`)
		l.rollOut(next)
		s.expectCondition(mcfgv1.MachineConfigPoolDegraded, api.AnnotationAcceptRisk+"=readOnlyPort")
	})
}

func TestPinHoldsUntilTheConfigsRenderAThirdRevision(t *testing.T) {
	withServer(t, 1, func(s *server) {
		l := s.newLeader()
		bad := l.render(`{"maxPods": 1}`)
		l.rollOut(bad)
		s.storePin(record.Pin{Revision: emptyRevision, Undone: []string{bad}})

		for _, fields := range []string{`{"maxPods": 1}`, `{}`, `{"maxPods": 1}`, `{"readOnlyPort": 1}`} {
			l.render(fields)
			l.rollOut(emptyRevision)
			s.expectCondition(mcfgv1.MachineConfigPoolUpdated, "pinned")
		}
		l.rollOut(l.render(`{"maxPods": 100}`))
		l.rollOut(l.render(`{"maxPods": 1}`))
	})
}

func TestAcceptedRiskSkipsItsCheckOnlyForTheChangeThatBringsIt(t *testing.T) {
	withServer(t, 1, func(s *server) {
		l := s.newLeader()
		expect := func(want plan.Input) {
			t.Helper()
			l.rendered.Accepted, l.rendered.Unseen = l.rendered.Unseen, nil
			in, err := l.observe(t.Context(), l.state("worker"), Pool{Object: s.pool(s.store), Rendered: l.rendered})
			if err != nil || !slices.Equal(in.Accepted, want.Accepted) || !slices.Equal(in.Expected, want.Expected) {
				t.Fatalf("%v are accepted and %v expected (%v)", in.Accepted, in.Expected, err)
			}
			l.rendered.Accepted = []kubeletconfig.Risk{needsKubelet}
		}
		logs := []api.Check{api.CheckLogs}
		hardened := l.render(`{"enableDebuggingHandlers": false}`)
		expect(plan.Input{Accepted: logs})
		l.rollOut(hardened)
		l.render(`{"enableDebuggingHandlers": false, "maxPods": 9}`)
		expect(plan.Input{Expected: logs})

		// The config is deleted, and the deletion undone.
		l.rollOut(l.render(`{}`))
		s.storePin(record.Pin{Revision: hardened, Undone: []string{emptyRevision}})
		expect(plan.Input{Accepted: logs})
	})
}

func (s *server) storePin(pin record.Pin) {
	cm := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: api.Namespace}}
	s.must(pin.Write(cm, "worker"))
	s.must(s.store.Create(s.t.Context(), cm))
}

func TestProbeRunsBesideTheSyncsAndIsEndedWhenItIsNoLongerWanted(t *testing.T) {
	withServer(t, 2, func(s *server) {
		l := s.newLeader()
		l.rendered.Accepted = nil
		var probed []plan.Probe
		finish, ended := make(chan bool), make(chan bool, 3)
		l.options.Probe = func(ctx context.Context, _ []metav1.OwnerReference, probe plan.Probe) plan.ProbeResult {
			probed = append(probed, probe)
			select {
			case <-finish:
			case <-ctx.Done():
				ended <- true
			}
			return plan.ProbeResult{Probe: probe, Outcome: plan.Passed}
		}
		l.syncFor(time.Minute)
		s.expectAsked()
		s.annotate("n0", api.AnnotationHold, "")
		l.syncFor(time.Minute)
		if synctest.Wait(); len(ended) != 1 {
			t.Error("the probe of a node that has been held runs on")
		}

		finish <- true
		l.syncFor(time.Minute)
		s.finish("n1")
		l.syncFor(time.Minute)
		s.expectCondition(mcfgv1.MachineConfigPoolUpdating, "its probe has yet to pass")
		finish <- true
		l.syncFor(time.Minute)
		if synctest.Wait(); !s.record().IsProved(target) || !slices.EqualFunc(probed, []string{"n0", "n1", "n1"}, func(p plan.Probe, node string) bool { return p.Node == node }) {
			t.Errorf("the probes were %+v, and the record is %+v", probed, s.record())
		}
	})
}
