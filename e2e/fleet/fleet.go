// Package fleet writes configs and pools in a lab, and reads what became
// of them. It also holds the cases that must come out alike for a KubeletConfig
// in a standalone cluster and a LiveKubeletConfig beside the Machine Config Operator.
//
// Only tests may import it.
package fleet

import (
	"context"
	"fmt"
	"strings"
	"testing"

	mcfgv1 "github.com/openshift/api/machineconfiguration/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/kubelet-agent/kubelet-agent/api"
	"github.com/kubelet-agent/kubelet-agent/e2e/labtest"
	"github.com/kubelet-agent/kubelet-agent/internal/pool/record"
)

var poolResource = mcfgv1.GroupVersion.WithResource("machineconfigpools")

// Cluster is the package's lab, with the product running in it.
type Cluster struct {
	*labtest.Lab
	t testing.TB
}

// Wrap returns the cluster as it is.
func Wrap(t testing.TB) *Cluster {
	t.Helper()
	return &Cluster{Lab: labtest.Get(t), t: t}
}

// Get returns an idle cluster, whose pool worker does not soak and takes all
// its nodes at once. When the test ends its configs and custom pools are removed.
func Get(t testing.TB) *Cluster {
	t.Helper()
	c := Wrap(t)
	labtest.Eventually(t, "the pool worker", func() error {
		_, err := c.TryKubectl("annotate", "--overwrite", "mcp", "worker", api.AnnotationSoak+"=0s", api.AnnotationMaxUnavailable+"=100%")
		return err
	})
	t.Cleanup(func() {
		if t.Failed() {
			pools, _ := c.TryKubectl("--namespace", api.Namespace, "get", "mcp,configmap/rollout-worker", "--output=yaml") // only to explain
			t.Logf("the controller's log:\n%s\n%s", c.ControllerLog(), pools)
		}
		for _, kind := range []Kind{KubeletConfig, LiveKubeletConfig} {
			c.Must(c.Dynamic.Resource(kind.Resource()).DeleteCollection(context.Background(), metav1.DeleteOptions{}, metav1.ListOptions{}))
		}
		c.Must(c.Dynamic.Resource(poolResource).DeleteCollection(context.Background(), metav1.DeleteOptions{},
			metav1.ListOptions{LabelSelector: "!machineconfiguration.openshift.io/mco-built-in"}))
	})
	c.shortenSettleTime()
	c.Settle()
	return c
}

// shortenSettleTime shortens the time for which each restart of kubelet is watched.
func (c *Cluster) shortenSettleTime() {
	c.t.Helper()
	nodes, err := c.Raw.Nodes()
	c.Must(err)
	const env = "/etc/kubelet-agent/env"
	for _, each := range nodes {
		if node := c.Node(each.Name); !node.Exists(env) {
			node.WriteFile(env, "KUBELET_AGENT_ARGS=--settle=1s\n")
			node.Sh("systemctl restart kubelet-agent")
		}
	}
}

// Must ends the test on an error.
func (c *Cluster) Must(err error) {
	c.t.Helper()
	if err != nil {
		c.t.Fatal(err)
	}
}

// Label puts a label on an object such as node/worker-0, until the test ends.
func (c *Cluster) Label(object, key, value string) {
	c.t.Helper()
	c.Kubectl("label", "--overwrite", object, key+"="+value)
	c.t.Cleanup(func() { c.Kubectl("label", object, key+"-") })
}

// Settle waits until the controller has seen every config and pool as it is
// now, and every pool's nodes all have its target.
func (c *Cluster) Settle() {
	c.t.Helper()
	labtest.Eventually(c.t, "every pool to be updated", func() error {
		var inputs []metav1.Object
		var pools []string
		for _, resource := range []schema.GroupVersionResource{KubeletConfig.Resource(), LiveKubeletConfig.Resource(), poolResource} {
			list, err := c.Dynamic.Resource(resource).List(context.Background(), metav1.ListOptions{})
			if err != nil {
				return err
			}
			for i := range list.Items {
				inputs = append(inputs, &list.Items[i])
				if resource == poolResource {
					pools = append(pools, list.Items[i].GetName())
				}
			}
		}
		for _, name := range pools {
			r, err := c.Record(name)
			switch {
			case err != nil:
				return err
			case r.Status.Inputs != record.Inputs(inputs):
				return fmt.Errorf("pool %s has not seen the last change", name)
			case r.Status.Phase != record.PhaseUpdated:
				return fmt.Errorf("pool %s is %s: %s %v", name, r.Status.Phase, r.Status.Message, r.Status.Notes)
			}
		}
		return nil
	})
}

func get[T any](c *Cluster, resource schema.GroupVersionResource, name string) *T {
	c.t.Helper()
	object, err := c.Dynamic.Resource(resource).Get(context.Background(), name, metav1.GetOptions{})
	c.Must(err)
	typed := new(T)
	c.Must(runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, typed))
	return typed
}

// Pool reads a pool into OpenShift's own type.
func (c *Cluster) Pool(name string) *mcfgv1.MachineConfigPool {
	c.t.Helper()
	return get[mcfgv1.MachineConfigPool](c, poolResource, name)
}

// Config reads a config of either kind, for they have one shape.
func (c *Cluster) Config(kind Kind, name string) *api.LiveKubeletConfig {
	c.t.Helper()
	return get[api.LiveKubeletConfig](c, kind.Resource(), name)
}

// WaitConfig waits until a config's condition, written as "Success=True", has a message with all the phrases.
func (c *Cluster) WaitConfig(kind Kind, name, condition string, phrases ...string) {
	c.t.Helper()
	conditionType, status, _ := strings.Cut(condition, "=")
	labtest.Eventually(c.t, condition+" on "+name, func() error {
		config := c.Config(kind, name)
		got := meta.FindStatusCondition(config.Status.Conditions, conditionType)
		if got == nil || string(got.Status) != status || config.Status.ObservedGeneration != config.Generation {
			return fmt.Errorf("its status is %+v", config.Status)
		}
		return labtest.Says(got.Reason+": "+got.Message, phrases...)
	})
}
