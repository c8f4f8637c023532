package daemon

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/kubelet-agent/kubelet-agent/agent/internal/kubelet"
	"github.com/kubelet-agent/kubelet-agent/agent/internal/sizing"
	"github.com/kubelet-agent/kubelet-agent/agent/internal/txn"
	"github.com/kubelet-agent/kubelet-agent/agent/internal/txn/store"
	"github.com/kubelet-agent/kubelet-agent/api"
	"github.com/kubelet-agent/kubelet-agent/systemd"
)

// In these tests kubelet runs something else than the node's files say.

func TestAgreeingWithAnEditThatKubeletHasNotReadIsNoEmptyChange(t *testing.T) {
	nine := strings.Replace(baseConfig, "maxPods: 2", "maxPods: 9", 1)
	for name, c := range map[string]struct {
		edit func(*node)
		pods int32
		cpu  string
	}{
		"of the config":      {func(n *node) { n.edit(basePath, nine) }, 9, "2m"},
		"of the sizing file": {func(n *node) { n.edit(sizing.Path, strings.Replace(baseSizing, "2m", "9m", 1)) }, 2, "9m"},
		"of the unit": {func(n *node) {
			n.edit(unitPath, "[Service]\nExecStart="+withDir+" --max-pods=9\n")
			n.systemd.load()
		}, 9, "2m"},
		"that removes a drop-in": {func(n *node) {
			n.edit("/etc/kubelet.d/50-admin.conf", nine)
			n.systemd.queue(systemd.JobRestart)
			n.wait(time.Minute)
			n.disk.erase("/etc/kubelet.d/50-admin.conf")
		}, 2, "2m"},
	} {
		t.Run(name, func(t *testing.T) {
			onNode(t, withDir, func(n *node) {
				c.edit(n)
				n.apply(fmt.Sprintf("kubeletConfig: {maxPods: %d, systemReserved: {cpu: %s}}", c.pods, c.cpu))
				if p := n.process; p.MaxPods != c.pods || p.SystemReserved["cpu"] != c.cpu {
					n.failf("kubelet runs with maxPods %d and %v", p.MaxPods, p.SystemReserved)
				}
			})
		})
	}
}

func TestRevertRestartsAKubeletWhoseFilesWentAfterItHadReadThem(t *testing.T) {
	for _, path := range []string{kubelet.MergedPath, kubelet.OverridePath} {
		onNode(t, withConfig, func(n *node) {
			n.apply(numbered(3, ""))
			n.stopAgent()
			n.disk.erase(path)
			n.systemd.load()
			name := n.ask("{}")
			n.startAgent()
			n.settle()
			n.wantStatus(name, api.StateDone, "")
			n.wantRunning(baseNumber)
		})
	}
}

func TestRevertRestartsAKubeletWhoseRevisionWasGivenUpInARollback(t *testing.T) {
	onNode(t, withConfig, func(n *node) {
		n.apply(numbered(3, ""))
		n.failOn(systemd.ErrConflict, "try-restart")
		n.ask(numbered(4, ""))
		n.reach(txn.Switching)
		n.edit(basePath, "kind: [")
		n.wait(time.Second)
		n.before = nil
		name := n.ask("{}")
		n.wait(10 * time.Second)
		n.edit(basePath, baseConfig)
		n.settle()
		n.wantStatus(name, api.StateDone, "")
		n.wantRunning(baseNumber)
	})
}

func TestUninstallRestartsAKubeletWhoseRevisionIsUnknown(t *testing.T) {
	onNode(t, withConfig, func(n *node) {
		n.apply(numbered(3, ""))
		n.stopAgent()
		n.server.State = api.NodeState{}
		n.disk.put(store.DurablePath, "{")
		n.disk.put(bootRecordPath, "{")
		n.startAgent()
		n.settle()
		node := n.agent.node
		n.stopAgent()
		n.failOn(syscall.EIO, "try-restart") // the simulated job could not be waited for
		if err := node.Uninstall(context.Background()); !errors.Is(err, syscall.EIO) {
			n.failf("uninstall asked for no restart, and returned %v", err)
		}
	})
}
