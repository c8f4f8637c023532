package rollout

import (
	"context"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/kubelet-agent/kubelet-agent/api"
	"github.com/kubelet-agent/kubelet-agent/e2e/labtest"
	"github.com/kubelet-agent/kubelet-agent/internal/names"
)

func TestUndoPassesAPauseAndACordonAndHoldsUntilItIsEnded(t *testing.T) {
	t.Parallel()
	p := newPool(t, "undone", 2)
	p.annotate(api.AnnotationMaxUnavailable, "2")
	p.configure(`{maxPods: 200}`)
	p.waitUpdated()
	p.configure(`{maxPods: 190}`)
	p.waitUpdated()

	p.annotate(api.AnnotationMaxUnavailable, "1")
	p.lab.Kubectl("cordon", p.nodes[1].Name)
	p.lab.Kubectl("patch", "machineconfigpool", p.name, "--type=merge", "--patch", `{"spec": {"paused": true}}`)
	p.awaitController()
	p.configure(`{maxPods: 200}`)
	p.lab.WaitPool(p.name, "Updated=False", "Paused", "kubectl kubelet undo "+p.name)
	p.expectPlugin("undo", "Updated")
	p.expectMaxPods(200, 200)
	if state := p.nodes[0].State(); !state.Undo {
		t.Errorf("the agent is not told that this is an undo: %+v", state)
	}

	// A tool puts the bad config back.
	p.lab.Kubectl("uncordon", p.nodes[1].Name)
	p.lab.Kubectl("patch", "machineconfigpool", p.name, "--type=merge", "--patch", `{"spec": {"paused": false}}`)
	p.write(`{maxPods: 190}`)
	p.expectUndone()
	p.expectMaxPods(200, 200)

	p.annotate(api.AnnotationSoak, "1h")
	p.awaitController()
	p.expectPlugin("retry", "follows its configs")
	p.lab.WaitPool(p.name, "Updating=True", "Soaking")
	p.expectMaxPods(190, 200)

	p.changeTarget(func() {
		p.lab.Kubectl("delete", "kubeletconfig", p.name, "--as=night-shift", "--as-group=system:masters")
	})
	p.waitUpdated()
	p.expectPlugin("history", "KubeletConfig/undone added by", "maxPods: 200 -> 190", "Reverted", "KubeletConfig/undone deleted by night-shift")
}

// The other tests wait for this one, since they need the controller.
func TestUndoWorksWhileTheControllerIsDownAndItsHistoryOutlastsThat(t *testing.T) {
	p := newPool(t, "headless", 2)
	p.annotate(api.AnnotationMaxUnavailable, "2")
	p.configure(`{maxPods: 200}`)
	p.waitUpdated()
	p.deploy(2)
	p.annotate(api.AnnotationMaxUnavailable, "1")
	p.annotate(api.AnnotationDisruption, string(api.DisruptionDrain))
	p.awaitForecasts()
	before, since := p.readyPods(), time.Now()

	scale := func(replicas string) {
		p.lab.Kubectl("scale", "--namespace", api.Namespace, "deployment", names.Controller, "--replicas="+replicas)
	}
	restart := func() {
		scale("1")
		labtest.Eventually(t, "the controller", func() error { return p.lab.Raw.CheckProduct(context.Background()) })
	}
	t.Cleanup(restart)
	scale("0")
	p.waitUntil("the controller to stop", func() bool { return len(p.pods(api.Namespace, "app.kubernetes.io/name="+names.Controller)) == 0 })

	p.expectPlugin("undo", "The controller is down", "Updated")
	p.expectMaxPods(baseMaxPods, baseMaxPods)
	p.expectReplaced(before)
	p.expectOneAtATime(since)

	restart()
	p.annotate(api.AnnotationDisruption, string(api.DisruptionAuto))
	p.expectUndone()
	p.expectPlugin("history", "KubeletConfig/headless added by", "Undone", "undo by")
	p.expectMaxPods(baseMaxPods, baseMaxPods)
}

// expectUndone checks that a pipeline's watch fails, though the pool is Updated.
func (p *pool) expectUndone() {
	p.t.Helper()
	p.plugin("status --watch").Expect(1, "Updated", "pinned")
}

// expectOneAtATime checks by the audit log that the first node's agent had finished before the second's began.
func (p *pool) expectOneAtATime(since time.Time) {
	var order []string
	for _, write := range p.lab.Writes(since) {
		if write.Resource == "nodes" && strings.HasPrefix(write.Name, p.name) && strings.HasPrefix(write.UserAgent, names.Agent+"/") {
			order = append(order, write.Name)
		}
	}
	if got, want := slices.Compact(order), []string{p.nodes[0].Name, p.nodes[1].Name}; !slices.Equal(got, want) {
		p.t.Errorf("the agents reported in the order %v", got)
	}
}
