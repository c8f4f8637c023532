package daemon

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/zap"
	corev1 "k8s.io/api/core/v1"

	"github.com/kubelet-agent/kubelet-agent/agent/internal/cluster"
	"github.com/kubelet-agent/kubelet-agent/agent/internal/kubelet"
	"github.com/kubelet-agent/kubelet-agent/agent/internal/observe"
	"github.com/kubelet-agent/kubelet-agent/agent/internal/report"
	"github.com/kubelet-agent/kubelet-agent/agent/internal/sizing"
	"github.com/kubelet-agent/kubelet-agent/agent/internal/txn"
	"github.com/kubelet-agent/kubelet-agent/api"
	"github.com/kubelet-agent/kubelet-agent/internal/wake"
	"github.com/kubelet-agent/kubelet-agent/systemd"
)

const (
	basePath   = "/etc/kubelet.conf"
	baseConfig = "apiVersion: kubelet.config.k8s.io/v1beta1\nkind: KubeletConfiguration\nmaxPods: 2\n"
	baseSizing = "SYSTEM_RESERVED_MEMORY=1Gi\nSYSTEM_RESERVED_CPU=2m\n"
	baseNumber = 2

	withConfig = "/usr/bin/kubelet --config=" + basePath + " --system-reserved=cpu=${SYSTEM_RESERVED_CPU},memory=${SYSTEM_RESERVED_MEMORY} --v=2"
	withDir    = withConfig + " --config-dir=/etc/kubelet.d"

	bootRecordPath    = "/run/kubelet-agent/journal.json"
	damagedRecordPath = "/var/lib/kubelet-agent/journal.json.damaged"
	inventoryPath     = "/run/kubelet-agent/inventory.json"

	gateTimeout = 40 * time.Second
)

// numbered shows its number in the config, the sizing file and a flag.
func numbered(number int, more string) string {
	return fmt.Sprintf("{logLevel: %d, kubeletConfig: {maxPods: %d, systemReserved: {cpu: %dm}%s}}", logLevel(number), number, number, more)
}

// logLevel keeps within the levels that a revision may have.
func logLevel(number int) int { return number % 10 }

// node is a simulated machine, and the cluster around it, on which the whole daemon
// runs in virtual time. It is for injecting faults; the lab checks the agent against
// the real systemd, kubelet and API server.
type node struct {
	t      *testing.T
	disk   *disk
	timers []timer
	// before, if set, is asked before each operation on a file or on systemd.
	before func(op string) error
	// tweak, if set, changes the parts of each agent, and judge is called after each of its steps.
	tweak func(*parts)
	judge func()
	trace []string
	// expectsFailure turns a failure into a panic with a finding.
	expectsFailure bool

	systemd       *manager
	bootedAt      time.Time
	runs, reloads int
	logs          map[string]string // the fatal error of each run
	process       *process          // nil unless kubelet is up
	uselessSince  time.Time         // zero while kubelet runs and answers
	// tasksMax and inhibitDelay are what systemd and logind have in memory.
	tasksMax, inhibitDelay string
	// adminsTasksMax is a limit that the admin sets on system.slice at each boot.
	adminsTasksMax string
	// restartsOnlyActive has try-restart pass over a unit that is activating, as some versions of systemd do.
	restartsOnlyActive bool
	// broken makes kubelet exit whatever its config, and stopped says that an admin wants it down.
	broken, networkBroken, stopped bool

	// server is what the API server has, and view what the agent has seen of it.
	server, view cluster.View
	apiDown      bool
	drains       bool // the controller answers drains

	options  Options
	overlays *kubelet.Cache
	forecast fakeForecast
	usage    fakeUsage
	agent    *daemon // nil while none runs
	killed   bool
	due      time.Time
	status   report.Node
	events   []report.Event
}

type finding string

type timer struct {
	at time.Time
	do func()
}

// overlayCaches outlast the nodes, since parsing would be most of what each costs.
var overlayCaches = sync.Pool{New: func() any { return &kubelet.Cache{Size: 100} }}

