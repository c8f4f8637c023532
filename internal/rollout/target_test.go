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
		cm := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: api.Namespace}}
		s.must(record.Pin{Revision: emptyRevision, Undone: []string{bad}}.Write(cm, "worker"))
		s.must(s.store.Create(t.Context(), cm))

		for _, fields := range []string{`{"maxPods": 1}`, `{}`, `{"maxPods": 1}`, `{"readOnlyPort": 1}`} {
			l.render(fields)
			l.rollOut(emptyRevision)
			s.expectCondition(mcfgv1.MachineConfigPoolUpdated, "pinned")
		}
		l.rollOut(l.render(`{"maxPods": 100}`))
		l.rollOut(l.render(`{"maxPods": 1}`))
	})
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
