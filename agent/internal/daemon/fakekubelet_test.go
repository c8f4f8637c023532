package daemon

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"go.uber.org/zap"
	kubeletv1beta1 "k8s.io/kubelet/config/v1beta1"

	"github.com/kubelet-agent/kubelet-agent/agent/internal/effects"
	"github.com/kubelet-agent/kubelet-agent/agent/internal/host"
	"github.com/kubelet-agent/kubelet-agent/agent/internal/kubelet"
	"github.com/kubelet-agent/kubelet-agent/agent/internal/sizing"
	"github.com/kubelet-agent/kubelet-agent/api"
	"github.com/kubelet-agent/kubelet-agent/internal/kubeletconfig"
	"github.com/kubelet-agent/kubelet-agent/systemd"
)

const (
	checkpoint     = "/var/lib/kubelet/cpu_manager_state"
	pidsMax        = "/sys/fs/cgroup/system.slice/pids.max"
	tasksMaxDropIn = "/run/systemd/system.control/system.slice.d/50-TasksMax.conf"
	logindDropIn   = "/etc/systemd/logind.conf.d/99-kubelet.conf"
	runtimeSocket  = "/run/containerd/containerd.sock"
	// passingSocket is gone after a boot.
	passingSocket = "/run/cri.sock"

	// The daemons in system.slice have tasksAtRest, and need tasksAtStart while kubelet starts.
	tasksAtRest, tasksAtStart = 100, 150
)

// What a revision can hold besides its number.
const (
	static       = ", cpuManagerPolicy: static"
	fatal        = ", featureGates: {NoSuchGate: true}"
	silent       = ", contentType: text/plain" // kubelet runs, and posts nothing
	cutsOff      = ", nodeStatusMaxImages: 7"  // stands for what takes the node's way to the API server
	shutsDown    = ", shutdownGracePeriod: 1m"
	namesSocket  = ", containerRuntimeEndpoint: 'unix://" + passingSocket + "'"
	limitsTasks  = ", enforceNodeAllocatable: [pods, kube-reserved], kubeReservedCgroup: /system.slice, kubeReserved: {pid: '1000'}"
	starvesTasks = ", enforceNodeAllocatable: [pods, kube-reserved], kubeReservedCgroup: /system.slice, kubeReserved: {pid: '120'}"
)

// process is one run of kubelet.
type process struct {
	*kubeletv1beta1.KubeletConfiguration
	suspended, hung, posted bool
}

// number is that of the revision that the process runs, or 0 for a mixture of several.
// Its log level must be the one that the Node claims.
func (p *process) number(claimed api.LogLevelStatus) int {
	level := logLevel(int(p.MaxPods))
	switch claimed.Phase {
	case api.LogLevelInForce:
		level = int(claimed.Request.Level)
	case api.LogLevelApplying, api.LogLevelEnding:
		level = int(p.Logging.Verbosity)
	}
	if p.SystemReserved["cpu"] != fmt.Sprint(p.MaxPods, "m") || int(p.Logging.Verbosity) != level {
		return 0
	}
	return int(p.MaxPods)
}

// run starts kubelet as systemd does.
func (m *manager) run() {
	m.runs++
	m.kubeletUnit().InvocationID = fmt.Sprint("run-", m.runs)
	m.enter(systemd.Activating, "start")
	m.realizeSlice()
	if m.overridden() && m.canFork() {
		generation := m.generation
		_ = effects.Node{FS: m.disk, Systemd: m, Log: zap.NewNop()}.Prepare(context.Background(), m.overlays) // as with the prefix "-"
		if m.generation != generation {
			return // it was stopped meanwhile
		}
	}
	if m.disk.live[sizing.Path] == nil {
		m.exit(systemd.Run{}, "resources", "")
		return
	}
	m.service.MainPID, m.service.Main, m.service.Result = uint32(1000+m.runs), systemd.Run{Started: m.instant()}, "success"
	config, err := m.readConfig()
	m.unlessMoved(3*jobTime, func() {
		if err != nil {
			m.exit(systemd.Run{Status: 1}, "exit-code", err.Error())
			return
		}
		m.process, m.uselessSince = &process{KubeletConfiguration: config}, time.Time{}
		m.enter(systemd.Active, "running")
		m.finish(systemd.JobDone)
		m.connect()
		m.unlessMoved(5*jobTime, m.startContainerManager)
	})
}

