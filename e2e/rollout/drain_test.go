package rollout

import (
	"fmt"
	"slices"
	"strconv"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubelet-agent/kubelet-agent/api"
	"github.com/kubelet-agent/kubelet-agent/e2e/fleet"
	"github.com/kubelet-agent/kubelet-agent/e2e/labtest"
	"github.com/kubelet-agent/kubelet-agent/internal/dev/lab"
)

// deploy runs Ready pods, with an emptyDir, on the pool's nodes.
func (p *pool) deploy(replicas int) {
	p.workload("Deployment", p.name, fmt.Sprint("replicas: ", replicas), "")
	p.waitUntil(strconv.Itoa(replicas)+" Ready pods", func() bool { return len(p.readyPods()) == replicas })
}

// workload runs pods with the label app=name on the pool's nodes. spec and container add fields to those.
func (p *pool) workload(kind, name, spec, container string) {
	p.apply(fmt.Sprintf(`
apiVersion: apps/v1
kind: %[1]s
metadata: {name: %[2]s}
spec:
  %[3]s
  selector: {matchLabels: {app: %[2]s}}
  template:
    metadata: {labels: {app: %[2]s}}
    spec:
      nodeSelector: {%[4]s: %[5]s}
      terminationGracePeriodSeconds: 1
      automountServiceAccountToken: false
      volumes: [{name: scratch, emptyDir: {}}]
      containers: [{name: main, image: %[6]q, volumeMounts: [{name: scratch, mountPath: /scratch}], %[7]s}]`,
		kind, name, spec, poolLabel, p.name, lab.BusyboxImage, container))
}

func (p *pool) pods(namespace, selector string) []corev1.Pod {
	list, err := p.lab.Client.CoreV1().Pods(namespace).List(p.t.Context(), metav1.ListOptions{LabelSelector: selector})
	p.must(err)
	return list.Items
}

// readyPods names the Deployment's. It fails the test if kubelet has rejected one.
func (p *pool) readyPods() (names []string) {
	for _, pod := range p.pods(metav1.NamespaceDefault, "app="+p.name) {
		if pod.Status.Phase == corev1.PodFailed && pod.DeletionTimestamp == nil {
			p.t.Fatalf("pod %s has failed: %s", pod.Name, pod.Status.Message)
		}
		if pod.DeletionTimestamp == nil && labtest.CheckPodReady(&pod) == nil {
			names = append(names, pod.Name)
		}
	}
	return names
}

func (p *pool) expectReplaced(before []string) {
	p.t.Helper()
	if now := p.readyPods(); slices.ContainsFunc(before, func(name string) bool { return slices.Contains(now, name) }) {
		p.t.Fatalf("the pods were %v, and are %v: they were not drained", before, now)
	}
}

func TestDrainRespectsAndNamesWhatBlocksItAndKeepsAnAdminsCordon(t *testing.T) {
	t.Parallel()
	p := newPool(t, "pinned", 1)
	node := p.nodes[0]
	p.deploy(1)
	p.lab.RunPod(labtest.Pod("unowned", node.Name))
	p.apply(`{apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {name: keep-one},
spec: {minAvailable: 1, selector: {matchLabels: {app: pinned}}}}`)
	before, kubelet := p.readyPods(), node.Property("kubelet", "InvocationID")

	p.configure(`{cpuManagerPolicy: static}`)
	p.lab.WaitPool(p.name, "Updating=True", node.Name, "DrainBlocked", "default/unowned")
	p.lab.Kubectl("delete", "pod", "unowned")
	p.lab.WaitPool(p.name, "Updating=True", "DrainBlocked", "default/"+before[0], "keep-one")
	if !slices.Equal(before, p.readyPods()) || node.Property("kubelet", "InvocationID") != kubelet {
		t.Fatal("a pod was evicted, or kubelet restarted, while the drain was blocked")
	}
	if !tainted(node) || node.Object().Spec.Unschedulable {
		t.Fatalf("a drain taints and does not cordon, but the node has %+v", node.Object().Spec)
	}

	p.lab.Kubectl("cordon", node.Name)
	p.lab.Kubectl("delete", "poddisruptionbudget", "keep-one")
	p.waitUpdated()
	p.expectReplaced(before)
	if policy := node.Configz().CPUManagerPolicy; policy != "static" || !node.Object().Spec.Unschedulable {
		t.Fatalf("the policy is %s, and the node has %+v", policy, node.Object().Spec)
	}

	// The change back finds the node cordoned, and leaves it so.
	p.unconfigure()
	p.waitUpdated()
	if policy := node.Configz().CPUManagerPolicy; policy != "none" || !node.Object().Spec.Unschedulable {
		t.Fatalf("the policy is %s, and the node has %+v", policy, node.Object().Spec)
	}
}

