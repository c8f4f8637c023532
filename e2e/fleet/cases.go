package fleet

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/kubelet-agent/kubelet-agent/api"
	"github.com/kubelet-agent/kubelet-agent/e2e/labtest"
)

// Change is a difference from a node's base config.
type Change func(*Configz)

// Reserve changes one of the system's reservations.
func Reserve(resource, quantity string) Change {
	return func(c *Configz) { c.SystemReserved[resource] = quantity }
}

// MaxPods changes that field.
func MaxPods(n int32) Change { return func(c *Configz) { c.MaxPods = n } }

// Kubelet is a node, and the config that it ran before the test changed anything.
type Kubelet struct {
	*labtest.Node
	own *Configz

	cluster *Cluster
}

// Kubelet notes what a node runs now as its base config.
func (c *Cluster) Kubelet(node string) *Kubelet {
	c.t.Helper()
	n := c.Node(node)
	own := func(revision string) bool { return revision == "" || api.IsEmptyRevisionName(revision) }
	labtest.Eventually(c.t, node+" to run its base config", func() error {
		if state := n.State(); !own(state.Current) || !own(state.Desired.Revision) {
			return fmt.Errorf("its state is %+v", state)
		}
		return nil
	})
	return &Kubelet{Node: n, own: n.Configz(), cluster: c}
}

// Check compares all that kubelet runs with its base config and these changes.
func (k *Kubelet) Check(changes ...Change) error {
	want := k.own.DeepCopy()
	for _, change := range changes {
		change(want)
	}
	got, err := k.TryConfigz()
	if err != nil {
		return err
	}
	if diff := cmp.Diff(want, got); diff != "" {
		return fmt.Errorf("configz of %s (-want +got):\n%s", k.Name, diff)
	}
	return nil
}

// Runs waits until Check passes.
func (k *Kubelet) Runs(changes ...Change) {
	k.cluster.t.Helper()
	labtest.Eventually(k.cluster.t, "kubelet's config", func() error { return k.Check(changes...) })
}

// Undisturbed returns a check that kubelet has been neither restarted nor asked for anything since now.
func (k *Kubelet) Undisturbed() func() error {
	observe := func() string {
		return k.Property("kubelet.service", "InvocationID") + " " + k.State().Desired.String()
	}
	before := observe()
	return func() error {
		if after := observe(); after != before {
			return fmt.Errorf("%s went from invocation and revision %s to %s", k.Name, before, after)
		}
		return nil
	}
}

// Quiet is how long a test watches for something that must not happen. The
// controller and the agent each act within milliseconds.
const Quiet = 2 * time.Second

// CustomPoolGetsItsOwnConfigOnTopOfTheWorkers needs the nodes worker-0 and worker-1.
// The pool's name sorts before worker, which is where the Machine Config Operator lost its config.
func (c *Cluster) CustomPoolGetsItsOwnConfigOnTopOfTheWorkers(kind Kind) {
	plain, both := c.Kubelet("worker-0"), c.Kubelet("worker-1")
	c.Label("mcp/worker", "worker-kubelet", "small-pods")
	c.Apply(Pool("custom", "custom-kubelet: large-pods"))
	c.Label("node/worker-1", "node-role.kubernetes.io/custom", "")

	c.Apply(kind.Config("small-pods", "worker-kubelet: small-pods", "systemReserved: {cpu: 100m}"))
	plain.Runs(Reserve("cpu", "100m"))
	both.Runs(Reserve("cpu", "100m"))
	c.Settle()

	undisturbed := plain.Undisturbed()
	c.Apply(kind.Config("custom-memory", "custom-kubelet: large-pods", "systemReserved: {memory: 2Gi}"))
	both.Runs(Reserve("cpu", "100m"), Reserve("memory", "2Gi"))
	c.Settle()
	c.Must(undisturbed())
	c.Must(plain.Check(Reserve("cpu", "100m")))

	// The workers' config is the newest, and still loses.
	c.Apply(kind.Config("worker-memory", "worker-kubelet: small-pods", "systemReserved: {memory: 1500Mi}, maxPods: 90"))
	plain.Runs(Reserve("cpu", "100m"), Reserve("memory", "1500Mi"), MaxPods(90))
	both.Runs(Reserve("cpu", "100m"), Reserve("memory", "2Gi"), MaxPods(90))
	c.WaitConfig(kind, "worker-memory", "Success=True",
		"applies to pools custom, worker", "in pool custom, systemReserved.memory is overridden by "+kind.Kind+"/custom-memory")
	c.Settle()
}

// SeveralConfigsMergeAndComeOffOneByOne needs the node worker-0. It calls
// inForce with the names of the configs whenever they have changed.
func (c *Cluster) SeveralConfigsMergeAndComeOffOneByOne(kind Kind, inForce func(names []string)) {
	configs := map[string]struct {
		fields string
		change Change
	}{
		"custom-kubelet-performance": {"maxPods: 120, kubeAPIQPS: 70, serializeImagePulls: true", func(c *Configz) {
			c.MaxPods, c.KubeAPIQPS, c.SerializeImagePulls = 120, new(int32(70)), new(true)
		}},
		"set-cpu-manager": {"cpuManagerPolicy: static, cpuManagerReconcilePeriod: 5s", func(c *Configz) {
			c.CPUManagerPolicy, c.CPUManagerReconcilePeriod.Duration = "static", 5*time.Second
		}},
		"custom-kubelet-gc": {"imageGCHighThresholdPercent: 99, imageGCLowThresholdPercent: 98", func(c *Configz) {
			c.ImageGCHighThresholdPercent, c.ImageGCLowThresholdPercent = new(int32(99)), new(int32(98))
		}},
	}
	worker := c.Kubelet("worker-0")
	expect := func() {
		c.t.Helper()
		var changes []Change
		for _, config := range configs {
			changes = append(changes, config.change)
		}
		worker.Runs(changes...)
		c.Settle()
		inForce(slices.Sorted(maps.Keys(configs)))
	}

	var manifests string
	for name, config := range configs {
		manifests += kind.Config(name, Workers, config.fields)
	}
	c.Apply(manifests)
	expect()
	for _, name := range []string{"set-cpu-manager", "custom-kubelet-gc", "custom-kubelet-performance"} {
		c.Kubectl("delete", kind.Resource().Resource, name)
		delete(configs, name)
		expect()
	}
}
