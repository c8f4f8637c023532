// Package scale tests and measures the controller against a real API server with
// more nodes than a lab can boot: Node objects, whose agents the test plays.
package scale

import (
	"context"
	"fmt"
	"strconv"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/yaml"

	"github.com/kubelet-agent/kubelet-agent/api"
	"github.com/kubelet-agent/kubelet-agent/e2e/labtest"
	"github.com/kubelet-agent/kubelet-agent/internal/dev/lab"
	"github.com/kubelet-agent/kubelet-agent/internal/pool/record"
)

func TestMain(m *testing.M) { labtest.Main(m, lab.Options{NoAudit: true}) }

const (
	samples = 15
	// pause lets the work that follows one sample end before the next begins.
	pause = 300 * time.Millisecond
	// idlePeriod spans the controller's longest timer.
	idlePeriod = 16 * time.Second
)

var kubeletConfigs = schema.GroupVersionResource{Group: "machineconfiguration.openshift.io", Version: "v1", Resource: "kubeletconfigs"}

func TestChangeCostsOneWritePerNodeAndIdlingNone(t *testing.T) {
	c := newCluster(t, 50)
	configWrites := c.writes("kubeletconfigs")
	if _, writes := c.rollOut(); writes != 50 {
		t.Errorf("the controller wrote %v times to 50 nodes", writes)
	}
	if writes := c.idleWrites(); writes != 0 {
		t.Errorf("the idle controller wrote %v times", writes)
	}
	// Its creation, each tenth of the nodes, and a few phases.
	if writes := c.writes("kubeletconfigs") - configWrites; writes > 16 {
		t.Errorf("the config was written %v times", writes)
	}
	if states := sum(t, c.controller.metrics(), `(?m)^kubelet_agent_node_state\{.*state="Done"\} (\S+)`); states != 50 {
		t.Errorf("the metrics show %v nodes as Done, want 50", states)
	}
}

// BenchmarkRollout reports times as multiples of the round trip of one Node patch.
func BenchmarkRollout(b *testing.B) {
	var cpuAt500 time.Duration
	for _, size := range []int{50, 500, 5000} {
		b.Run(strconv.Itoa(size), func(b *testing.B) {
			c := newCluster(b, size)
			cpu, writes := c.rollOut()
			cpu /= time.Duration(size)
			b.ReportMetric(cpu.Seconds()*1000, "cpu-ms/node")
			b.ReportMetric(writes/float64(size), "writes/node")
			if size == 500 {
				cpuAt500 = cpu
			} else if cpuAt500 > 0 {
				b.ReportMetric(float64(cpu)/float64(cpuAt500), "cpu/cpu-at-500")
			}
			b.ReportMetric(c.idleWrites(), "idle-writes")

			roundTrip := c.roundTrip()
			b.ReportMetric(roundTrip.Seconds()*1000, "patch-ms")
			b.ReportMetric(float64(c.toCanary())/float64(roundTrip), "canary/patch")
			b.ReportMetric(float64(c.toNextNode())/float64(roundTrip), "next-node/patch")

			c.controller.metrics() // a scrape is part of the peak
			b.ReportMetric(c.controller.peakMB(), "peak-MB")
			b.ReportMetric(0, "ns/op")
		})
	}
}

// cluster is a fleet in the pool worker, with a budget of 10% and no soak.
type cluster struct {
	*fleet
	lab        *labtest.Lab
	controller *controller
	maxPods    int
	// canary has been asked for an unproved revision, and has not answered.
	canary ask
}

func newCluster(t testing.TB, size int) *cluster {
	l := labtest.Get(t)
	l.InstallAPI()
	t.Cleanup(func() {
		l.Kubectl("delete", "kubeletconfigs,machineconfigpools,machineconfigs", "--all")
		l.Kubectl("delete", "configmaps", "--all", "--namespace", api.Namespace)
	})
	c := &cluster{fleet: newFleet(t, l, size), lab: l, maxPods: 200}
	c.controller = startController(t)
	c.serve(size) // the empty revision
	c.waitUpdated(api.EmptyRevisionName("worker"))
	l.Kubectl("annotate", "machineconfigpool", "worker", api.AnnotationSoak+"=0s", api.AnnotationMaxUnavailable+"=10%")
	return c
}