// onNode runs a test on a node that has booted, whose kubelet has that command line.
func onNode(t *testing.T, command string, test func(*node)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		n := &node{t: t, logs: map[string]string{}, overlays: overlayCaches.Get().(*kubelet.Cache), drains: true}
		defer overlayCaches.Put(n.overlays)
		defer func() {
			n.stopAgent()
			time.Sleep(time.Minute) // for the last probe
		}()
		n.options.GateTimeout, n.disk = gateTimeout, newDisk(n.operate)
		n.server = cluster.View{Configured: true, Reachable: true, Node: &corev1.Node{}}
		n.disk.put(unitPath, "[Service]\nExecStart="+command+"\n")
		n.disk.put(basePath, baseConfig)
		n.disk.put("/etc/node-sizing-enabled.env", baseSizing)
		n.disk.put("/var/lib/kubelet/pki", "")
		n.disk.put("/proc/meminfo", "MemTotal: 8388608 kB\n")
		n.disk.put("/sys/devices/system/cpu/online", "0-3\n")
		n.boot(true)
		n.disk.put(passingSocket, "")
		n.settle()
		test(n)
	})
}

func (n *node) note(format string, args ...any) {
	n.trace = append(n.trace, time.Now().Format("15:04:05.000 ")+fmt.Sprintf(format, args...))
}

func (n *node) failf(format string, args ...any) {
	n.t.Helper()
	if n.expectsFailure {
		panic(finding(fmt.Sprintf(format, args...)))
	}
	n.t.Fatalf("%s\n%s\nthe Node says %+v", strings.Join(n.trace, "\n"), fmt.Sprintf(format, args...), n.status)
}

func (n *node) instant() systemd.Instant { return instantOf(n.bootedAt) }

func instantOf(bootedAt time.Time) systemd.Instant {
	return systemd.Instant((time.Since(bootedAt) + time.Second).Microseconds())
}

func (n *node) after(delay time.Duration, do func()) {
	at := time.Now().Add(delay)
	i := len(n.timers)
	for i > 0 && n.timers[i-1].at.After(at) {
		i--
	}
	n.timers = slices.Insert(n.timers, i, timer{at, do})
}

var errKilled = errors.New("the agent is dead")

func (n *node) operate(op string) error {
	if n.before != nil && !n.killed {
		if err := n.before(op); err != nil {
			return err
		}
	}
	if n.killed {
		return errKilled
	}
	return nil
}

// boot is in systemd's order: tmpfiles, the agent, the sizing unit, kubelet.
func (n *node) boot(withAgent bool) {
	n.stopAgent()
	n.disk.erase("/run")
	for line := range strings.Lines(n.disk.get(kubelet.TmpfilesPath)) {
		if path, ok := strings.CutPrefix(line, "r! "); ok {
			n.disk.erase(strings.Trim(path, "\"\n"))
		}
	}
	n.disk.put(runtimeSocket, "")
	n.disk.put(pidsMax, "max")
	n.disk.put("/sys/fs/cgroup/system.slice/pids.current", fmt.Sprint(tasksAtRest))
	if n.adminsTasksMax != "" {
		n.disk.put(tasksMaxDropIn, n.adminsTasksMax)
	}
	n.bootedAt, n.process, n.stopped, n.uselessSince = time.Now(), nil, false, time.Now()
	n.systemd, n.inhibitDelay = newManager(n), n.disk.get(logindDropIn)
	n.connect()
	if withAgent {
		n.startAgent()
	}
	n.disk.put(sizing.Path, baseSizing)
	n.systemd.queue(systemd.JobStart)
}

// cutPower boots the node with what had reached its disk.
func (n *node) cutPower(keepNames, withAgent bool) {
	n.disk.cutPower(keepNames)
	n.boot(withAgent)
}

type noWatcher struct{}

func (noWatcher) Watch(...string) error { return nil }
func (noWatcher) Close() error          { return nil }

type noNetwork struct{}

func (noNetwork) State() ([]string, error) { return nil, nil }
func (noNetwork) Close()                   {}

