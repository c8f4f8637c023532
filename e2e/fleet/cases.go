package fleet

import (
	"maps"
	"slices"
	"strings"
	"time"

	kstatus "sigs.k8s.io/cli-utils/pkg/kstatus/status"

	"github.com/kubelet-agent/kubelet-agent/e2e/labtest"
)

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

// GitOpsToolsSeeWhatTheNodesRun needs the nodes worker-0 and worker-1.
func (c *Cluster) GitOpsToolsSeeWhatTheNodesRun(kind Kind) {
	const name = "synced"
	nodes := []*Kubelet{c.Kubelet("worker-0"), c.Kubelet("worker-1")}
	// expect holds a verdict against what the kubelets run at that moment, and against kubectl.
	expect := func(got, want kstatus.Status, maxPods int32, columns string) {
		c.t.Helper()
		for _, node := range nodes {
			c.Must(node.Check(MaxPods(maxPods)))
		}
		if err := c.KubectlWait(kind, name); got != want || (err == nil) != (want == kstatus.CurrentStatus) {
			c.t.Fatalf("kstatus says %s, want %s; kubectl wait says %v", got, want, err)
		}
		table := strings.Join(strings.Fields(c.Kubectl("get", kind.Resource().Resource, name)), " ")
		c.Must(labtest.Says(table, "NAME POOLS READY STATUS PROGRESS AGE", columns))
	}
	sync := func(fields, phrase string) kstatus.Status {
		return c.Sync(kind, kind.Config(name, Workers, fields), phrase)
	}

	expect(sync("maxPods: 101", ""), kstatus.CurrentStatus, 101, "True Updated 100%")
	expect(sync("maxPods: 101, systemReserved: {cpu: 4000}", ""), kstatus.FailedStatus, 101, "False Halted 0%")

	// The window opens on leap days, in a zone that the controller's image does not have.
	c.Kubectl("annotate", "mcp/worker", "kubelet-agent.io/window=CRON_TZ=Asia/Tokyo 0 3 29 2 *", "kubelet-agent.io/window-duration=1ns")
	removeWindow := func() {
		c.Kubectl("annotate", "mcp/worker", "kubelet-agent.io/window-", "kubelet-agent.io/window-duration-")
	}
	c.t.Cleanup(removeWindow)
	labtest.Eventually(c.t, "the controller to see the window", func() error {
		return labtest.Says(labtest.Plugin(c.t, "status worker").Output(), "Halted") // it exits 1 for a pool that is halted
	})
	expect(sync("maxPods: 102", "03:00 JST"), kstatus.InProgressStatus, 101, "False WaitingForWindow 0%")
	said := "Updating=True"
	if kind == LiveKubeletConfig {
		said = "KubeletAgentDegraded=True" // the canary has yet to get over its refusal
	}
	c.WaitPool("worker", said, "window, which opens at 03:00 JST")
	removeWindow()
	c.Kubectl("wait", "--for=condition=Ready", "--timeout="+labtest.Patience.String(), kind.Resource().Resource+"/"+name)
	expect(c.Kstatus(kind, name).Status, kstatus.CurrentStatus, 102, "True Updated 100%")

	labtest.Plugin(c.t, "undo worker").Expect(0)
	c.WaitKstatus(kind, name, kstatus.FailedStatus, "an undo has pinned it")
	expect(sync("maxPods: 102", ""), kstatus.FailedStatus, 101, "False Undone 0%")
	expect(sync("maxPods: 101", ""), kstatus.CurrentStatus, 101, "True Updated 100%")
}