// change writes a new config, and returns with the API server's reply.
func (c *cluster) change() {
	c.maxPods++
	config := &unstructured.Unstructured{}
	must(c.t, yaml.Unmarshal(fmt.Appendf(nil, `
apiVersion: machineconfiguration.openshift.io/v1
kind: KubeletConfig
metadata: {name: density}
spec:
  machineConfigPoolSelector:
    matchLabels: {pools.operator.machineconfiguration.openshift.io/worker: ""}
  kubeletConfig: {maxPods: %d}`, c.maxPods), config))
	_, err := c.lab.Dynamic.Resource(kubeletConfigs).Apply(c.t.Context(), "density", config, metav1.ApplyOptions{FieldManager: "test"})
	must(c.t, err)
}

func (c *cluster) waitUpdated(revision string) {
	labtest.Eventually(c.t, "the pool to be updated", func() error {
		rec, err := c.lab.Record("worker")
		if err == nil && (rec.Target != revision || rec.Status.Phase != record.PhaseUpdated) {
			err = fmt.Errorf("%s: %s", rec.Status.Phase, rec.Status.Message)
		}
		return err
	})
}

// writes counts the requests to change these resources, as the API server saw them.
func (c *cluster) writes(resources string) float64 {
	metrics, err := c.client.CoreV1().RESTClient().Get().AbsPath("/metrics").DoRaw(context.Background())
	must(c.t, err)
	return sum(c.t, string(metrics), `(?m)^apiserver_request_total\{.*resource="(?:`+resources+`)".*verb="(?:POST|PUT|PATCH|APPLY|DELETE)".*\} (\S+)`)
}

// rollOut takes one change to every node, and returns what that cost the controller.
func (c *cluster) rollOut() (cpu time.Duration, nodeWrites float64) {
	const agentWrites = 2
	nodeWrites, cpu = c.writes("nodes"), c.controller.cpu()
	c.change()
	canary := c.next()
	c.asks <- canary
	c.serve(c.size)
	c.waitUpdated(canary.revision)
	return c.controller.cpu() - cpu, c.writes("nodes") - nodeWrites - float64(agentWrites*c.size)
}

// idleWrites leaves out the leader's Lease.
func (c *cluster) idleWrites() float64 {
	const ours = "nodes|configmaps|secrets|events|machineconfig[a-z]*|[a-z]*kubeletconfigs|[a-z]*webhookconfigurations"
	c.lab.WaitPool("worker", "Updated=True")
	before := -1.0
	labtest.Eventually(c.t, "the last writes of the rollout", func() error {
		time.Sleep(2 * time.Second) // status writes are a second apart
		if now := c.writes(ours); now != before {
			before = now
			return fmt.Errorf("%v writes so far", now)
		}
		return nil
	})
	time.Sleep(idlePeriod)
	return c.writes(ours) - before
}

func (c *cluster) median(count int, measure func(i int) time.Duration) time.Duration {
	times := make([]time.Duration, count)
	for i := range times {
		time.Sleep(pause)
		times[i] = measure(i)
	}
	return labtest.Median(times)
}

func (c *cluster) roundTrip() time.Duration {
	return c.median(samples, func(i int) time.Duration {
		start := time.Now()
		must(c.t, c.annotate(nodeName(i), map[string]string{"example.com/probe": "set"}))
		return time.Since(start)
	})
}

// toCanary times from the reply to a config's write to the canary's desiredConfig.
func (c *cluster) toCanary() time.Duration {
	return c.median(samples, func(int) time.Duration {
		c.change()
		replied := time.Now()
		c.canary = c.next()
		return c.canary.at.Sub(replied)
	})
}

// toNextNode times from a node's currentConfig to the next node's desiredConfig,
// with every slot taken. The nodes that it leaves busy can be served afterwards.
func (c *cluster) toNextNode() time.Duration {
	must(c.t, c.finish(c.canary))
	var busy []ask
	for range c.size / 10 {
		busy = append(busy, c.next())
	}
	defer func() {
		for _, a := range busy[samples:] {
			c.asks <- a
		}
	}()
	return c.median(samples, func(i int) time.Duration {
		must(c.t, c.finish(busy[i]))
		replied := time.Now()
		busy = append(busy, c.next())
		return busy[len(busy)-1].at.Sub(replied)
	})
}
