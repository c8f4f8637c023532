package apply_test

import (
	"fmt"
	"maps"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubelet-agent/kubelet-agent/api"
	"github.com/kubelet-agent/kubelet-agent/e2e/labtest"
	"github.com/kubelet-agent/kubelet-agent/internal/dev/lab"
)

func TestManualEditsAreUndoneAndAConflictIsReported(t *testing.T) {
	n := start(t, lab.RHCOS412)
	base := n.Configz()
	n.apply(numbered(100, ""))
	invocation := n.invocation()

	for _, path := range []string{mergedConfig, "/run/kubelet-agent/kubelet.env", sizingFile, override} {
		n.Sh("cp " + path + " /run/good")
		for _, edit := range []string{"sed -i -e s/100/7/ -e s/kubelet.conf/x/ %s", "rm %s", ": >%s", "echo junk >%[1]s.x; mv %[1]s.x %[1]s"} {
			n.Sh(fmt.Sprintf(edit, path))
			// The slow timer would hide a watch that does not work.
			labtest.EventuallyWithin(t, 20*time.Second, "the repair after "+fmt.Sprintf(edit, path), func() error {
				_, err := n.Try("cmp /run/good " + path)
				return err
			})
		}
		n.WaitEvent(api.CodeFileRestored, path)
	}

	n.Sh("systemd-run --quiet --unit=rival sh -c 'while :; do echo junk >" + mergedConfig + "; sleep 0.1; done'")
	s := n.WaitState("the conflict", func(s api.NodeState) bool { return strings.Contains(s.Reason.Message, mergedConfig) })
	if s.State != api.StateDegraded || s.Reason.Code != api.CodeConflict {
		t.Errorf("the Node says %+v", s)
	}
	expect(t, "kubelet's invocation", n.invocation(), invocation)

	// Whatever the daemon's backoff, and with no daemon, kubelet starts on the revision.
	n.Sh("systemctl stop rival kubelet-agent; echo junk >" + mergedConfig + "; systemctl restart kubelet; systemctl start kubelet-agent")
	expect(t, "the revision in force", n.running(), 100)
	n.apply(empty)
	expect(t, "configz", n.Configz(), base)
}

func TestUpgradeOfTheNodeTakesEffectUnderTheRevision(t *testing.T) {
	n := start(t, lab.RHCOS412)
	const spec = "kubeletConfig: {maxPods: 100, imageGCHighThresholdPercent: 82}"
	n.apply(spec)
	invocation := n.invocation()

	n.Sh("sed -i 's/podPidsLimit: 4096/podPidsLimit: 5000/' " + baseConfig)
	n.Sh(`sed -i 's/--v=/--registry-qps=7 --v=/' /etc/systemd/system/kubelet.service; systemctl daemon-reload`)
	n.until("grep -q 5000 " + mergedConfig + " && systemctl show -P ExecStart kubelet | grep -q registry-qps=7")
	expect(t, "kubelet's invocation", n.invocation(), invocation)

	// Here the daemon has no chance to act between the edit and the restart.
	n.Sh(`systemctl stop kubelet-agent; sed -i 's/--registry-qps=7/--registry-qps=8/' /etc/systemd/system/kubelet.service
		systemctl daemon-reload; systemctl restart kubelet; systemctl start kubelet-agent`)
	config := n.Configz()
	expect(t, "podPidsLimit, registryPullQPS and maxPods", fmt.Sprint(*config.PodPidsLimit, *config.RegistryPullQPS, config.MaxPods), "5000 8 100")

	// This is valid by itself, and fatal with the revision's high threshold.
	n.Sh("echo 'imageGCLowThresholdPercent: 84' >>" + baseConfig)
	n.Reboot()
	n.WaitState("the verdict", api.NodeState.HasFailed)
	n.fails(api.CodeRevisionLifted, "imageGCLowThresholdPercent")
	expect(t, "currentConfig", n.State().Current, "")
	expect(t, "maxPods", n.Configz().MaxPods, 250)

	n.Sh("sed -i /imageGCLow/d " + baseConfig)
	n.apply(spec)
	expect(t, "maxPods after a retry", n.Configz().MaxPods, 100)
}

