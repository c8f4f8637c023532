// Package vm_test runs the product on a node with a kernel of its own: cgroup v2, memory that
// really runs out, and enforcing SELinux. The machine is emulated and slow, so one test takes
// one machine through everything, and make test leaves it to make matrix.
package vm_test

import (
	"testing"

	kubeletv1beta1 "k8s.io/kubelet/config/v1beta1"

	"github.com/kubelet-agent/kubelet-agent/api"
	"github.com/kubelet-agent/kubelet-agent/e2e/labtest"
	"github.com/kubelet-agent/kubelet-agent/internal/dev/lab"
)

func TestMain(m *testing.M) {
	labtest.PrepareVM()
	labtest.Main(m, lab.Options{Nodes: []lab.NodeSpec{lab.Master()}, Product: true})
}

// machine is the virtual machine, and the only node of the pool worker.
type machine struct {
	*labtest.Node
	lab *labtest.Lab
	t   *testing.T
}

func TestInAVirtualMachine(t *testing.T) {
	l := labtest.Get(t)
	l.Kubectl("annotate", "--overwrite", "mcp", "worker", api.AnnotationSoak+"=2s")
	node := l.AddNode(lab.NodeSpec{Name: "vm", VM: true})
	for _, step := range []struct {
		name string
		run  func(machine)
	}{
		{"kubelet is confined", machine.kubeletIsConfined},
		{"a pod that may not ask systemd says so", machine.deniedPodSaysSo},
		{"an agent that may not read the journal says so, and heals", machine.deniedJournalIsNamed},
		{"the policy module lets the pod install", machine.moduleLetsThePodInstall},
		{"a config applies", machine.configApplies},
		{"it outlasts a boot that needs healing", machine.bootIsHealed},
		{"a file that kubelet may not read is named", machine.deniedFileIsNamed},
		{"a limit below what its cgroup uses is refused", machine.tightLimitIsRefused},
		{"a limit goes with its revision", machine.limitGoesWithItsRevision},
		{"pods that use more than they request are drained first", machine.squeezedPodsAreDrained},
		{"an uninstall takes a limit with it", machine.uninstalls},
	} {
		if !t.Run(step.name, func(t *testing.T) { step.run(machine{labtest.Get(t).Node(node.Name), labtest.Get(t), t}) }) {
			return // each step starts where the one before has ended
		}
	}
}

// configure replaces the pool's one config.
func (m machine) configure(kubeletConfig string) {
	m.t.Helper()
	m.lab.Apply(`{apiVersion: machineconfiguration.openshift.io/v1, kind: KubeletConfig, metadata: {name: vm}, spec: {
		machineConfigPoolSelector: {matchLabels: {pools.operator.machineconfiguration.openshift.io/worker: ""}},
		kubeletConfig: {` + kubeletConfig + `}}}`)
}

// rollOut returns what kubelet runs once the pool is updated. The config must be one that the node does not have.
func (m machine) rollOut(kubeletConfig string) *kubeletv1beta1.KubeletConfiguration {
	m.t.Helper()
	before := m.State()
	m.configure(kubeletConfig)
	s := m.WaitState("the change to end", func(s api.NodeState) bool {
		return s.Desired != before.Desired && (s.HasFailed() || s.State == api.StateDone && s.Current == s.Desired.Revision)
	})
	if s.HasFailed() {
		m.t.Fatalf("the change has failed: %s", s.Reason)
	}
	m.lab.WaitPool("worker", "Updated=True", s.Current)
	return m.Configz()
}

// fails expects the node to give a change up, with that code and all those words.
func (m machine) fails(kubeletConfig string, code api.Code, words ...string) {
	m.t.Helper()
	m.configure(kubeletConfig)
	m.lab.WaitPool("worker", "Degraded=True", append(words, string(code))...)
}

func expect[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s is %v, want %v", what, got, want)
	}
}
