package founding_test

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/kubelet-agent/kubelet-agent/e2e/fleet"
	"github.com/kubelet-agent/kubelet-agent/e2e/labtest"
	"github.com/kubelet-agent/kubelet-agent/internal/dev/lab"
)

// BenchmarkKubectlApplyToNodeStatus times the whole path, from the start of kubectl
// and through both webhooks. The API server's audit log says where the time went.
func BenchmarkKubectlApplyToNodeStatus(b *testing.B) {
	c := fleet.Get(b)
	managed, plain := c.Node("worker-0"), c.Node("worker-1")
	// The baseline's node has the same pods, but is in a pool with no config, and runs no agent.
	c.Apply(`{"apiVersion": "machineconfiguration.openshift.io/v1", "kind": "MachineConfigPool",
		"metadata": {"name": "plain"}, "spec": {"nodeSelector": {"matchLabels": {"plain": ""}}}}`)
	c.Label("node/"+plain.Name, "plain", "")
	c.Settle()
	plain.Sh("systemctl stop kubelet-agent")
	defer plain.Sh("systemctl start kubelet-agent")

	file, maxPods := filepath.Join(b.TempDir(), "config.yaml"), 100
	for _, way := range []struct{ name, flag string }{{"client-side", "--server-side=false"}, {"server-side", "--server-side"}} {
		b.Run(way.name, func(b *testing.B) {
			c := fleet.Wrap(b)
			managed, plain := c.Node(managed.Name), c.Node(plain.Name)
			var inKubectl, inController, afterKubectl []time.Duration
			bare := labtest.Compare(b, func(int) time.Duration {
				maxPods++
				return plain.EditAndRestart(maxPods)
			}, func(int) time.Duration {
				config := fleet.KubeletConfig.Config(way.name, fleet.Workers, fmt.Sprint("maxPods: ", maxPods))
				c.Must(os.WriteFile(file, []byte(config), 0o600))
				var began time.Time
				took := managed.UntilShown(maxPods, func() time.Time {
					began = time.Now()
					c.Kubectl("apply", way.flag, "--filename", file)
					return began
				})
				c.Settle()

				writes := c.Writes(began)
				arrival := func(resource string) time.Duration {
					i := slices.IndexFunc(writes, func(w lab.Write) bool { return w.Resource == resource && w.Subresource == "" })
					return writes[i].Time.Sub(began)
				}
				written := arrival("kubeletconfigs")
				inKubectl, inController = append(inKubectl, written), append(inController, arrival("nodes")-written)
				afterKubectl = append(afterKubectl, took-written)
				return took
			})
			b.ReportMetric(labtest.Median(inKubectl[1:]).Seconds(), "kubectl-s")       // until its write arrives
			b.ReportMetric(labtest.Median(inController[1:]).Seconds(), "controller-s") // from then until the Node's patch does
			b.ReportMetric(labtest.Median(afterKubectl[1:]).Seconds()/bare.Seconds(), "from-write/bare")
			c.Kubectl("delete", "--filename", file)
			c.Settle()
		})
	}
}
