package apply_test

import (
	"strings"
	"testing"
	"time"

	"github.com/kubelet-agent/kubelet-agent/api"
	"github.com/kubelet-agent/kubelet-agent/internal/dev/lab"
)

func TestNodeFallsBackWhenTheRevisionsRuntimeSocketIsGoneAfterABoot(t *testing.T) {
	n := start(t, lab.RHCOS422)
	n.shortenRestartDelay()
	base := n.Configz()
	n.Sh("ln -s /run/containerd/containerd.sock /run/cri.sock")
	n.apply("kubeletConfig: {containerRuntimeEndpoint: 'unix:///run/cri.sock'}")

	n.Reboot()
	n.fallsBack()
	expect(t, "configz", n.Configz(), base)
	n.lab.RunPod(n.pod("new"))
}

func TestFallbackDoesNotRepeatAnAttemptThatWasRolledBack(t *testing.T) {
	n := start(t, lab.RHCOS422)
	n.shortenRestartDelay()
	n.apply("kubeletConfig: {maxPods: 111}")
	n.ask(fatal)
	n.fails(api.CodeRolledBack, "NoSuchGate")

	n.reject(111)
	n.Sh("systemctl restart --no-block kubelet")
	n.WaitEvent(api.CodeRevisionLifted)
	n.Configz()
	n.staysUp(5 * time.Second)
	if started := n.started(); strings.Contains(started, "99") {
		t.Fatalf("kubelet was started with maxPods %s", started)
	}
	n.fallsBack()
	expect(t, "the Node says that the desired attempt has failed", n.State().HasFailed(), true)
	expect(t, "maxPods", n.Configz().MaxPods, 250)
}

func TestRetryThatArrivesDuringARollbackIsTried(t *testing.T) {
	const spec = "kubeletConfig: {maxPods: 111}"
	n := start(t, lab.RHCOS422)
	n.beforeEachStart(`if [ ! -e /run/fixed ]; then
		[ "$maxPods" = base ] || exit 1
		until [ -e /run/fixed ]; do sleep 0.1; done
	fi`)
	n.ask(spec)
	n.until("grep -q base /run/started")

	n.ask(spec) // The old kubelet takes --settle to prove itself, and the agent sees the retry meanwhile.
	n.Sh("touch /run/fixed")
	n.succeeds()
	expect(t, "the configs that kubelet was started on", n.started(), "111 base 111")
	expect(t, "maxPods", n.Configz().MaxPods, 111)
}
