package lifecycle_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubelet-agent/kubelet-agent/api"
	"github.com/kubelet-agent/kubelet-agent/e2e/labtest"
	"github.com/kubelet-agent/kubelet-agent/internal/dev/lab"
)

const liveConfig = `
apiVersion: kubelet-agent.io/v1
kind: LiveKubeletConfig
metadata: {name: reserve}
spec:
  machineConfigPoolSelector:
    matchLabels: {pools.operator.machineconfiguration.openshift.io/worker: ""}
  kubeletConfig:
    maxPods: 200
    systemReserved: {cpu: 700m, memory: 2Gi}
`

// openShift is a cluster of two workers, one of each way to take a revision.
type openShift struct {
	admin
	nodes []*labtest.Node
}

func (c openShift) disturbances(t *testing.T) []disturbance {
	return each(c.nodes, func(n *labtest.Node) disturbance { return disturbanceOf(t, n) })
}

func TestTheGuideOnOpenShift(t *testing.T) {
	t.Parallel()
	l := startLab(t, "openshift", lab.Options{OpenShift: true, Nodes: []lab.NodeSpec{{Layout: lab.RHCOS412}, {Layout: lab.RHCOS422}}})
	c := openShift{newAdmin(t, l), []*labtest.Node{l.Node("worker-0"), l.Node("worker-1")}}
	c.prepare(t, c.nodes...)

	mcoFiles, bare := each(c.nodes, (*labtest.Node).MCOFiles), each(c.nodes, footprint)
	configs := func(t *testing.T) []string {
		return each(c.nodes, func(n *labtest.Node) string { return configOf(t, n) })
	}
	baseConfigs := configs(t)
	poolStatus := func() string { return l.Kubectl("get", "machineconfigpools", "-o=jsonpath={.items[*].status}") }
	mcoStatus := poolStatus()

	for _, s := range []struct {
		name string
		run  func(*testing.T)
	}{
		{"a trial and then an install with no config disturb nothing", c.install},
		{"with no config it heals", func(t *testing.T) { bootIntoAFailedDependency(t, c.nodes[1]) }},
		{"an upgrade restarts no kubelet, and keeps each node's state", c.upgrade},
		{"an agent that does not start stops the DaemonSet's rollout at one node", c.upgradeToBroken},
		{"a held node stops the uninstall before any agent is gone, and then it goes within the pool's budget", c.uninstall},
		{"nothing is left", func(t *testing.T) {
			wantEqual(t, "kubelet's config", baseConfigs, configs(t))
			wantEqual(t, "the nodes' files", bare, each(c.nodes, footprint))
			wantEqual(t, "the pools' status", mcoStatus, poolStatus())
			wantNoTraceInCluster(t, l)
		}},
	} {
		step(t, s.name, s.run)
		wantEqual(t, "the MCO's files", mcoFiles, each(c.nodes, (*labtest.Node).MCOFiles))
	}
}

func (c openShift) install(t *testing.T) {
	before := c.disturbances(t)
	observes := func(n *labtest.Node) bool {
		return strings.Contains(n.ReadFile("/proc/"+n.Property(agentUnit, "MainPID")+"/cmdline"), "--observe-only")
	}
	c.sh(t, commands(t, "Try it without letting it act"))
	wantEqual(t, "whether the agents only observe", []bool{true, true}, each(c.nodes, observes))

	for _, node := range c.nodes {
		labtest.Eventually(t, "the pod to show the unit's first line", func() error { return podLogSays(c.lab, node, "Starting "+agentUnit) })
	}

	c.sh(t, commands(t, "Install on OpenShift"))
	wantEqual(t, "whether the agents only observe", []bool{false, false}, each(c.nodes, observes))
	c.sh(t, "oc kubelet status worker --watch")
	wantEqual(t, "the nodes", before, c.disturbances(t))
}

func (c openShift) setImage(name string) {
	c.lab.Kubectl("-n", api.Namespace, "set", "image", "daemonset/kubelet-agent", "agent="+name)
}

const awaitDaemonSet = "oc -n kubelet-agent rollout status daemonset/kubelet-agent"

