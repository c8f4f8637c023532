package daemon

import (
	"context"
	"errors"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/kubelet-agent/kubelet-agent/agent/internal/kubelet"
	"github.com/kubelet-agent/kubelet-agent/agent/internal/observe"
	"github.com/kubelet-agent/kubelet-agent/agent/internal/sizing"
	"github.com/kubelet-agent/kubelet-agent/agent/internal/txn"
	"github.com/kubelet-agent/kubelet-agent/agent/internal/txn/store"
	"github.com/kubelet-agent/kubelet-agent/api"
	"github.com/kubelet-agent/kubelet-agent/systemd"
)

func sample(t *testing.T, path string) string {
	t.Helper()
	content, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(content)
}

func TestAtRestNothingIsWrittenAndWithNoRevisionNoConfigIsRead(t *testing.T) {
	onNode(t, withDir, func(n *node) {
		operations := n.operationsOf(func() { n.wait(time.Minute) })
		costly := func(op string) bool {
			return !isRead(op) || strings.Contains(op, "/etc") || strings.Contains(op, "the service")
		}
		if slices.ContainsFunc(operations, costly) || n.agentFiles() != nil || n.reloads != 0 {
			t.Errorf("with no revision: %q, files %q, %d reloads", operations, n.agentFiles(), n.reloads)
		}

		n.apply(numbered(3, limitsTasks))
		if writes := slices.DeleteFunc(n.operationsOf(func() { n.startAgent(); n.wait(time.Minute) }), isRead); len(writes) > 0 {
			t.Errorf("with a revision: %q", writes)
		}
	})
}

func TestFilesOnTheNodeKeepTheirForm(t *testing.T) {
	onNode(t, withDir, func(n *node) {
		n.apply(numbered(3, static))
		var got string
		for _, path := range []string{kubelet.OverridePath, kubelet.FlagsPath, kubelet.TmpfilesPath, sizing.Path} {
			got += "-- " + path + " --\n" + n.disk.get(path)
		}
		if diff := cmp.Diff(sample(t, "testdata/files.txt"), got); diff != "" {
			t.Error(diff)
		}
	})
}

// The sample is from the middle of a change, from revision 3 to 4. Later releases
// must go on from there.
func TestRecordOfVersion1IsTakenUp(t *testing.T) {
	onNode(t, withConfig, func(n *node) {
		n.disk.put(store.DurablePath, sample(t, "../txn/store/testdata/journal-v1.json"))
		n.apiDown = true
		n.boot(true)
		n.settle()
		n.wantRunning(3)
		old, _ := n.revision(numbered(3, ""))
		if n.wantStatus(old, api.StateDone, ""); !n.status.DesiredDrain.WantsDrain() || n.agent.txn.Status().Previous == "" {
			n.failf("the drain or the previous revision was lost")
		}
	})
}

func TestLostRecordNeverPassesForTheEmptyRevision(t *testing.T) {
	onNode(t, withConfig, func(n *node) {
		n.apply(numbered(3, ""))
		n.disk.put(bootRecordPath, "")
		n.disk.put(store.DurablePath, "{")
		n.startAgent()
		n.apply("{}")
		n.wantRunning(baseNumber)
		if n.recorded(api.CodeStateDamaged) != 1 || n.disk.get(damagedRecordPath) != "{" {
			t.Errorf("events %+v, files %q", n.events, n.agentFiles())
		}
	})
}

func TestKubeletStartedPastTheOverrideIsNotClaimed(t *testing.T) {
	for _, phase := range []txn.Phase{txn.Gating, txn.Idle} {
		onNode(t, withConfig, func(n *node) {
			name := n.ask(numbered(3, ""))
			n.reach(txn.Gating)
			n.wait(time.Second)
			n.reach(phase)
			n.stopAgent()
			n.disk.erase(kubelet.OverridePath)
			n.systemd.load()
			n.systemd.queue(systemd.JobRestart)
			if n.wait(time.Second); n.process.MaxPods != baseNumber {
				n.failf("kubelet has the revision all the same")
			}

			n.startAgent()
			n.step()
			n.wantStatus("", api.StateWorking, api.CodeApplying, name)
			n.settle()
			n.wantStatus(name, api.StateDone, "")
			n.wantRunning(3)
		})
	}
}