func (m *manager) overridden() bool {
	return kubelet.Service{Unit: *m.kubeletUnit(), Service: m.service}.Overridden()
}

func (m *manager) canFork() bool {
	limit, err := strconv.Atoi(m.disk.get(pidsMax))
	return err != nil || limit >= tasksAtStart
}

// loaded saves the histories most of their time.
var loaded sync.Map

func (m *manager) readConfig() (*kubeletv1beta1.KubeletConfiguration, error) {
	unfailing := &disk{before: func(string) error { return nil }, live: m.disk.live}
	l := kubelet.ReadLayout(&host.Reader{FS: unfailing}, kubelet.Service{Service: m.service}, nil)
	base := kubeletconfig.Base{Args: l.Args, Main: kubeletconfig.File{Path: l.Config, Content: []byte(m.disk.get(l.Config))}}
	key := strings.Join(l.Args, " ") + m.disk.get(l.Config)
	for _, path := range l.DropIns {
		base.DropIns, key = append(base.DropIns, kubeletconfig.File{Path: path, Content: []byte(m.disk.get(path))}), key+m.disk.get(path)
	}
	cached, found := loaded.Load(key)
	if !found {
		config, err := kubeletconfig.LoadBase(base)
		if err != nil {
			return nil, err
		}
		cached, _ = loaded.LoadOrStore(key, config.Typed())
	}
	c := cached.(*kubeletv1beta1.KubeletConfiguration)

	if old := m.disk.get(checkpoint); old != "" && old != c.CPUManagerPolicy {
		return nil, errors.New("start cpu manager error: the checkpoint is another policy's")
	}
	m.disk.put(checkpoint, c.CPUManagerPolicy) // even if kubelet then exits
	switch {
	case m.disk.live[l.RuntimeSocket()] == nil:
		return nil, errors.New("validate service connection: no such file")
	case m.broken, !m.canFork(), c.FeatureGates["NoSuchGate"], *c.ImageGCLowThresholdPercent > *c.ImageGCHighThresholdPercent:
		return nil, fmt.Errorf("the fatal error of run-%d", m.runs)
	}
	return c, nil
}

// startContainerManager comes after kubelet has said that it is ready.
func (m *manager) startContainerManager() {
	p := m.process
	if slices.Contains(p.EnforceNodeAllocatable, "kube-reserved") {
		m.tasksMax = p.KubeReserved["pid"]
		m.disk.put(tasksMaxDropIn, m.tasksMax)
		m.realizeSlice()
	}
	if period := p.ShutdownGracePeriod.Duration; period > 0 && m.inhibitDelay == "" {
		m.inhibitDelay = period.String()
		m.disk.put(logindDropIn, m.inhibitDelay)
	}
	if !m.canFork() {
		m.exit(systemd.Run{Status: 2}, "exit-code", "failed to create new OS thread")
		return
	}
	m.post()
}

func (n *node) healthz(context.Context, string) error {
	if n.process != nil && n.process.hung {
		time.Sleep(5 * time.Second)
		return os.ErrDeadlineExceeded
	}
	return nil
}

// procfs adds to the disk the one file that the agent reads in the background.
type procfs struct {
	*disk
	node *node
}

func (p procfs) ReadFile(name string) ([]byte, error) {
	if !strings.HasPrefix(name, "/proc/") || !strings.HasSuffix(name, "/stat") {
		return p.disk.ReadFile(name)
	}
	if inBackground(); p.node.process != nil && p.node.process.suspended {
		return []byte("1 (kubelet) T"), nil
	}
	return []byte("1 (kubelet) S"), nil
}
