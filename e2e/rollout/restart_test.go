package rollout

import (
	"fmt"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubelet-agent/kubelet-agent/api"
	"github.com/kubelet-agent/kubelet-agent/e2e/fleet"
	"github.com/kubelet-agent/kubelet-agent/e2e/labtest"
	"github.com/kubelet-agent/kubelet-agent/internal/names"
)

func TestNextNodeWaitsForAPodThatTheRestartMadeUnready(t *testing.T) {
	t.Parallel()
	p := newPool(t, "probing", 2)
	first, second := p.nodes[0], p.nodes[1]
	pod := labtest.Pod("slow-to-be-ready", first.Name)
	// A restarted kubelet counts the successes anew, for longer than the agent's settle time.
	pod.Spec.Containers[0].ReadinessProbe = &corev1.Probe{
		ProbeHandler:  corev1.ProbeHandler{Exec: &corev1.ExecAction{Command: []string{"true"}}},
		PeriodSeconds: 2, TimeoutSeconds: 10, SuccessThreshold: 8,
	}
	p.lab.RunPod(pod)
	p.expectDiff(`{maxPods: 200}`, "unready for a moment")

	since := time.Now()
	p.configure(`{maxPods: 200}`)
	p.waitUpdated()

	readyAgain, err := time.Parse(time.RFC3339,
		p.lab.Kubectl("get", "pod", pod.Name, `--output=jsonpath={.status.conditions[?(@.type=="Ready")].lastTransitionTime}`))
	p.must(err)
	if readyAgain.Before(since) {
		t.Skip("this kubelet keeps a pod Ready through a restart")
	}
	if asked := p.writesBy(names.Controller, second, since); len(asked) == 0 || asked[0].Time.Before(readyAgain) {
		t.Errorf("the pod was Ready again at %v, and the writes to the next node were %+v", readyAgain, asked)
	}
}

func TestKubeletThatGoesDownAfterItsChangeFailsTheWatchBeforeTheNodeTurnsNotReady(t *testing.T) {
	t.Parallel()
	p := newPool(t, "stopped", 1)
	node := p.nodes[0]
	p.configure(`{maxPods: 200}`)
	p.waitUpdated()

	node.Sh("systemctl stop kubelet")
	labtest.AwaitPlugin(t, "status --watch "+p.name, 1, string(api.CodeStoppedByOperator))
	if ready := node.Condition(corev1.NodeReady); ready.Status != corev1.ConditionTrue {
		t.Errorf("the watch failed only once the node controller had noticed: %s", ready.Message)
	}
	node.Sh("systemctl start kubelet")
	labtest.AwaitPlugin(t, "status --watch "+p.name, 0)
}

func TestLimitThatRunningPodsKeepIsSaidToBeForNewPodsOnly(t *testing.T) {
	t.Parallel()
	const change, mark = `{podPidsLimit: 2048}`, "new pods only"
	p := newPool(t, "limited", 1)
	node := p.nodes[0]
	old := p.lab.RunPod(labtest.Pod("older-than-the-limit", node.Name))

	p.expectDiff(change, "podPidsLimit", mark)
	p.configure(change)
	p.waitUpdated()
	fleet.Wrap(t).WaitConfig(fleet.KubeletConfig, p.name, "Success=True", mark+": podPidsLimit")
	p.must(labtest.Says(labtest.Plugin(t, "explain "+node.Name+" podPidsLimit").Expect(0).Output(), "2048", mark))

	young := p.lab.RunPod(labtest.Pod("younger-than-the-limit", node.Name))
	for pod, want := range map[*corev1.Pod]string{old: "4096", young: "2048"} {
		slice := "*pod" + strings.ReplaceAll(string(pod.UID), "-", "_") + ".slice"
		if got := node.Sh(fmt.Sprintf("cat $(find /sys/fs/cgroup -path '%s/pids.max')", slice)); got != want {
			t.Errorf("the kernel allows %s %q processes, want %s", pod.Name, got, want)
		}
	}
}

// expectDiff previews the pool's one config.
func (p *pool) expectDiff(kubeletConfig string, phrases ...string) {
	p.t.Helper()
	diff := labtest.PluginWithInput(p.t, p.config(kubeletConfig), "diff --filename=-").Expect(0)
	p.must(labtest.Says(diff.Output(), phrases...))
}
