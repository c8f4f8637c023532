package daemon

import (
	"fmt"
	"os"
	"strings"
	"sync/atomic"

	"go.uber.org/zap"

	"github.com/kubelet-agent/kubelet-agent/agent/internal/cluster"
	"github.com/kubelet-agent/kubelet-agent/agent/internal/kubelet"
	"github.com/kubelet-agent/kubelet-agent/agent/internal/observe"
	"github.com/kubelet-agent/kubelet-agent/agent/internal/state"
)

const targetVersion = 1

type storedTarget struct {
	state.Format
	Kubeconfig string `json:"kubeconfig"`
	NodeName   string `json:"nodeName"`
}

// targetMemory remembers how kubelet reaches the cluster. A unit that is masked
// or malformed does not tell, and that is just when there is something to report.
type targetMemory struct {
	file state.File
	log  *zap.Logger

	known storedTarget
	// env is not stored, since it may hold secrets.
	env map[string]string
	// noCluster says why there is no target, or is nil.
	noCluster atomic.Pointer[string]
}

// update returns the target that the layout names. If the unit does not tell,
// that is the one last known.
func (m *targetMemory) update(l kubelet.Layout) cluster.Target {
	if m.known.Version == 0 {
		m.known, _ = state.Load[storedTarget](m.file, targetVersion) // the unit will tell again what is lost here
		m.known.Version = targetVersion
	}
	tells := l.Complete() || l.Kubeconfig != ""
	if tells {
		m.env = l.Env
	}
	if now := (storedTarget{m.known.Format, l.Kubeconfig, l.NodeName}); tells && now != m.known {
		m.known = now
		if err := state.Save(m.file, now); err != nil {
			m.log.Warn("kubelet's kubeconfig will not be found if its unit is masked", zap.Error(err))
		}
	}
	m.explain(l)
	return m.last()
}

// explain logs, once for each cause, that there is no cluster. Nobody else can tell of it.
func (m *targetMemory) explain(l kubelet.Layout) {
	if m.known.Kubeconfig != "" {
		m.noCluster.Store(nil)
		return
	}
	why := kubelet.NoKubeconfig
	if !l.Complete() {
		why = "the agent has no cluster, and reports nothing, until " + kubelet.Unit + " and its environment files can be read"
	}
	if before := m.noCluster.Swap(&why); before == nil || *before != why {
		m.log.Warn(why)
	}
}

// warnings may be called from any goroutine.
func (m *targetMemory) warnings() []string {
	if why := m.noCluster.Load(); why != nil {
		return []string{*why}
	}
	return nil
}

func (m *targetMemory) last() cluster.Target {
	return cluster.Target{Kubeconfig: m.known.Kubeconfig, NodeName: m.known.NodeName, Env: m.env}
}

// followLikeKubelet has client reach the cluster as the running kubelet does, and returns how that is.
func followLikeKubelet(client *cluster.Client, s observe.Snapshot) cluster.Target {
	adoptProxy(s.Kubelet().MainPID)
	target := cluster.Target{Kubeconfig: s.Layout.Kubeconfig, NodeName: s.Layout.NodeName, Env: s.Layout.Env}
	client.Follow(target)
	return target
}

// adoptProxy makes this process go the way that kubelet's does, and not that of an admin's shell.
func adoptProxy(pid uint32) {
	environment, err := os.ReadFile(fmt.Sprintf("/proc/%d/environ", pid))
	if err != nil {
		return // kubelet has just ended, which the next look shows
	}
	for _, name := range []string{"HTTPS_PROXY", "https_proxy", "NO_PROXY", "no_proxy"} {
		_, rest, _ := strings.Cut("\x00"+string(environment), "\x00"+name+"=")
		value, _, _ := strings.Cut(rest, "\x00")
		_ = os.Setenv(name, value) // it fails only for a malformed name
	}
}
