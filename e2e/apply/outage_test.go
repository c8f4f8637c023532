package apply_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubelet-agent/kubelet-agent/api"
	"github.com/kubelet-agent/kubelet-agent/e2e/labtest"
	"github.com/kubelet-agent/kubelet-agent/internal/dev/lab"
)

// shortGate is the least --gate-timeout that a healthy kubelet meets on a busy machine.
const shortGate = 15 * time.Second

// offlineWorker returns a node whose kubelet serves configz without the API server.
func offlineWorker(t *testing.T, flags ...string) *node {
	t.Helper()
	t.Parallel()
	n := bareNode(t, lab.NodeSpec{Layout: lab.RHCOS422, AlwaysAllow: true})
	n.install(flags...)
	return n
}

func TestKubeletThatFreezesWhileTheGateWaitsForTheAPIIsRestarted(t *testing.T) {
	n := offlineWorker(t, "--unresponsive-after=8s")
	n.applyDuringOutage("kubeletConfig: {maxPods: 120}")
	expect(t, "maxPods", n.Configz().MaxPods, 120)
	n.staysUp(4 * time.Second) // It has settled, so only the API server is missing.

	frozen := n.invocation()
	n.Sh("systemctl kill -s STOP kubelet")
	n.statusSays(string(api.CodeUnresponsive))
	n.until("[ $(systemctl show -P InvocationID kubelet) != " + frozen + " ]")

	n.Sh(unblockAPI)
	n.succeeds()
	expect(t, "maxPods", n.Configz().MaxPods, 120)
	n.WaitEvent(api.CodeUnresponsive)
	n.neverBlamed()
}

// A worker can lose the API server to a revision, for instance if its way there is a static pod.
func TestRevisionThatCutsAWorkerOffIsRolledBackAfterASecondTry(t *testing.T) {
	n := offlineWorker(t, "--gate-timeout="+shortGate.String())
	n.beforeEachStart(`if [ "$maxPods" = 120 ]; then ` + blockAPI + "; else " + unblockAPI + "; fi")

	n.ask("kubeletConfig: {maxPods: 120}")
	n.fails(api.CodeRolledBack, "API server")
	expect(t, "the configs that kubelet was started on", n.started(), "120 base 120 base")
	expect(t, "maxPods", n.Configz().MaxPods, 250)
	n.lab.RunPod(n.pod("new"))
}

func TestRevisionIsNotBlamedForAnOutageThatOutlastsTheGate(t *testing.T) {
	n := offlineWorker(t, "--gate-timeout="+shortGate.String())
	n.beforeEachStart("")
	n.applyDuringOutage("kubeletConfig: {maxPods: 120}")
	n.until("grep -q base /run/started")
	labtest.Consistently(t, shortGate+5*time.Second, "no verdict during the outage", func() error {
		if status, _ := n.Try("kubelet-agent status"); !strings.Contains(status, string(api.StateWorking)) {
			return errors.New(status)
		}
		return nil
	})

	n.install() // Kubelet's own retries may outlast so short a gate.
	n.Sh(unblockAPI)
	n.succeeds()
	expect(t, "maxPods", n.Configz().MaxPods, 120)
	n.neverBlamed()
}

// Kubelet registers its Node only when it starts, so any restart would undo the deletion.
func TestNodeThatIsDeletedDuringTheGateIsNotRegisteredAgain(t *testing.T) {
	n := start(t, lab.RHCOS412, "--settle=10s", "--gate-timeout="+shortGate.String())
	n.ask("kubeletConfig: {maxPods: 120}")
	labtest.Eventually(t, "the new kubelet's status", func() error {
		if pods := n.Object().Status.Capacity.Pods().Value(); pods != 120 {
			return fmt.Errorf("the capacity is %d pods", pods)
		}
		return nil
	})
	invocation, nodes := n.invocation(), n.lab.Client.CoreV1().Nodes()
	expect(t, "the state before the deletion", n.State().State, api.StateWorking)
	if err := nodes.Delete(t.Context(), n.Name, metav1.DeleteOptions{}); err != nil {
		t.Fatal(err)
	}

	labtest.Consistently(t, shortGate+5*time.Second, "the Node's absence", func() error {
		if _, err := nodes.Get(t.Context(), n.Name, metav1.GetOptions{}); !apierrors.IsNotFound(err) {
			return errors.Join(errors.New("it may be back"), err)
		}
		return nil
	})
	expect(t, "kubelet's invocation", n.invocation(), invocation)
}
