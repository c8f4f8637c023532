package scale

import (
	"fmt"
	"syscall"
	"testing"
	"time"

	kstatus "sigs.k8s.io/cli-utils/pkg/kstatus/status"

	"github.com/kubelet-agent/kubelet-agent/api"
	configs "github.com/kubelet-agent/kubelet-agent/e2e/fleet"
	"github.com/kubelet-agent/kubelet-agent/e2e/labtest"
	"github.com/kubelet-agent/kubelet-agent/internal/pool/record"
)

// expectAsk wants the controller to ask that node, and no other.
func (c *cluster) expectAsk(node int) ask {
	c.t.Helper()
	a := c.take(1)[0]
	if a.node != nodeName(node) {
		c.t.Fatalf("%s was asked for %s, want %s", a.node, a.revision, nodeName(node))
	}
	return a
}

func TestOneConfigGoesThroughThePoolsInOrderAndAHaltStopsTheRest(t *testing.T) {
	const dev, infra, worker = 0, 1, 2
	c := newCluster(t, 3)
	gitops, kind := configs.Wrap(t), configs.KubeletConfig
	c.lab.Apply(configs.Pool("dev", "") + configs.Pool("infra", "") + configs.Pool("vacant", ""))
	for node, pool := range []string{dev: "dev", infra: "infra"} {
		c.lab.Kubectl("label", "node", nodeName(node), "node-role.kubernetes.io/"+pool+"=")
		c.serve(1) // the pool's empty revision
	}
	for pool, after := range map[string]string{"infra": "dev", "vacant": "infra", "worker": "vacant"} {
		c.lab.Kubectl("annotate", "mcp", pool, api.AnnotationAfter+"="+after)
	}
	gitops.Settle()

	c.change()
	for _, node := range []int{dev, infra, worker} {
		a := c.expectAsk(node)
		gitops.WaitKstatus(kind, "density", kstatus.InProgressStatus, "a canary is trying "+a.revision, "pool vacant: the pool has no nodes")
		if node == dev {
			c.lab.WaitPool("worker", "Updating=True", "Waiting", "waiting for pool infra and pool dev")
		}
		must(t, c.finish(a))
	}
	gitops.WaitKstatus(kind, "density", kstatus.CurrentStatus)

	c.change()
	a := c.expectAsk(dev)
	attempt := c.lab.Kubectl("get", "node", a.node, `--output=jsonpath={.metadata.annotations.kubelet-agent\.io/attempt}`)
	must(t, c.annotate(a.node, map[string]string{api.AnnotationFailedConfig: a.revision + "/" + attempt, api.AnnotationReason: "RolledBack: kubelet exited"}))
	gitops.WaitKstatus(kind, "density", kstatus.FailedStatus, "pool dev: node "+a.node+": RolledBack")
	out := labtest.Plugin(t, "status --watch --timeout="+labtest.Patience.String()).Expect(1).Output()
	must(t, labtest.Says(out, "infra: 0 of 1 nodes", "worker: 0 of 1 nodes", "waiting for pool dev, which has stopped (Halted)"))
	if labtest.Says(out, "timeout") == nil {
		t.Errorf("the watch did not end by itself: %s", out)
	}
	c.take(0)

	// No webhook is reachable here.
	c.lab.Kubectl("annotate", "mcp", "vacant", "--overwrite", api.AnnotationAfter+"=worker,gone")
	c.lab.WaitPool("vacant", "Degraded=True", "cycle: vacant after worker after vacant", `there is no pool "gone"`)
	c.lab.WaitPool("worker", "Degraded=True", "cycle: worker after vacant after worker")
	c.take(0)
}

func TestAConfigIsNeverCurrentForTheRolloutBefore(t *testing.T) {
	c := newCluster(t, 1)
	gitops, kind := configs.Wrap(t), configs.KubeletConfig
	notCurrent := func() error {
		if got, err := gitops.Kstatus(kind, "density"), gitops.KubectlWait(kind, "density"); got.Status != kstatus.InProgressStatus || err == nil {
			return fmt.Errorf("kstatus says %s, and kubectl wait %w", got.Status, err)
		}
		return nil
	}
	// The first change creates the config, and the second edits it.
	for range 2 {
		c.controller.signal(syscall.SIGSTOP)
		c.change()
		must(t, notCurrent())
		c.controller.signal(syscall.SIGCONT)
		a := c.next()
		gitops.WaitConfig(kind, "density", "Reconciling=True", api.ConfigCanary)
		must(t, notCurrent())
		must(t, c.finish(a))
		gitops.WaitKstatus(kind, "density", kstatus.CurrentStatus)
	}

	// A damaged pin stops the pool's syncs, so its record is as old as a stale cache could have it.
	// That record has the very revision that the config renders again, and must still not count.
	pin := []string{"--namespace", api.Namespace, "configmap", record.PinName("worker")}
	c.lab.Kubectl(append([]string{"create"}, pin...)...)
	c.change()
	c.maxPods -= 2
	c.change()
	gitops.WaitConfig(kind, "density", "Reconciling=True", api.ConfigPending)
	must(t, notCurrent())
	c.lab.Kubectl(append([]string{"delete"}, pin...)...)
	gitops.WaitKstatus(kind, "density", kstatus.CurrentStatus)

	c.lab.Kubectl("patch", "mcp/worker", "--type=merge", `--patch={"spec":{"paused":true}}`)
	gitops.Settle()
	must(t, gitops.KubectlWait(kind, "density"))
	c.change()
	gitops.WaitConfig(kind, "density", "Ready=False", api.ConfigPaused)
	must(t, notCurrent())
}

func TestInDepthARolloutBeginsByItselfWhenItsWindowOpens(t *testing.T) {
	c := newCluster(t, 1)
	gitops := configs.Wrap(t)
	opens := time.Now().Add(time.Minute + 20*time.Second).Truncate(time.Minute)
	c.lab.Kubectl("annotate", "mcp/worker", api.AnnotationWindowDuration+"=1h",
		api.AnnotationWindow+"=CRON_TZ=Asia/Kolkata "+opens.In(time.FixedZone("", 5*3600+1800)).Format("4 15 * * *"))
	gitops.Settle()
	c.change()
	gitops.WaitConfig(configs.KubeletConfig, "density", "Reconciling=True", api.ConfigWaitingForWindow)
	out := labtest.Plugin(t, "status").Expect(0).Output()
	must(t, labtest.Says(out, "Waiting", "window, which opens at", "IST"))
	if a := c.next(); a.at.Before(opens) {
		t.Errorf("the node was asked at %s, and the window opens at %s", a.at, opens)
	}
}