func TestNodeIsDrainedOnlyWhenPodsWouldSufferAndIsUntaintedAfterARollback(t *testing.T) {
	t.Parallel()
	p := newPool(t, "crowded", 1)
	node := p.nodes[0]
	p.deploy(3)
	before := p.readyPods()

	p.configure(`{maxPods: 100}`)
	p.waitUpdated()
	if now := p.readyPods(); !slices.Equal(before, now) {
		t.Fatalf("the pods were %v, and after a harmless change are %v", before, now)
	}

	// The DaemonSet's pod takes one of the three places.
	p.configure(`{maxPods: 3}`)
	p.waitUpdated()
	p.expectReplaced(before)
	p.waitUntil("two pods to fit", func() bool { return len(p.readyPods()) == 2 })
	before = p.readyPods()

	p.configure(`{maxPods: 3, cpuManagerPolicy: static, featureGates: {NoSuchGate: true}}`)
	p.lab.WaitPool(p.name, "Degraded=True", node.Name, string(api.CodeRolledBack))
	p.expectReplaced(before)
	p.waitUntil("pods to return", func() bool { return !tainted(node) && len(p.readyPods()) == 2 })
	if policy := node.Configz().CPUManagerPolicy; policy != "none" {
		t.Errorf("after the rollback the policy is %s", policy)
	}
}

func TestNodeIsDrainedForWhatAnyRestartWouldDoToItsPods(t *testing.T) {
	t.Parallel()
	p := newPool(t, "restarted", 1)
	node := p.nodes[0]
	p.lab.Kubectl("label", "node", node.Name, "disk=ssd")
	p.deploy(1)
	p.lab.Kubectl("patch", "deployment", p.name, "--patch", `{"spec": {"template": {"spec": {"nodeSelector": {"disk": "ssd"}}}}}`)
	p.lab.Kubectl("rollout", "status", "deployment", p.name)
	p.lab.Kubectl("label", "node", node.Name, "disk-")
	p.configure(`{maxPods: 100}`)
	p.waitUpdated()
	for _, pod := range p.pods(metav1.NamespaceDefault, "app="+p.name) {
		if pod.Spec.NodeName != "" && pod.DeletionTimestamp == nil {
			t.Fatalf("pod %s was not drained: it is %s %s", pod.Name, pod.Status.Phase, pod.Status.Message)
		}
	}

	// The node's unit deletes the CPU manager's checkpoint at each start.
	p.configure(`{cpuManagerPolicy: static}`)
	p.waitUpdated()
	p.lab.Kubectl("delete", "deployment", p.name)
	p.workload("Deployment", p.name, "", "resources: {limits: {cpu: 1, memory: 64Mi}}")
	p.waitUntil("the pinned pod", func() bool { return len(p.readyPods()) == 1 })
	before := p.readyPods()
	p.configure(`{cpuManagerPolicy: static, maxPods: 90}`)
	p.waitUpdated()
	p.expectReplaced(before)
}

func TestRevisionIsRefusedIfTheDaemonSetsWouldNotFit(t *testing.T) {
	t.Parallel()
	p := newPool(t, "daemons", 1)
	for _, name := range []string{"daemons-a", "daemons-b"} {
		p.workload("DaemonSet", name, "", "")
		p.lab.Kubectl("rollout", "status", "daemonset", name)
	}
	kubelet := p.nodes[0].Property("kubelet", "InvocationID")
	p.configure(`{maxPods: 2}`)
	p.lab.WaitPool(p.name, "Degraded=True", string(api.CodePreflightFailed), "must stay", "3 pods run")
	if p.nodes[0].Property("kubelet", "InvocationID") != kubelet {
		t.Error("kubelet was restarted")
	}
}

// The other tests wait for this one, so that its handover is not in their way.
func TestControllerEvictsItselfAndStillFinishes(t *testing.T) {
	refuge := newPool(t, "refuge", 1)
	p := &pool{t: t, lab: refuge.lab, name: "master", nodes: []*labtest.Node{refuge.lab.Node("master-0")}}
	p.lab.Kubectl("label", "machineconfigpool", p.name, "--overwrite", poolLabel+"="+p.name)
	p.annotate(api.AnnotationSoak, "0s")
	p.annotate(api.AnnotationDisruption, string(api.DisruptionDrain))
	fleet.Wrap(t).Settle() // or the config could overtake the annotation
	const controller = "app.kubernetes.io/name=kubelet-agent-controller"

	p.configure(`{maxPods: 200}`)
	p.waitUpdated()
	p.expectMaxPods(200)
	// The evicted pod has ended, but its object goes only when the new kubelet gets round to it.
	pods := slices.DeleteFunc(p.pods(api.Namespace, controller), func(pod corev1.Pod) bool { return pod.DeletionTimestamp != nil })
	if len(pods) != 1 || pods[0].Spec.NodeName != refuge.nodes[0].Name {
		t.Fatalf("the controller has not moved to the other node: %+v", pods)
	}

	// It must be home, and the master at rest, before the other node is destroyed.
	p.annotate(api.AnnotationDisruption, string(api.DisruptionAuto))
	p.unconfigure()
	p.waitUpdated()
	p.expectMaxPods(baseMaxPods)
	p.lab.Kubectl("cordon", refuge.nodes[0].Name)
	p.lab.Kubectl("delete", "pod", "--namespace", api.Namespace, "--selector", controller)
}