func TestBrokenAgentNeverKeepsKubeletFromStarting(t *testing.T) {
	n := start(t, lab.RHCOS422)
	base := n.Configz()
	n.apply(numbered(100, ""))

	n.Sh("systemctl stop kubelet-agent")
	n.WriteFile("/usr/local/bin/kubelet-agent", "#!/bin/sh\nsleep infinity\n")
	n.Sh("systemctl restart kubelet")
	expect(t, "the revision in force when prepare hangs", n.running(), 100)

	n.WriteFile("/usr/local/bin/kubelet-agent", "#!/bin/sh\nexit 1\n")
	n.Reboot()
	expect(t, "configz after a boot with no agent", n.Configz(), base)
}

func TestNothingIsRestartedReloadedOrWrittenWithoutNeed(t *testing.T) {
	t.Parallel()
	n := bareNode(t, lab.NodeSpec{})
	n.install()
	invocation, reloads := n.invocation(), n.reloads()
	n.apply(empty)
	n.apply("kubeletConfig: {maxPods: 250, systemReserved: {cpu: '0.5'}}") // as the node has them
	expect(t, "kubelet's invocation", n.invocation(), invocation)
	expect(t, "reloads", n.reloads(), reloads)

	writes := n.countReports()
	n.apply("kubeletConfig: {maxPods: 100}")
	if got := writes(); got > 2 {
		t.Errorf("the agent wrote the Node %d times for one change", got)
	}
	expect(t, "reloads for the first change", n.reloads(), reloads+1)

	invocation = n.invocation()
	n.apply("kubeletConfig: {maxPods: 100, podPidsLimit: 4096}")
	const stamps = "stat -c '%n %y' " + mergedConfig + " " + override + " " + sizingFile + " " + stateFile
	before := n.Sh(stamps)
	n.Sh("systemctl restart kubelet-agent; systemctl kill -s KILL kubelet-agent")
	n.until("kubelet-agent status | grep -q Done")
	n.succeeds()
	expect(t, "the files", n.Sh(stamps), before)
	expect(t, "kubelet's invocation", n.invocation(), invocation)
	expect(t, "reloads", n.reloads(), reloads+1)

	// The previous revision is at hand even if its ConfigMap is gone.
	previous := n.apply("kubeletConfig: {maxPods: 31}")
	n.apply("kubeletConfig: {maxPods: 32}")
	n.lab.Kubectl("-n", api.Namespace, "delete", "configmap", previous.Revision)
	n.Desire(api.Attempt{Revision: "rendered-test-0123", Number: 50})
	n.WaitState("a complaint", func(s api.NodeState) bool { return s.Reason.Code == api.CodeRevisionUnreadable })
	expect(t, "maxPods with an unreadable revision", n.Configz().MaxPods, 32)
	n.Desire(previous)
	n.succeeds()
	expect(t, "maxPods", n.Configz().MaxPods, 31)
	expect(t, "reloads for later changes", n.reloads(), reloads+1)
}

// countReports counts the changes to the agent's annotations, up to a report of a new revision.
func (n *node) countReports() func() int {
	reported := func(node *corev1.Node) map[string]string {
		annotations := maps.Clone(node.Annotations)
		delete(annotations, api.AnnotationDesiredConfig)
		delete(annotations, api.AnnotationAttempt)
		return annotations
	}
	first := n.Object()
	watch, err := n.lab.Client.CoreV1().Nodes().Watch(n.t.Context(),
		metav1.ListOptions{FieldSelector: "metadata.name=" + n.Name, ResourceVersion: first.ResourceVersion})
	if err != nil {
		n.t.Fatal(err)
	}
	return func() (count int) {
		defer watch.Stop()
		last := reported(first)
		for event := range watch.ResultChan() {
			now := reported(event.Object.(*corev1.Node))
			if !maps.Equal(now, last) {
				count++
			}
			if last = now; now[api.AnnotationCurrentConfig] != first.Annotations[api.AnnotationCurrentConfig] {
				break
			}
		}
		return count
	}
}
