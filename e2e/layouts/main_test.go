// Package layouts_test runs the agent on imitations of other systems than RHCOS and kubeadm's, and
// on nodes that it must refuse. The DaemonSet's pod installs it, and the tests play the controller.
package layouts_test

import (
	"fmt"
	"os"
	"sync"
	"testing"

	"github.com/google/go-cmp/cmp"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/kubelet-agent/kubelet-agent/api"
	"github.com/kubelet-agent/kubelet-agent/e2e/labtest"
	"github.com/kubelet-agent/kubelet-agent/internal/dev/lab"
)

func TestMain(m *testing.M) {
	labtest.Prepare(lab.OldestKubernetes)
	labtest.Main(m, lab.Options{LimitCriticalPods: true})
}

var installAPI sync.Once

// node is a machine of one test's own.
type node struct {
	*labtest.Node
	lab *labtest.Lab
	t   *testing.T

	pod      string
	attempts int64
}

// newNode returns a node that has the product's image, and no agent yet.
func newNode(t *testing.T, spec lab.NodeSpec) *node {
	t.Helper()
	t.Parallel()
	l := labtest.Get(t)
	installAPI.Do(l.InstallAPI)
	n := &node{Node: l.AddNode(spec), lab: l, t: t}
	n.must(n.Raw.ImportImage(t.Context(), labtest.ProductImage(t)))
	return n
}

func (n *node) must(err error) {
	n.t.Helper()
	if err != nil {
		n.t.Fatal(err)
	}
}

// startPod gives this node alone the DaemonSet's pod.
func (n *node) startPod() {
	n.t.Helper()
	manifests, err := os.ReadFile("../../deploy/base/agent.yaml")
	n.must(err)
	var daemonSet appsv1.DaemonSet
	n.must(yaml.Unmarshal(manifests, &daemonSet)) // the first document
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{GenerateName: "agent-"}, Spec: daemonSet.Spec.Template.Spec}
	pod.Spec.NodeName = n.Name
	pod.Spec.Containers[0].Args = append(pod.Spec.Containers[0].Args, "--settle=2s")
	pod, err = n.lab.Client.CoreV1().Pods(api.Namespace).Create(n.t.Context(), pod, metav1.CreateOptions{})
	n.must(err)
	n.pod = pod.Name
}

func (n *node) waitPod(what string, check func(*corev1.Pod) error) {
	n.t.Helper()
	labtest.Eventually(n.t, what, func() error {
		pod, err := n.lab.Client.CoreV1().Pods(api.Namespace).Get(n.t.Context(), n.pod, metav1.GetOptions{})
		if err != nil {
			return err
		}
		return check(pod)
	})
}

// install returns when the pod is Ready, and the agent has reported.
func (n *node) install() {
	n.t.Helper()
	n.startPod()
	n.waitPod("the pod to be Ready", labtest.CheckPodReady)
	n.waitDone()
}

// agent runs a command of the host's agent, as the plugin does.
func (n *node) agent(args ...string) (string, error) {
	return n.lab.TryKubectl(append([]string{"--namespace", api.Namespace, "exec", n.pod, "--", "kubelet-agent", "on-host", "--host=/host", "--"}, args...)...)
}

// ask makes a revision the desired one.
func (n *node) ask(spec string) {
	n.t.Helper()
	n.attempts++
	n.Desire(api.Attempt{Revision: n.lab.Publish(spec), Number: n.attempts})
}

func (n *node) apply(spec string) {
	n.t.Helper()
	n.ask(spec)
	n.waitDone()
}

func (n *node) waitDone() {
	n.t.Helper()
	s := n.WaitState("Done on the desired revision", func(s api.NodeState) bool {
		return s.HasFailed() || s.State == api.StateDone && s.Current == s.Desired.Revision && s.Reason == api.Reason{}
	})
	if s.HasFailed() {
		n.t.Fatalf("the change has failed: %s", s.Reason)
	}
}

func (n *node) waitReason(code api.Code, words ...string) {
	n.t.Helper()
	n.WaitState(fmt.Sprintf("%s with %q", code, words), func(s api.NodeState) bool {
		return s.Reason.Code == code && labtest.Says(s.Reason.Message, words...) == nil
	})
}

// expect reports a difference, under a name.
func expect[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}
