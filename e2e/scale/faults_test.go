package scale

import (
	"fmt"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kubelet-agent/kubelet-agent/api"
	"github.com/kubelet-agent/kubelet-agent/e2e/labtest"
	"github.com/kubelet-agent/kubelet-agent/internal/pool/record"
)

// take waits for exactly that many nodes to be asked, and for no more.
func (c *cluster) take(count int) []ask {
	c.t.Helper()
	asks := make([]ask, count)
	for i := range asks {
		asks[i] = c.next()
	}
	select {
	case extra := <-c.asks:
		c.t.Fatalf("%s was asked for %s, besides %v", extra.node, extra.revision, asks)
	case <-time.After(time.Second):
	}
	return asks
}

func (c *cluster) finishAll(asks []ask) {
	for _, a := range asks {
		must(c.t, c.finish(a))
	}
}

func (c *cluster) setReady(node, status string) {
	patch := fmt.Appendf(nil, `{"status":{"conditions":[{"type":"Ready","status":%q}]}}`, status)
	_, err := c.client.CoreV1().Nodes().Patch(c.t.Context(), node, types.StrategicMergePatchType, patch, metav1.PatchOptions{}, "status")
	must(c.t, err)
}

func TestBudgetHoldsWhenTheLeaderFreezesAndComesBack(t *testing.T) {
	c := newCluster(t, 30)
	standby := startController(t)
	c.change()
	canary := c.take(1)
	c.finishAll(canary)
	first := c.take(3)

	// The old leader's caches end here, and it will believe that it still leads.
	c.controller.signal(syscall.SIGSTOP)
	c.finishAll(first)
	second := c.take(3)
	c.controller.signal(syscall.SIGCONT)
	c.take(0)

	// A controller that starts in mid-rollout finds the slots, and the proof.
	standby.signal(syscall.SIGTERM)
	c.finishAll(second[:1])
	third := c.take(1)

	c.finishAll(slices.Concat(second[1:], third))
	c.serve(30 - 8)
	c.waitUpdated(canary[0].revision)
	c.take(0)
}

func TestDeletedRecordIsPutBackWithItsSlots(t *testing.T) {
	c := newCluster(t, 20)
	c.change()
	c.finishAll(c.take(1))
	busy := c.take(2)
	c.lab.Kubectl("delete", "configmap", record.Name("worker"), "--namespace", api.Namespace, "--wait=false")
	labtest.Eventually(t, "the record", func() error { _, err := c.lab.Record("worker"); return err })
	c.take(0)
	c.finishAll(busy)
	c.take(2)
}

func TestNodesThatCannotBeUpdatedAreNamedAndTheRestGoOn(t *testing.T) {
	c := newCluster(t, 6)
	noAgent, contested := nodeName(0), nodeName(1)
	c.lab.Kubectl("annotate", "node", noAgent, api.AnnotationBootID+"-")
	for _, pool := range []string{"a", "b"} {
		c.lab.Apply(fmt.Sprintf(`{apiVersion: machineconfiguration.openshift.io/v1, kind: MachineConfigPool,
metadata: {name: %[1]s}, spec: {nodeSelector: {matchLabels: {%[1]s: ""}}}}`, pool))
		c.lab.Kubectl("wait", "machineconfigpool", pool, "--for=condition=Updated", "--timeout=2m")
	}
	c.lab.Kubectl("label", "node", contested, "a=", "b=")
	c.lab.Kubectl("wait", "machineconfigpool", "worker", "--for=jsonpath={.status.machineCount}=5", "--timeout=2m")

	c.change()
	c.finishAll(c.take(1))
	c.lab.Kubectl("delete", "node", c.take(1)[0].node)
	c.serve(2)
	c.lab.WaitPool("worker", "Updated=False", "3 of 4 nodes", noAgent+": NoAgent")
	c.take(0)
	if got := c.lab.Kubectl("get", "machineconfigpool", "b", "-o", "jsonpath={.status}"); !strings.Contains(got, contested+": InTwoPools") {
		t.Errorf("the custom pool does not name its contested node: %s", got)
	}
}

