package apply_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/kubelet-agent/kubelet-agent/api"
	"github.com/kubelet-agent/kubelet-agent/e2e/labtest"
	"github.com/kubelet-agent/kubelet-agent/internal/dev/lab"
)

// waitsForDrain checks that a revision does nothing before its drain, and returns the reason.
func (n *node) waitsForDrain(spec string) string {
	n.t.Helper()
	invocation, attempt := n.invocation(), n.ask(spec)
	s := n.WaitState("a request to drain", func(s api.NodeState) bool { return s.DesiredDrain == attempt.Drain() })
	labtest.Consistently(n.t, time.Second, "kubelet left alone until the drain", func() error {
		if n.invocation() != invocation {
			return fmt.Errorf("it was restarted for %s", spec)
		}
		return nil
	})
	return s.Reason.String()
}

// Under kubeadm nothing but the agent ever removes a checkpoint.
func TestCPUAndMemoryPoliciesChangeOnADrainedNodeWithFreshCheckpoints(t *testing.T) {
	const (
		static = "cpuManagerPolicy: static, reservedSystemCPUs: '0'"
		memory = "memoryManagerPolicy: Static, reservedMemory: [{numaNode: 0, limits: {memory: 100Mi}}]"
	)
	n := start(t, lab.Kubeadm, "--settle=3s")
	base := n.Configz()

	// This kubelet writes the static policy's checkpoint before it exits.
	n.waitsForDrain("kubeletConfig: {" + static + ", enforceNodeAllocatable: [pods], address: 10.88.0.254}")
	n.fails(api.CodeRolledBack, "10.88.0.254")
	expect(t, "configz after the rollback", n.Configz(), base)

	both := n.apply("kubeletConfig: {" + static + ", " + memory + "}")
	expect(t, "the policies", n.Configz().CPUManagerPolicy+n.Configz().MemoryManagerPolicy, "staticStatic")
	expect(t, "the handshake", n.State().DesiredDrain, both.Release())

	// A boot with no agent is one on the base config.
	n.PowerOff()
	n.Boot("mv /usr/local/bin/kubelet-agent /usr/local/bin/away")
	expect(t, "configz without the agent", n.Configz(), base)
	n.WaitReady()
	expect(t, "restarts by systemd", n.Property("kubelet.service", "NRestarts"), "0")

	n.Sh("mv /usr/local/bin/away /usr/local/bin/kubelet-agent; systemctl restart kubelet-agent")
	s := n.WaitState("a request to drain", func(s api.NodeState) bool { return s.DesiredDrain == both.Drain() })
	expect(t, "currentConfig while kubelet runs without it", s.Current, "")
	n.succeeds()
	expect(t, "the CPU policy once the agent is back", n.Configz().CPUManagerPolicy, "static")

	n.apply(empty)
	expect(t, "configz", n.Configz(), base)
	expect(t, "drains", n.drains, 4)
	expect(t, "healing of checkpoints", strings.Contains(n.Journal("-u", "kubelet-agent"), string(api.CodeCheckpointMismatch)), false)
}

func TestDrainIsAskedForOnlyWhenRunningPodsWouldSuffer(t *testing.T) {
	n := start(t, lab.RHCOS422)
	large := n.pod("large")
	allocatable := n.Object().Status.Allocatable.Memory().Value()
	large.Spec.Containers[0].Resources.Requests = corev1.ResourceList{"memory": *resource.NewQuantity(allocatable-1<<30, resource.BinarySI)}
	undisturbed := n.keepsRunning(large)
	n.lab.RunPod(n.pod("small"))

	const harmless = "kubeletConfig: {maxPods: 10, systemReserved: {memory: 1500Mi}}"
	n.apply(harmless)
	expect(t, "drains for a change that the pods survive", n.drains, 0)

	wantReason := func(spec, words string) {
		t.Helper()
		if reason := n.waitsForDrain(spec); !strings.Contains(reason, words) {
			t.Errorf("%s: got %q, want %q", spec, reason, words)
		}
	}
	wantReason("kubeletConfig: {maxPods: 1}", "2 pods run")
	wantReason("kubeletConfig: {systemReserved: {memory: 3Gi}}", "will be allocatable")
	n.Annotate(map[string]string{api.AnnotationDisruption: string(api.DisruptionDrain)})
	wantReason("kubeletConfig: {maxPods: 11}", "the pool asks")

	// The controller gives up on a drain by going back.
	n.Annotate(map[string]string{api.AnnotationDisruption: ""})
	n.ask(harmless)
	n.WaitState("the release", func(s api.NodeState) bool { return s.State == api.StateDone && !s.DesiredDrain.WantsDrain() })
	undisturbed()

	// A resource that an admin adds to the Node looks just like a device plugin's.
	n.lab.Kubectl("patch", "node", n.Name, "--subresource=status", "-p", `{"status": {"capacity": {"example.com/gpu": "1"}, "allocatable": {"example.com/gpu": "1"}}}`)
	gpu := n.pod("gpu")
	gpu.Spec.Containers[0].Resources.Limits = corev1.ResourceList{"example.com/gpu": resource.MustParse("1")}
	n.lab.RunPod(gpu)
	wantReason("kubeletConfig: {maxPods: 12}", gpu.Name)

	// Only kubelet can end a pod, so there is no use in waiting for a drain without it.
	n.Sh("mv /etc/kubernetes/kubelet-ca.crt /etc/kubernetes/away; systemctl restart kubelet || true")
	n.WaitJournal("it may not be the cause", "-u", "kubelet-agent")
}