func (n *node) parts() parts {
	m, bootedAt := n.systemd, n.bootedAt
	p := parts{
		log: zap.NewNop(), systemd: m, cluster: n, reporter: n, forecast: &n.forecast, usage: &n.usage, woken: wake.NewSignal(), notify: func(string) {},
		sources: observe.Sources{
			FS: procfs{n.disk, n}, Systemd: m, Overlays: n.overlays, Healthz: n.healthz,
			Subscribe: m.subscribe, JobLog: m.jobLog, InvocationLog: m.invocationLog,
			Now:            func() systemd.Instant { return instantOf(bootedAt) },
			AskRuntime:     func(context.Context, string) error { return nil },
			FindLacks:      func(kubelet.Layout) observe.Lacks { return observe.Lacks{} },
			SyncJournal:    func(context.Context) error { return nil },
			KubeletVersion: func(context.Context, string) string { return "" },
			WatchFiles:     func(func()) (observe.FileWatcher, error) { return noWatcher{}, nil },
			WatchNetwork:   func(func()) (observe.NetworkWatcher, error) { return noNetwork{}, nil },
		},
	}
	if n.tweak != nil {
		n.tweak(&p)
	}
	return p
}

func (n *node) startAgent() {
	n.stopAgent()
	n.view = cluster.View{Configured: true}
	n.connect()
	n.agent, n.due = newDaemon(n.parts(), n.options), time.Now()
	n.agent.start(context.Background())
	n.reap()
}

func (n *node) stopAgent() {
	if n.agent != nil {
		n.agent.observer.Close()
		n.systemd.handle = nil
	}
	n.agent, n.killed = nil, false
}

// reap ends an agent that was killed in mid-step. Until then all that it tried has failed.
func (n *node) reap() {
	if n.killed {
		n.stopAgent()
	}
}

// wake stands for inotify, and for the agent's watch of its Node.
func (n *node) wake() {
	if n.agent != nil {
		n.agent.woken.Send()
	}
}

// edit is somebody's write to a file that the agent watches.
func (n *node) edit(path, content string) {
	n.disk.put(path, content)
	n.wake()
}

// runUntil lets time pass, and reports whether done came to hold within the limit.
func (n *node) runUntil(limit time.Duration, done func() bool) bool {
	end, steps := time.Now().Add(limit), 0
	for synctest.Wait(); !done(); synctest.Wait() {
		now, next := time.Now(), end
		var woken wake.Signal
		if n.agent != nil {
			woken, next = n.agent.woken, wake.Earliest(next, n.due)
		}
		if len(n.timers) > 0 {
			next = wake.Earliest(next, n.timers[0].at)
		}
		switch {
		case len(n.timers) > 0 && !n.timers[0].at.After(now):
			do := n.timers[0].do
			n.timers = n.timers[1:]
			do()
			n.reap()
		case n.agent != nil && (len(woken) > 0 || !n.due.After(now)):
			if steps++; steps > 100 {
				n.failf("the agent spins")
			}
			n.step()
		case !end.After(now):
			return false
		default:
			steps = 0
			select {
			case <-woken:
				woken.Send()
			case <-time.After(next.Sub(now)):
			}
		}
	}
	return true
}

func (n *node) step() {
	if len(n.agent.woken) > 0 {
		<-n.agent.woken
	}
	rest := n.agent.step(context.Background())
	if n.due = time.Now().Add(rest); n.judge != nil && !n.killed {
		n.judge()
	}
	n.reap()
}

func (n *node) wait(d time.Duration) { n.runUntil(d, func() bool { return false }) }

func (n *node) await(what string, done func() bool) {
	n.t.Helper()
	if !n.runUntil(time.Hour, done) {
		n.failf("waited an hour for %s", what)
	}
}

// settle waits until kubelet has been up for a while, and the agent has nothing more to do.
func (n *node) settle() {
	n.t.Helper()
	for quiet := false; !quiet; {
		atRest := func() bool {
			unproven := n.status.Reason.Code == api.CodeCrashLooping && n.process != nil // it has yet to outlast its earlier runs
			return n.uselessSince.IsZero() && n.status.State != api.StateWorking && n.phase() == txn.Idle && !unproven
		}
		n.await("the node to come to rest", atRest)
		quiet = !n.runUntil(7*time.Second, func() bool { return !atRest() })
	}
}

func (n *node) phase() txn.Phase {
	if n.agent == nil {
		return txn.Idle
	}
	return n.agent.txn.Change.Phase
}

func (n *node) reach(p txn.Phase) {
	n.t.Helper()
	n.await("the phase "+string(p), func() bool { return n.phase() == p })
}
