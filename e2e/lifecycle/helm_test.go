package lifecycle_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/kubelet-agent/kubelet-agent/e2e/labtest"
	"github.com/kubelet-agent/kubelet-agent/internal/dev/lab"
	"github.com/kubelet-agent/kubelet-agent/internal/dev/testtool"
)

// helmCluster is a standalone cluster whose admin uses the chart.
type helmCluster struct {
	admin
	worker, master *labtest.Node
	prometheus     prometheus
}

func (c *helmCluster) nodes() []*labtest.Node { return []*labtest.Node{c.worker, c.master} }

func TestInDepthTheGuideWithHelmAndPrometheus(t *testing.T) {
	t.Parallel()
	for _, program := range []string{"helm", "prometheus", "promtool"} {
		testtool.Require(t, program)
	}
	l := startLab(t, "helm", lab.Options{Nodes: []lab.NodeSpec{{}, {ControlPlane: true, Layout: lab.Kubeadm}}})
	c := &helmCluster{admin: newAdmin(t, l), worker: l.Node("worker-0"), master: l.Node("master-0")}
	helm, err := exec.LookPath("helm")
	check(t, err)
	check(t, os.Symlink(helm, filepath.Join(c.home, "helm")))
	c.prepare(t, c.nodes()...)
	l.Kubectl("apply", "-f", filepath.Join(checkout, "internal/dev/lab/openshift-kinds.yaml")) // the Prometheus operator's kinds
	bare, baseConfig := each(c.nodes(), footprint), configOf(t, c.worker)

	step(t, "the installation restarts no kubelet, and a node that it leaves out raises an alert", c.install)
	step(t, "an upgrade restarts no kubelet, and keeps the values", c.upgrade)
	step(t, "real faults raise their alerts, and no others", c.raiseAlerts)
	step(t, "Helm does not remove it while agents are on the nodes", c.removeTooEarly)
	step(t, "without the hook the agents run on, and a new release takes over what was kept", c.removeWithoutHook)
	step(t, "the removal keeps the configs and says so, and nothing else is left", func(t *testing.T) {
		check(t, labtest.Says(c.sh(t, commands(t, "Remove with Helm")),
			"[CustomResourceDefinition] kubeletconfigs.machineconfiguration.openshift.io", "[Namespace] kubelet-agent"))
		l.Kubectl("get", "kubeletconfig", "set-allocatable")
		wantEqual(t, "kubelet's config", baseConfig, configOf(t, c.worker))
		wantEqual(t, "the nodes' files", bare, each(c.nodes(), footprint))
		wantEqual(t, "the workloads", "", l.Kubectl("-n", "kubelet-agent", "get", "-o=name", "daemonsets,deployments,jobs,services"))
		c.sh(t, commands(t, "Delete what Helm keeps"))
		wantNoTraceInCluster(t, l)
	})
}

func (c *helmCluster) kubelets() []string {
	return each(c.nodes(), func(n *labtest.Node) string { return n.Property("kubelet.service", "InvocationID") })
}

func (c *helmCluster) install(t *testing.T) {
	before := c.kubelets()
	c.lab.Kubectl("label", "node", c.worker.Name, "agent=wanted")
	c.sh(t, strings.Replace(commands(t, "Install with Helm"), "=standalone", "=standalone,monitoring.enabled=true,agent.nodeSelector.agent=wanted", 1))
	c.prometheus = startPrometheus(t, c.lab)
	c.prometheus.awaitAlerts(t, "KubeletAgentMissing master master-0")
	c.lab.Kubectl("label", "node", c.master.Name, "agent=wanted")
	c.prometheus.await(t, `kubelet_agent_node_state{state="Done"}`, []string{"node"}, c.master.Name, c.worker.Name)
	c.prometheus.awaitAlerts(t)
	wantEqual(t, "the kubelets' invocations", before, c.kubelets())

	c.sh(t, commands(t, "Make a first change"))
	wantReservation(t, c.worker, "1000m", "1Gi")
}

func (c *helmCluster) upgrade(t *testing.T) {
	const next = "v1.1.0"
	c.dir = release(t, next)
	for _, node := range c.nodes() {
		c.followOn(t, node, "Import the image", "*-image.tar")
	}
	before := c.kubelets()
	c.sh(t, commands(t, "Upgrade with Helm"))
	wantEqual(t, "the agents' versions", []string{next, next}, each(c.nodes(), runningVersion))
	wantEqual(t, "the controller's version", next, strings.TrimSpace(c.sh(t,
		"kubectl -n kubelet-agent exec deployment/kubelet-agent-controller -- kubelet-agent-controller version")))
	c.sh(t, "kubectl kubelet status --watch; kubectl -n kubelet-agent get servicemonitor kubelet-agent")
	wantEqual(t, "the kubelets' invocations", before, c.kubelets())
	wantReservation(t, c.worker, "1000m", "1Gi")
}

func (c *helmCluster) raiseAlerts(t *testing.T) {
	const fatal = `{apiVersion: machineconfiguration.openshift.io/v1, kind: KubeletConfig, metadata: {name: fatal}, spec: {
  machineConfigPoolSelector: {matchLabels: {pools.operator.machineconfiguration.openshift.io/worker: ""}},
  kubeletConfig: {featureGates: {NoSuchGate: true}}}}`
	p := c.prometheus
	c.lab.Apply(fatal)
	p.awaitAlerts(t, "KubeletAgentNodeDegraded worker worker-0 RolledBack", "KubeletAgentRolloutStopped worker Halted")
	c.lab.Delete(fatal)
	p.awaitAlerts(t)

	c.worker.SetFault(faultyUnit, lab.FailAlways)
	c.worker.Reboot()
	p.awaitAlerts(t, "KubeletStartBlocked worker worker-0 DependencyFailed")
	c.worker.ClearFault(faultyUnit)
	c.worker.WaitReady()
	p.awaitAlerts(t)

	const scale = "kubectl -n kubelet-agent scale deployment/kubelet-agent-controller --replicas=%d"
	c.sh(t, fmt.Sprintf(scale, 0))
	p.awaitAlerts(t, "KubeletAgentControllerDown")
	c.sh(t, fmt.Sprintf(scale, 1))
	p.awaitAlerts(t)
}

func (c *helmCluster) removeTooEarly(t *testing.T) {
	output, err := c.try("helm uninstall kubelet-agent --namespace kube-system")
	if err == nil {
		t.Fatalf("Helm has removed it:\n%s", output)
	}
	t.Log(output)
	check(t, labtest.Says(output, "run-kubectl-kubelet-uninstall-first", "the agent is still on master-0, worker-0"))
	check(t, c.lab.Raw.CheckProduct(t.Context()))

	// An admin who thinks better of it can go on as before.
	c.sh(t, "helm rollback kubelet-agent 2 --namespace kube-system")
	c.sh(t, commands(t, "Upgrade with Helm"))
}

func (c *helmCluster) removeWithoutHook(t *testing.T) {
	before := c.kubelets()
	c.sh(t, "helm uninstall kubelet-agent --namespace kube-system --no-hooks --wait --cascade=foreground")
	wantEqual(t, "the agent's state", "active", c.worker.Property(agentUnit, "ActiveState"))
	c.sh(t, commands(t, "Install with Helm")+"kubectl kubelet status --watch")
	wantReservation(t, c.worker, "1000m", "1Gi")
	wantEqual(t, "the kubelets' invocations", before, c.kubelets())
}
