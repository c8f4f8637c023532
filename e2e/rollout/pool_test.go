// Package rollout tests rollouts with everything real: the controller's pod, the
// agents, kubelet, pods and the Eviction API.
package rollout

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	mcfgv1 "github.com/openshift/api/machineconfiguration/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/kubelet-agent/kubelet-agent/api"
	"github.com/kubelet-agent/kubelet-agent/e2e/fleet"
	"github.com/kubelet-agent/kubelet-agent/e2e/labtest"
	"github.com/kubelet-agent/kubelet-agent/internal/dev/lab"
	"github.com/kubelet-agent/kubelet-agent/internal/pool/record"
)

func TestMain(m *testing.M) {
	labtest.Main(m, lab.Options{Nodes: []lab.NodeSpec{lab.Master()}, Product: true})
}

// poolLabel puts a node in a test's pool, and selects that pool and its nodes.
const poolLabel = "example.com/pool"

// pool is a custom pool with fresh nodes, for one test. It has no soak until [pool.soak].
type pool struct {
	t    *testing.T
	lab  *labtest.Lab
	name string
	// nodes are in the order of their rollout, so the first is the canary.
	nodes []*labtest.Node
}

func newPool(t *testing.T, name string, size int) *pool {
	p := &pool{t: t, lab: labtest.Get(t), name: name}
	p.apply(fmt.Sprintf(`
apiVersion: machineconfiguration.openshift.io/v1
kind: MachineConfigPool
metadata:
  name: %[1]s
  labels: {%[2]s: %[1]s}
  annotations: {%[3]s: 0s}
spec:
  nodeSelector:
    matchLabels: {%[2]s: %[1]s}`, name, poolLabel, api.AnnotationSoak))
	for range size {
		p.addNode()
	}
	p.waitUpdated()
	return p
}

// apply applies manifests until the test ends.
func (p *pool) apply(manifests string) string {
	p.t.Cleanup(func() { p.lab.Delete(manifests) })
	return p.lab.Apply(manifests)
}

func (p *pool) addNode() {
	node := p.lab.AddNode(lab.NodeSpec{Name: fmt.Sprintf("%s-%d", p.name, len(p.nodes)), Labels: map[string]string{poolLabel: p.name}})
	p.nodes = append(p.nodes, node)
	labtest.Eventually(p.t, "a revision on "+node.Name, func() error {
		if state := node.State(); !state.Updated(state.BootID) {
			return fmt.Errorf("%+v", state)
		}
		return nil
	})
}

// awaitForecasts is for a test that counts writes. An agent writes its first forecast in its own time.
func (p *pool) awaitForecasts() {
	for _, node := range p.nodes {
		p.waitUntil("the forecast of "+node.Name, func() bool { return node.Condition(api.ConditionKubeletRestartAtRisk).Status == "False" })
	}
}

func (p *pool) annotate(key, value string) {
	p.lab.Kubectl("annotate", "machineconfigpool", p.name, "--overwrite", key+"="+value)
}

// soak turns the canary's checks on. It waits for the controller, or a config could overtake it.
func (p *pool) soak() {
	p.annotate(api.AnnotationSoak, "1s")
	p.awaitController()
}

func (p *pool) awaitController() {
	p.t.Helper()
	p.waitUntil("the controller to see the pool", func() bool {
		table := p.plugin("status").Stdout // it exits 1 for a pool that is halted
		return strings.Contains(table, p.name) && !strings.Contains(table, "Pending")
	})
}

// plugin runs a command of the plugin's on the pool.
func (p *pool) plugin(command string) labtest.PluginRun {
	p.t.Helper()
	return labtest.Plugin(p.t, command+" "+p.name)
}

// expectPlugin checks that a command succeeds, and prints all the phrases.
func (p *pool) expectPlugin(command string, phrases ...string) {
	p.t.Helper()
	p.must(labtest.Says(p.plugin(command).Expect(0).Output(), phrases...))
}

// configure sets the pool's one config, and waits until the controller has seen it.
func (p *pool) configure(kubeletConfig string, acceptedRisks ...string) {
	p.changeTarget(func() { p.write(kubeletConfig, acceptedRisks...) })
}

// write sets the pool's one config, and returns what kubectl says.
func (p *pool) write(kubeletConfig string, acceptedRisks ...string) string {
	return p.apply(p.config(kubeletConfig, acceptedRisks...))
}

func (p *pool) config(kubeletConfig string, acceptedRisks ...string) string {
	return fmt.Sprintf(`
apiVersion: machineconfiguration.openshift.io/v1
kind: KubeletConfig
metadata:
  name: %[1]s
  annotations: {%[4]s: %[5]q}
spec:
  machineConfigPoolSelector:
    matchLabels: {%[2]s: %[1]s}
  kubeletConfig: %[3]s`, p.name, poolLabel, kubeletConfig, api.AnnotationAcceptRisk, strings.Join(acceptedRisks, ","))
}

func (p *pool) unconfigure() {
	p.changeTarget(func() { p.lab.Kubectl("delete", "kubeletconfig", p.name) })
}

func (p *pool) changeTarget(change func()) {
	before := p.record().Target
	change()
	labtest.Eventually(p.t, "a new target", func() error {
		if rec := p.record(); rec.Target == before {
			return fmt.Errorf("%s: %s", rec.Status.Phase, rec.Status.Message)
		}
		return nil
	})
}

func (p *pool) record() *record.Record {
	rec, err := p.lab.Record(p.name)
	p.must(err)
	return rec
}

func (p *pool) status() mcfgv1.MachineConfigPoolStatus {
	return fleet.Wrap(p.t).Pool(p.name).Status
}

// waitUpdated also checks that the pool says so only once its nodes are at rest.
func (p *pool) waitUpdated() {
	p.t.Helper()
	p.lab.WaitPool(p.name, "Updated=True", p.record().Target)
	target := p.status().Configuration.Name
	for _, node := range p.nodes {
		state := node.State()
		atRest := state.State == api.StateDone || state.Reason.Code == api.CodePodNetworkNotReady // as a test may have made it
		if state.Current != target || !atRest || tainted(node) {
			p.t.Fatalf("the pool is Updated to %s, but %s has %+v and %v", target, node.Name, state, node.Object().Spec.Taints)
		}
	}
}

func (p *pool) waitUntil(what string, holds func() bool) {
	p.t.Helper()
	labtest.Eventually(p.t, what, func() error {
		if !holds() {
			return fmt.Errorf("the pool says: %s", p.record().Status.Message)
		}
		return nil
	})
}

func (p *pool) expectMaxPods(want ...int32) {
	p.t.Helper()
	for i, node := range p.nodes {
		if got := node.Configz().MaxPods; got != want[i] {
			p.t.Fatalf("kubelet on %s runs with maxPods %d, want %d", node.Name, got, want[i])
		}
	}
}

func (p *pool) must(err error) {
	p.t.Helper()
	if err != nil {
		p.t.Fatal(err)
	}
}

func tainted(node *labtest.Node) bool {
	return slices.ContainsFunc(node.Object().Spec.Taints, func(t corev1.Taint) bool { return t.Key == api.TaintDraining })
}
