package fleet

import (
	"fmt"
	"time"

	"github.com/google/go-cmp/cmp"
	kubeletv1beta1 "k8s.io/kubelet/config/v1beta1"

	"github.com/kubelet-agent/kubelet-agent/api"
	"github.com/kubelet-agent/kubelet-agent/e2e/labtest"
)

// Configz is what a kubelet runs.
type Configz = kubeletv1beta1.KubeletConfiguration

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
	base *Configz

	cluster *Cluster
}

// Kubelet notes what a node runs now as its base config.
func (c *Cluster) Kubelet(node string) *Kubelet {
	c.t.Helper()
	n := c.Node(node)
	isBase := func(revision string) bool { return revision == "" || api.IsEmptyRevisionName(revision) }
	labtest.Eventually(c.t, node+" to run its base config", func() error {
		if state := n.State(); !isBase(state.Current) || !isBase(state.Desired.Revision) {
			return fmt.Errorf("its state is %+v", state)
		}
		return nil
	})
	return &Kubelet{Node: n, base: n.Configz(), cluster: c}
}

// Check compares all that kubelet runs with its base config and these changes.
func (k *Kubelet) Check(changes ...Change) error {
	want := k.base.DeepCopy()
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
