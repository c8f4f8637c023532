package daemon

import (
	"syscall"
	"testing"
	"time"

	"github.com/kubelet-agent/kubelet-agent/api"
	"github.com/kubelet-agent/kubelet-agent/systemd"
)

func (n *node) limited() bool { return n.disk.get(pidsMax) != "max" }

func TestLimitThatStarvesAUnitWhichKubeletNeedsIsRolledBack(t *testing.T) {
	onNode(t, withConfig, func(n *node) {
		// The unit dies under the limit, takes kubelet along, and cannot start while the limit stands.
		n.judge = func() {
			if n.limited() && !n.networkBroken {
				n.breakNetwork()
				n.systemd.queue(systemd.JobRestart)
			}
			n.networkBroken = n.limited()
		}
		n.ask(numbered(4, limitsTasks))
		n.wait(time.Hour)
		n.wantStatus("", api.StateDegraded, api.CodeRolledBack, network)
		n.wantRunning(baseNumber)
	})
}

func TestNodeFallsBackFromALimitUnderWhichKubeletKeepsBeingKilled(t *testing.T) {
	onNode(t, withConfig, func(n *node) {
		n.apply(numbered(4, limitsTasks))
		for range 60 {
			if n.process != nil && n.limited() {
				n.systemd.exit(systemd.Run{Signal: 9}, "oom-kill", "")
			}
			n.wait(2 * time.Second)
		}
		n.wantStatus("", api.StateDegraded, api.CodeRevisionLifted)
		n.wantTasksMax("max")
	})
}

func (n *node) wantTraces() {
	n.t.Helper()
	if n.wantTasksMax("1000"); n.inhibitDelay == "" {
		n.failf("logind does not wait for kubelet")
	}
}

func TestWhatKubeletHasSetUpStaysWhenTheBaseConfigGainsTheSameSetting(t *testing.T) {
	onNode(t, withConfig, func(n *node) {
		name := n.apply(numbered(3, shutsDown+limitsTasks))
		n.edit(basePath, baseConfig+"shutdownGracePeriod: 1m\nenforceNodeAllocatable: [pods, kube-reserved]\nkubeReservedCgroup: /system.slice\nkubeReserved: {pid: '1000'}\n")
		n.wait(time.Hour)
		n.wantStatus(name, api.StateDone, "")
		n.wantTraces()
	})
}

func TestChangeThatFailsBeforeItsRestartPutsBackWhatKubeletHadSetUp(t *testing.T) {
	onNode(t, withConfig, func(n *node) {
		name := n.apply(numbered(3, shutsDown+limitsTasks))
		n.failOn(syscall.ENOSPC, "create /etc/.node-sizing")
		n.ask(numbered(4, ""))
		n.settle()
		n.wantStatus(name, api.StateDegraded, api.CodeRolledBack)
		n.wantTraces()
	})
}

func TestChangeThatLeavesALimitAsItIsWaitsForARuntimeThatIsGone(t *testing.T) {
	onNode(t, withConfig, func(n *node) {
		n.apply(numbered(3, limitsTasks))
		n.disk.erase(runtimeSocket)
		n.wait(time.Minute)
		runs, name := n.runs, n.ask(numbered(4, limitsTasks))
		n.wait(5 * time.Minute)
		n.wantRuns(runs, 0)
		n.disk.put(runtimeSocket, "")
		n.wait(time.Minute)
		n.wantStatus(name, api.StateDone, "")
	})
}

func TestCpusetThatTheKernelWillNotEmptyHoldsUpNoRevert(t *testing.T) {
	const cpus = "/sys/fs/cgroup/system.slice/cpuset.cpus"
	onNode(t, withConfig, func(n *node) {
		n.disk.put(cpus, "\n")
		n.apply(numbered(3, limitsTasks))
		n.disk.put(cpus, "0-3\n")
		n.failOn(syscall.ENOSPC, "set "+cpus)
		n.apply("{}")
		n.wantTasksMax("max")
	})
}
