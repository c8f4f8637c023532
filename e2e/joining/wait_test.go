package joining

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubelet-agent/kubelet-agent/api"
	"github.com/kubelet-agent/kubelet-agent/e2e/labtest"
	"github.com/kubelet-agent/kubelet-agent/internal/dev/lab"
	"github.com/kubelet-agent/kubelet-agent/internal/nodeview"
)

func TestJoiningNodeStartsNoPodBeforeItRunsTheRevision(t *testing.T) {
	const pending = 20
	c := newCluster(t)
	out, err := c.TryKubectl("annotate", "--dry-run=server", "mcp", "worker", api.AnnotationNewNodes+"=yes")
	c.Must(labtest.Says(fmt.Sprint(out, err), `"yes" is not "wait"`))
	c.configure(pinned)
	c.annotate(api.AnnotationNewNodes, "wait")
	c.awaitWebhook(true)
	c.deploy("late", pending)

	node := c.AddNode(lab.NodeSpec{Name: "late"})
	pods := c.awaitPods(node.Name, pending, labtest.CheckPodReady)
	if config := node.Configz(); config.CPUManagerPolicy != "static" {
		t.Fatalf("the pods run, and kubelet's CPU policy is %s", config.CPUManagerPolicy)
	}
	kubeletStarted := time.Unix(node.Number(`date +%s --date="$(systemctl show --value --property=ExecMainStartTimestamp kubelet)"`), 0)
	for _, pod := range pods {
		log, err := c.Client.CoreV1().Pods(pod.Namespace).GetLogs(pod.Name, &corev1.PodLogOptions{}).DoRaw(t.Context())
		c.Must(err)
		if pod.Status.StartTime.Time.Before(kubeletStarted) || !strings.Contains(string(log), "Seccomp:\t2") {
			t.Errorf("pod %s started at %s with %q; kubelet has had the revision since %s", pod.Name, pod.Status.StartTime, log, kubeletStarted)
		}
		if pod.CreationTimestamp.After(node.Object().CreationTimestamp.Time) {
			t.Errorf("pod %s replaces one that was evicted", pod.Name)
		}
	}
	node.WaitEvent("Admitted", node.State().Current)
	if slices.ContainsFunc(node.Events(), func(e corev1.Event) bool { return e.Reason == "Drained" || e.Reason == "DrainSkipped" }) {
		t.Error("the node was drained")
	}

	// The lab has created this Node. Now kubelet does, with its own rights, and with pods on it.
	node.Sh("systemctl stop kubelet")
	c.Kubectl("delete", "node", node.Name)
	node.Sh("systemctl start kubelet")
	node.WaitReady()
	node.WaitEvent("Admitted")
	c.awaitAdmitted(node)
}

func TestNodeWithoutAnAgentIsLetInAtTheTimeoutAndIsStillNewWithAStaticPod(t *testing.T) {
	const noAgent = "example.com/no-agent"
	c := newCluster(t)
	c.configure(pinned)
	c.patchWorkload(agents, `{affinity: {nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: `+
		`{nodeSelectorTerms: [{matchExpressions: [{key: `+noAgent+`, operator: DoesNotExist}]}]}}}}`)
	c.patchWorkload(controller, `{containers: [{name: controller, args: [--new-node-timeout=5s]}]}`)
	t.Cleanup(func() { c.patchWorkload(controller, `{containers: [{name: controller, args: null}]}`) })
	// A paused pool changes only the nodes that are new.
	c.Kubectl("patch", "mcp", "worker", "--type=merge", "--patch", "spec: {paused: true}")
	t.Cleanup(func() { c.Kubectl("patch", "mcp", "worker", "--type=merge", "--patch", "spec: {paused: false}") })

	node := c.AddNode(lab.NodeSpec{Name: "bare", Labels: map[string]string{noAgent: ""}, Taints: installersTaints})
	node.WaitEvent("AdmittedUnconfigured", "within 5s", "no agent")
	c.awaitAdmitted(node)

	node.WriteFile(node.Configz().StaticPodPath+"/static.yaml", fmt.Sprintf(
		"apiVersion: v1\nkind: Pod\nmetadata: {name: static}\nspec: {containers: [{name: main, image: %q}]}", lab.BusyboxImage))
	labtest.Eventually(t, "the mirror pod", func() error {
		_, err := c.TryKubectl("get", "pod", "static-"+node.Name)
		return err
	})
	c.Kubectl("label", "node", node.Name, noAgent+"-")
	want := c.Node("worker-0").State().Current
	node.WaitState("the pool's revision", func(s api.NodeState) bool { return s.Desired.Revision == want })
}

var installersTaints = []corev1.Taint{
	{Key: api.TaintUnconfigured, Effect: corev1.TaintEffectNoSchedule},
	{Key: api.TaintAutoscalerStartup, Value: "true", Effect: corev1.TaintEffectNoSchedule},
}

// It destroys the package's nodes and uninstalls the product, so it comes last.
func TestClusterWhoseNodesAreAllReplacedComesBackAndUninstallLeavesNoTaint(t *testing.T) {
	c := newCluster(t)
	c.configure(pinned)
	c.annotate(api.AnnotationNewNodes, "wait")
	c.awaitWebhook(true)
	old, err := c.Raw.Nodes()
	c.Must(err)
	for _, node := range old {
		c.Must(node.Remove(t.Context()))
	}

	nodes := []*labtest.Node{
		c.AddNode(lab.NodeSpec{Name: "heir-0", Taints: installersTaints}),
		c.AddNode(lab.NodeSpec{Name: "heir-1", Taints: installersTaints[1:]}),
	}
	for _, node := range nodes {
		c.awaitAdmitted(node)
		if policy := node.Configz().CPUManagerPolicy; policy != "static" {
			t.Errorf("%s was let in with the CPU policy %s", node.Name, policy)
		}
	}

	c.Kubectl("--namespace", api.Namespace, "delete", "--cascade=foreground", controller)
	c.Kubectl("taint", "nodes", "--all", api.TaintUnconfigured+":NoSchedule", api.TaintAutoscalerStartup+":NoSchedule")
	labtest.Plugin(t, "uninstall --force").Expect(0)
	for _, node := range nodes {
		if object := node.Object(); nodeview.Read(object).Joining {
			t.Errorf("after the uninstall %s has the taints %v", node.Name, object.Spec.Taints)
		}
	}
}