func (c openShift) upgrade(t *testing.T) {
	c.sh(t, "oc annotate machineconfigpool worker "+api.AnnotationSoak+"=1s")
	c.lab.Apply(liveConfig)
	c.sh(t, "oc kubelet status worker --watch")
	for _, node := range c.nodes {
		wantReservation(t, node, "700m", "2Gi")
	}
	before, states := c.disturbances(t), each(c.nodes, (*labtest.Node).State)
	if !strings.Contains(c.nodes[1].Sh("kubelet-agent status"), faultyUnit) {
		t.Fatal("the node's history lacks its recovery")
	}

	c.setImage(importAgent(t, buildAgent(t, "v1.1.0"), "v1.1.0", c.nodes...))
	c.sh(t, awaitDaemonSet)
	wantEqual(t, "the running agents", []string{"v1.1.0", "v1.1.0"}, each(c.nodes, runningVersion))
	wantEqual(t, "the nodes", before, c.disturbances(t))
	wantEqual(t, "the Nodes' annotations", states, each(c.nodes, (*labtest.Node).State))
	if status := c.nodes[1].Sh("kubelet-agent status"); !strings.Contains(status, faultyUnit) || !strings.Contains(status, states[1].Current) {
		t.Errorf("the new agent has lost the node's history or revision:\n%s", status)
	}
}

func (c openShift) upgradeToBroken(t *testing.T) {
	agent := func(n *labtest.Node) string { return n.Property(agentUnit, "InvocationID") }
	before, agents := c.disturbances(t), each(c.nodes, agent)
	c.setImage(importAgent(t, buildAgent(t, "v1.2.0", "broken.go"), "v1.2.0", c.nodes...))

	var tried int
	labtest.Eventually(t, "a node to put its old agent back", func() error {
		tried = slices.IndexFunc(c.nodes, func(n *labtest.Node) bool {
			return podLogSays(c.lab, n, "exited with status 3; the old one is back in service") == nil
		})
		if tried < 0 {
			return errors.New("no pod says so")
		}
		return podLogSays(c.lab, c.nodes[tried], "this build is broken")
	})
	wantEqual(t, "the running agents", []string{"v1.1.0", "v1.1.0"}, each(c.nodes, runningVersion))
	const twoProbes = 11 * time.Second
	labtest.Consistently(t, twoProbes, "the rollout's stop", func() error {
		if pod, ready := agentPod(c.lab, c.nodes[tried]); ready || agent(c.nodes[1-tried]) != agents[1-tried] {
			return fmt.Errorf("%s is Ready (%t), or the other node's agent was restarted", pod, ready)
		}
		return nil
	})

	c.setImage("localhost/kubelet-agent:v1.1.0")
	c.sh(t, awaitDaemonSet)
	wantEqual(t, "the nodes", before, c.disturbances(t))
}

func (c openShift) uninstall(t *testing.T) {
	before := each(c.nodes, kubeletStarts)
	for _, node := range c.nodes {
		node.Annotate(map[string]string{api.AnnotationHold: "true"})
	}
	if output, err := c.try("oc kubelet uninstall"); err == nil || !strings.Contains(output, "still have a revision (worker-0, worker-1)") {
		t.Fatalf("got %v\n%s", err, output)
	}
	wantEqual(t, "the running agents", []string{"v1.1.0", "v1.1.0"}, each(c.nodes, runningVersion))

	c.sh(t, "oc annotate nodes --all "+api.AnnotationHold+"-")
	removal := make(chan error, 1)
	script := strings.ReplaceAll(commands(t, "Remove"), "standalone", "openshift") // as the guide says to
	go func() {
		_, err := c.try(script)
		removal <- err
	}()
	mostAtOnce := 0
	for {
		select {
		case err := <-removal:
			check(t, err)
			wantEqual(t, "the most nodes that changed at once", 1, mostAtOnce)
			wantEqual(t, "kubelet's starts", []int{before[0] + 1, before[1] + 1}, each(c.nodes, kubeletStarts))
			return
		case <-time.After(200 * time.Millisecond):
			mostAtOnce = max(mostAtOnce, c.changing(t))
		}
	}
}

// changing counts, in one read, the nodes that have yet to take their desired revision.
func (c openShift) changing(t *testing.T) (count int) {
	nodes, err := c.lab.Client.CoreV1().Nodes().List(t.Context(), metav1.ListOptions{})
	check(t, err)
	for _, node := range nodes.Items {
		if state := api.ReadNodeState(node.Annotations); state.Desired.Revision != state.Current {
			count++
		}
	}
	return count
}