func TestAdminsCopyOfTheOverriddenLineIsNotTakenForTheOverride(t *testing.T) {
	onNode(t, withConfig+" $KUBELET_AGENT_FLAGS", func(n *node) {
		n.apply(numbered(3, ""))
		n.wantRunning(3)
		if n.apply("{}"); n.reloads != 2 {
			t.Errorf("%d reloads", n.reloads)
		}
	})
}

func TestOverrideThatSystemdReadsOtherwiseIsWithdrawn(t *testing.T) {
	onNode(t, withConfig, func(n *node) {
		command := &n.systemd.service.ExecStart[0]
		command.Args = append(command.Args, "--from-a-file-that-the-agent-missed")
		n.ask(numbered(4, ""))
		n.settle()
		n.wantStatus("", api.StateDegraded, api.CodeRolledBack, "systemd reads the override")
		if n.disk.get(kubelet.OverridePath) != "" || n.reloads != 2 || n.runs != 1 {
			t.Errorf("files %q, %d reloads, %d runs", n.agentFiles(), n.reloads, n.runs)
		}
	})
}

func TestOverrideDeletedDuringItsReloadIsRestoredAgain(t *testing.T) {
	onNode(t, withConfig, func(n *node) {
		name := n.apply(numbered(3, ""))
		n.once("reload", func() { n.disk.erase(kubelet.OverridePath) })
		n.edit(kubelet.OverridePath, "junk")
		n.settle()
		n.wantStatus(name, api.StateDone, "")
		n.systemd.queue(systemd.JobRestart)
		n.wait(time.Second)
		n.wantRunning(3)
	})
}

func TestFightIsDampedAndEndsWhenTheOtherWriterStops(t *testing.T) {
	onNode(t, withConfig, func(n *node) {
		name := n.apply(numbered(3, ""))
		good := n.disk.get(kubelet.MergedPath)
		for range 600 {
			n.edit(kubelet.MergedPath, "junk")
			n.wait(time.Second / 2)
		}
		n.wantStatus(name, api.StateDegraded, api.CodeConflict, kubelet.MergedPath)
		if repairs := n.recorded(api.CodeFileRestored); repairs < 10 || repairs > 20 {
			t.Errorf("%d repairs in five minutes", repairs)
		}
		n.wait(3 * time.Minute)
		if n.wantStatus(name, api.StateDone, ""); n.disk.get(kubelet.MergedPath) != good {
			t.Error("the file was left as the other writer wants it")
		}
	})
}

func TestWithoutInotifyTheAgentPollsAndSaysSo(t *testing.T) {
	onNode(t, withConfig, func(n *node) {
		n.tweak = func(p *parts) {
			p.sources.WatchFiles = func(func()) (observe.FileWatcher, error) { return nil, syscall.EMFILE }
		}
		n.startAgent()
		n.apply(numbered(3, ""))
		good := n.disk.get(kubelet.MergedPath)
		for range 5 {
			n.disk.put(kubelet.MergedPath, "junk") // and nothing wakes the agent
			if n.wait(3 * time.Second); n.disk.get(kubelet.MergedPath) != good {
				n.failf("the file was not restored")
			}
		}
		if status, err := n.agent.serveStatus(context.Background(), struct{}{}); strings.Count(strings.Join(status.Warnings, "\n"), "inotify is unavailable") != 1 {
			t.Errorf("the warnings are %q, %v", status.Warnings, err)
		}
	})
}

func TestSizingFileThatItsUnitHasJustWrittenIsNotOverwrittenWithOldValues(t *testing.T) {
	onNode(t, withConfig, func(n *node) {
		n.once("rename "+kubelet.FlagsPath, func() { n.disk.put(sizing.Path, strings.Replace(baseSizing, "1Gi", "2Gi", 1)) })
		if n.apply(numbered(3, "")); n.process.SystemReserved["memory"] != "2Gi" {
			t.Errorf("kubelet reserves %v, and the file holds %q", n.process.SystemReserved, n.disk.get(sizing.Path))
		}
	})
}

