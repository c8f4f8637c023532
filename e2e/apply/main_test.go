// Package apply_test changes the configuration of real kubelets. The tests play
// the controller, and believe only what kubelet itself says that it runs.
package apply_test

import (
	"flag"
	"fmt"
	"strings"
	"sync"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubelet-agent/kubelet-agent/api"
	"github.com/kubelet-agent/kubelet-agent/e2e/labtest"
	"github.com/kubelet-agent/kubelet-agent/internal/dev/lab"
)

const (
	baseConfig   = "/etc/kubernetes/kubelet.conf"
	sizingFile   = "/etc/node-sizing.env"
	mergedConfig = "/run/kubelet-agent/kubelet.conf"
	override     = "/run/systemd/system/kubelet.service.d/zz-kubelet-agent.conf"
	configDir    = "/etc/openshift/kubelet.conf.d"
	dropIn       = configDir + "/zz-kubelet-agent.conf"
	stateFile    = "/var/lib/kubelet-agent/journal.json"

	// empty is the revision of a pool with no config.
	empty = "{}"
	// fatal passes preflight, and makes kubelet exit at once.
	fatal = "kubeletConfig: {maxPods: 99, featureGates: {NoSuchGate: true}}"
)

func TestMain(m *testing.M) {
	flag.Parse()
	labtest.Prepare(lab.OldestKubernetes, *kubeletVersion)
	labtest.Main(m, lab.Options{})
}

var installAPI sync.Once

// node is a machine of one test's own, with that test as its controller.
type node struct {
	*labtest.Node
	lab *labtest.Lab
	t   testing.TB

	attempts int64
	// drains counts the requests that [node.outcome] has answered.
	drains int
}

// bareNode returns a node that has no agent yet.
func bareNode(t testing.TB, spec lab.NodeSpec) *node {
	t.Helper()
	l := labtest.Get(t)
	installAPI.Do(l.InstallAPI)
	return &node{Node: l.AddNode(spec), lab: l, t: t}
}

func start(t *testing.T, layout lab.Layout, flags ...string) *node {
	t.Helper()
	t.Parallel()
	n := bareNode(t, lab.NodeSpec{Layout: layout})
	n.install(flags...)
	return n
}

func (n *node) install(flags ...string) {
	n.t.Helper()
	n.InstallAgent(append([]string{"--settle=2s"}, flags...)...)
}

// publish stores a revision, unchecked, and returns the next attempt at it.
func (n *node) publish(spec string) api.Attempt {
	n.t.Helper()
	n.attempts++
	return api.Attempt{Revision: n.lab.Publish(spec), Number: n.attempts}
}

// ask makes a revision the desired one.
func (n *node) ask(spec string) api.Attempt {
	n.t.Helper()
	attempt := n.publish(spec)
	n.Desire(attempt)
	return attempt
}

// outcome waits until the desired attempt has succeeded or failed, and answers
// the drain handshake without evicting anything.
func (n *node) outcome() api.NodeState {
	n.t.Helper()
	return n.WaitState("the outcome of the change", func(s api.NodeState) bool {
		if s.DesiredDrain != s.LastAppliedDrain {
			if s.DesiredDrain.WantsDrain() {
				n.drains++
			}
			n.Annotate(map[string]string{api.AnnotationLastAppliedDrain: string(s.DesiredDrain)})
			return false
		}
		return !s.DesiredDrain.WantsDrain() && (s.HasFailed() || s.Current == s.Desired.Revision && s.State == api.StateDone)
	})
}

func (n *node) succeeds() {
	n.t.Helper()
	if s := n.outcome(); s.Failed != (api.Attempt{}) {
		n.t.Fatalf("the change ended with %+v", s)
	}
	n.WaitState("no reason left", func(s api.NodeState) bool { return s.Reason == api.Reason{} })
}

func (n *node) apply(spec string) api.Attempt {
	n.t.Helper()
	attempt := n.ask(spec)
	n.succeeds()
	return attempt
}

// fails expects the desired attempt to end with that code, and all those words in its reason.
func (n *node) fails(code api.Code, words ...string) {
	n.t.Helper()
	if s := n.outcome(); !s.HasFailed() {
		n.t.Fatalf("the change ended with %+v", s)
	}
	// Healing's reason comes first, until kubelet has proved itself.
	s := n.WaitState("the reason "+string(code), func(s api.NodeState) bool {
		return s.Reason.Code == code || s.Reason.Code == api.CodeRolledBack || s.Reason.Code == api.CodePreflightFailed
	})
	n.t.Log(s.Reason)
	if s.Reason.Code != code || s.State != api.StateDegraded || labtest.Says(s.Reason.Message, words...) != nil {
		n.t.Errorf("got %s, %q; want Degraded, %s with %q", s.State, s.Reason, code, words)
	}
}

// invocation returns the ID of kubelet's current invocation.
func (n *node) invocation() string { return n.Property("kubelet.service", "InvocationID") }

func (n *node) reloads() int {
	n.Sh("journalctl --sync")
	return strings.Count(n.Journal("-b", "_PID=1"), "Reloading.")
}

// expect reports a difference, under a name.
func expect[T any](t testing.TB, what string, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

// keepsRunning starts a pod, and returns a check that it has not been disturbed since.
func (n *node) keepsRunning(pod *corev1.Pod) (check func()) {
	n.t.Helper()
	pod = n.lab.RunPod(pod)
	container := pod.Status.ContainerStatuses[0].ContainerID
	return func() {
		n.t.Helper()
		n.WaitReady()
		labtest.Eventually(n.t, "the pod, undisturbed", func() error {
			now, err := n.lab.Client.CoreV1().Pods(pod.Namespace).Get(n.t.Context(), pod.Name, metav1.GetOptions{})
			if err != nil {
				return err
			}
			if statuses := now.Status.ContainerStatuses; len(statuses) == 0 || statuses[0].ContainerID != container {
				return fmt.Errorf("its container has changed: %+v", now.Status)
			}
			return labtest.CheckPodReady(now)
		})
		_, id, _ := strings.Cut(container, "://")
		n.Sh("ctr -n k8s.io task ls | grep " + id + " | grep -q RUNNING")
	}
}

func (n *node) pod(name string) *corev1.Pod {
	return labtest.Pod(fmt.Sprintf("%s-%s-%.8s", name, n.Name, n.Object().UID), n.Name)
}

// until waits for a shell condition to hold in the node.
func (n *node) until(condition string) {
	n.t.Helper()
	labtest.Eventually(n.t, condition, func() error {
		_, err := n.Try(condition)
		return err
	})
}

// holdBackStarts keeps each new kubelet waiting, at /run/waiting, until /run/wait is removed.
func (n *node) holdBackStarts() {
	n.t.Helper()
	n.WriteFile("/etc/systemd/system/kubelet.service.d/wait.conf",
		"[Service]\nExecStartPre=/bin/sh -c 'while [ -e /run/wait ]; do touch /run/waiting; sleep 0.1; done'\n")
	n.Sh("touch /run/wait; systemctl daemon-reload")
}
