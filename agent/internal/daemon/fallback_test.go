package daemon

import (
	"syscall"
	"testing"
	"time"

	"github.com/kubelet-agent/kubelet-agent/agent/internal/txn"
	"github.com/kubelet-agent/kubelet-agent/api"
	"github.com/kubelet-agent/kubelet-agent/systemd"
)

// outgrow changes the base config so that kubelet rejects it together with the revision, as an upgrade may.
func (n *node) outgrow() {
	n.edit(basePath, baseConfig+"imageGCLowThresholdPercent: 84\n")
	n.systemd.queue(systemd.JobRestart)
	n.wait(time.Second)
}

const outgrown = ", imageGCHighThresholdPercent: 82"

func TestNodeFallsBackOnlyIfKubeletRunsWithoutTheRevision(t *testing.T) {
	onNode(t, withDir, func(n *node) {
		name := n.apply(numbered(3, outgrown+limitsTasks))
		n.breakKubelet()
		n.reach(txn.Confirming)
		n.reach(txn.Idle)
		n.broken = false
		n.wait(2 * time.Minute)
		n.wantStatus(name, api.StateDone, "")
		n.wantRunning(3)

		n.outgrow()
		n.settle()
		n.wantStatus("", api.StateDegraded, api.CodeRevisionLifted, name, "the fatal error")
		n.wantTasksMax("max")
		n.cutPower(false, true)
		n.settle()
		n.wantRunning(baseNumber)
	})
}

func TestKubeletMustLastTwiceAsLongWithoutTheRevisionAsItDidWithIt(t *testing.T) {
	onNode(t, withConfig, func(n *node) {
		n.apply(numbered(3, ""))
		for n.phase() == txn.Idle {
			n.systemd.queue(systemd.JobRestart)
			n.wait(8 * time.Second)
			n.systemd.exit(systemd.Run{Status: 1}, "exit-code", "late")
			n.wait(time.Second)
		}
		began := time.Now()
		n.reach(txn.Idle)
		if trial := time.Since(began); trial < 14*time.Second || n.status.Reason.Code != api.CodeRevisionLifted {
			n.failf("a kubelet that used to last 8 s was believed after %v", trial)
		}
	})
}

func TestKubeletThatIsKilledOrExitsTwiceKeepsItsRevision(t *testing.T) {
	onNode(t, withConfig, func(n *node) {
		n.apply(numbered(3, ""))
		for _, signal := range []int{0, 0, 9, 9, 9, 0, 0} {
			n.systemd.exit(systemd.Run{Status: 1, Signal: signal}, "exit-code", "broken")
			if n.runUntil(restartDelay+time.Second, func() bool { return n.phase() != txn.Idle }) {
				n.failf("kubelet is being tried without its revision")
			}
		}
	})
}

func TestNodeFallsBackFromAMissingRuntimeSocketOnlyIfTheRevisionNamesIt(t *testing.T) {
	onNode(t, withConfig, func(n *node) {
		n.apply(numbered(3, namesSocket))
		n.cutPower(false, true)
		n.settle()
		n.wantStatus("", api.StateDegraded, api.CodeRevisionLifted, "validate service connection")

		name := n.apply(numbered(4, ""))
		n.disk.erase(runtimeSocket)
		n.systemd.queue(systemd.JobRestart)
		if n.runUntil(time.Hour, func() bool { return n.phase() != txn.Idle }) {
			n.failf("kubelet is being tried without its revision")
		}
		n.wantStatus(name, api.StateDegraded, api.CodeRuntimeUnavailable)
	})
}

func TestRevisionWhoseSocketVanishesUnderARunningKubeletCanBeTakenBack(t *testing.T) {
	onNode(t, withConfig, func(n *node) {
		name := n.apply(numbered(3, namesSocket))
		n.disk.erase(passingSocket)
		n.wait(time.Minute)
		n.wantStatus(name, api.StateDegraded, api.CodeRuntimeUnavailable)
		name = n.ask("{}")
		n.failOn(syscall.ETIMEDOUT, "try-restart") // so that the change takes more than one step
		n.reach(txn.Switching)
		n.before = nil
		n.wait(time.Minute)
		n.wantStatus(name, api.StateDone, "")
	})
}

func TestFallbackDoesNotRepeatAnAttemptThatWasRolledBack(t *testing.T) {
	onNode(t, withConfig, func(n *node) {
		n.apply(numbered(3, outgrown))
		n.ask(numbered(4, fatal))
		n.settle()
		n.outgrow()
		n.await("the fallback", func() bool { return n.status.Reason.Code == api.CodeRevisionLifted })
		runs := n.runs
		n.wait(time.Hour)
		n.wantStatus("", api.StateDegraded, api.CodeRevisionLifted)
		n.wantRuns(runs, 0)
	})
}