func TestSizingFileThatOnlyTheAgentCannotReadIsNotReplaced(t *testing.T) {
	onNode(t, withConfig, func(n *node) {
		n.failOn(syscall.EIO, "read "+sizing.Path)
		n.systemd.exit(systemd.Run{Signal: 9}, "signal", "")
		n.wait(time.Minute)
		if got := n.disk.get(sizing.Path); got != baseSizing {
			t.Errorf("the file holds %q", got)
		}
		n.wantRunning(baseNumber)
	})
}

func TestLimitBelowWhatItsCgroupUsesIsRefused(t *testing.T) {
	onNode(t, withConfig, func(n *node) {
		n.ask(numbered(3, strings.Replace(limitsTasks, "1000", "99", 1)))
		n.settle()
		n.wantStatus("", api.StateDegraded, api.CodePreflightFailed, "kubeReserved.pid", "/system.slice to 99", "uses 100 tasks")
		n.wantRuns(1, 0)
	})
}

func TestLimitThatAnEarlierReleaseLeftNoInventoryOfIsLifted(t *testing.T) {
	for _, inventory := range []string{"", "{", `{"version":2}`} {
		onNode(t, withConfig, func(n *node) {
			n.apply(numbered(3, limitsTasks))
			n.stopAgent()
			if n.disk.put(inventoryPath, inventory); inventory == "" {
				n.disk.erase(inventoryPath)
			}
			name := n.ask("{}")
			n.startAgent()
			n.settle()
			n.wantStatus(name, api.StateDone, "")
			n.wantTasksMax("max")
		})
	}
}

func TestStoredInventoryOpens(t *testing.T) {
	onNode(t, withDir, func(n *node) {
		n.disk.put(tasksMaxDropIn, "3000")
		n.systemd.load()
		n.apply(numbered(3, limitsTasks+shutsDown))
		n.disk.put(inventoryPath, sample(t, "testdata/inventory-v1.json"))
		n.disk.put("/etc/kubelet.old/zz-kubelet-agent.conf", "from where the unit pointed before")
		n.apply("{}")
		if n.wantTasksMax("2000"); n.inhibitDelay != "" || n.disk.get("/etc/kubelet.old/zz-kubelet-agent.conf") != "" {
			n.failf("not all was undone")
		}
	})
}

func TestWhatTheBaseConfigHasKubeletWriteOutlastsARevert(t *testing.T) {
	onNode(t, withConfig, func(n *node) {
		n.edit(basePath, baseConfig+"shutdownGracePeriod: 30s\n")
		n.apply(numbered(3, shutsDown))
		n.cutPower(false, true)
		n.settle()
		if n.apply("{}"); n.inhibitDelay != "30s" || n.disk.get(logindDropIn) != "30s" {
			t.Errorf("logind waits for %q, or %q by its file", n.inhibitDelay, n.disk.get(logindDropIn))
		}
	})
}

func TestUninstallLeavesNothingOfTheAgents(t *testing.T) {
	onNode(t, withDir, func(n *node) {
		n.apply(numbered(3, static+limitsTasks+shutsDown))
		node := n.agent.node
		n.stopAgent()
		n.systemd.stopAtOnce() // the lab sees to a running kubelet's restart
		if err := errors.Join(node.Uninstall(context.Background()), node.Uninstall(context.Background())); err != nil {
			n.t.Fatal(err)
		}
		if n.wantTasksMax("max"); n.agentFiles() != nil || n.disk.get(sizing.Path) != baseSizing || n.inhibitDelay != "" {
			t.Errorf("files %q, sizing %q, logind %q", n.agentFiles(), n.disk.get(sizing.Path), n.inhibitDelay)
		}
		n.systemd.queue(systemd.JobStart)
		n.wait(time.Second)
		n.wantRunning(baseNumber)
	})
}