func TestRevertAndFixReachNodesThatAProvedRevisionMadeNotReady(t *testing.T) {
	c := newCluster(t, 4)
	makeNotReady := func() {
		c.change()
		c.serve(4)
		c.lab.WaitPool("worker", "Updated=True")
		for i := range 4 {
			c.setReady(nodeName(i), "False")
		}
		c.lab.WaitPool("worker", "Updated=True", nodeName(3)+": NotReady")
	}
	makeReady := func(asks []ask) {
		for _, a := range asks {
			c.setReady(a.node, "True")
		}
		c.finishAll(asks)
	}

	makeNotReady()
	c.lab.Kubectl("delete", "kubeletconfig", "density")
	makeReady(c.take(4))
	c.waitUpdated(api.EmptyRevisionName("worker"))

	makeNotReady()
	c.change()
	canary := c.take(1)
	makeReady(canary)
	makeReady(c.take(3))
	c.waitUpdated(canary[0].revision)
}

// placePod puts a pod on a node, where no kubelet will run or end it.
func (c *cluster) placePod(name, node string, owners ...metav1.OwnerReference) {
	c.lab.Apply(`{apiVersion: v1, kind: ServiceAccount, metadata: {name: default}}`)
	pod := labtest.Pod(name, node)
	pod.OwnerReferences = owners
	_, err := c.client.CoreV1().Pods(pod.Namespace).Create(c.t.Context(), pod, metav1.CreateOptions{})
	must(c.t, err)
	c.t.Cleanup(func() { c.lab.Kubectl("delete", "pod", name, "--force") })
}

// request plays the agent's half of the handshake, for the pool's present attempt.
func (c *cluster) request(node string, kind func(api.Attempt) api.DrainRequest) api.DrainRequest {
	rec, err := c.lab.Record("worker")
	must(c.t, err)
	request := kind(rec.Want())
	must(c.t, c.annotate(node, map[string]string{api.AnnotationDesiredDrain: string(request)}))
	return request
}

func (c *cluster) waitHandshake(node string, answer api.DrainRequest, tainted bool) {
	c.t.Helper()
	labtest.Eventually(c.t, fmt.Sprintf("the answer %q, and tainted to be %t", answer, tainted), func() error {
		n, err := c.client.CoreV1().Nodes().Get(c.t.Context(), node, metav1.GetOptions{})
		if err != nil {
			return err
		}
		got := api.ReadNodeState(n.Annotations).LastAppliedDrain
		if got != answer || strings.Contains(fmt.Sprint(n.Spec.Taints), api.TaintDraining) != tainted {
			return fmt.Errorf("the answer is %q, with the taints %v", got, n.Spec.Taints)
		}
		return nil
	})
}

func TestDrainWithoutASlotIsAnsweredAndEvictsNothing(t *testing.T) {
	c := newCluster(t, 2)
	node := nodeName(0)
	c.placePod("unaffected", node, metav1.OwnerReference{APIVersion: "apps/v1", Kind: "ReplicaSet", Name: "app", UID: "1"})
	c.waitHandshake(node, c.request(node, api.Attempt.Drain), true)
	c.waitHandshake(node, c.request(node, api.Attempt.Release), false)
	if deleted := c.lab.Kubectl("get", "pod", "unaffected", "-o", "jsonpath={.metadata.deletionTimestamp}"); deleted != "" {
		t.Error("the pod was evicted")
	}
}

func TestBlockedDrainIsNotAnsweredWhenItsNodeChangesPool(t *testing.T) {
	c := newCluster(t, 2)
	c.change()
	node := c.next().node
	c.placePod("unowned", node)
	c.request(node, api.Attempt.Drain)
	c.lab.WaitPool("worker", "Updating=True", "default/unowned")

	c.lab.Apply(`{apiVersion: machineconfiguration.openshift.io/v1, kind: MachineConfigPool,
metadata: {name: other}, spec: {paused: true, nodeSelector: {matchLabels: {other: ""}}}}`)
	c.lab.Kubectl("label", "node", node, "other=")
	labtest.Eventually(t, "an Event about the slot", func() error {
		if events := c.lab.Kubectl("get", "events"); !strings.Contains(events, "has lost its slot") {
			return fmt.Errorf("there are: %s", events)
		}
		return nil
	})
	c.waitHandshake(node, "", true)

	c.lab.Kubectl("patch", "machineconfigpool", "other", "--type=merge", "--patch", `{"spec":{"paused":false}}`)
	c.waitHandshake(node, "", false)
}
