package apply

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	"go.uber.org/zap"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/kubelet-agent/kubelet-agent/agent/internal/cluster"
	"github.com/kubelet-agent/kubelet-agent/agent/internal/layout"
	"github.com/kubelet-agent/kubelet-agent/agent/internal/report"
	"github.com/kubelet-agent/kubelet-agent/api"
	"github.com/kubelet-agent/kubelet-agent/internal/dev/faultfs"
	"github.com/kubelet-agent/kubelet-agent/internal/kubeletconfig"
	"github.com/kubelet-agent/kubelet-agent/internal/wake"
	"github.com/kubelet-agent/kubelet-agent/systemd"
)

const (
	unitPath   = "/etc/systemd/system/kubelet.service"
	ownPath    = "/etc/kubelet.conf"
	checkpoint = "/var/lib/kubelet/cpu_manager_state"
	ownConfig  = "apiVersion: kubelet.config.k8s.io/v1beta1\nkind: KubeletConfiguration\nmaxPods: 2\n"
	ownSizing  = "SYSTEM_RESERVED_MEMORY=1Gi\nSYSTEM_RESERVED_CPU=2m\n"

	withConfig = "/usr/bin/kubelet --config=" + ownPath + " --system-reserved=cpu=${SYSTEM_RESERVED_CPU},memory=${SYSTEM_RESERVED_MEMORY} --v=2"
	withDir    = withConfig + " --config-dir=/etc/kubelet.d"

	static = ", cpuManagerPolicy: static"
	fatal  = ", featureGates: {NoSuchGate: true}"
)

// numbered shows its number in the config, the sizing file and a flag. The
// node's own config is number 2.
func numbered(number int, more string) string {
	return fmt.Sprintf("{logLevel: %d, kubeletConfig: {maxPods: %d, systemReserved: {cpu: %dm}%s}}", number, number, number, more)
}

// machine is a node in a folder, for injecting faults: a systemd that loads
// kubelet's unit and runs its jobs, a kubelet that reads its files, and a
// controller that answers drains. The lab checks all three against the real ones.
type machine struct {
	t    testing.TB
	root string
	disk *faultfs.FS
	// before, if set, is asked before each operation on a file or on systemd.
	before func(op string) error

	unit              systemd.Unit
	service           systemd.Service
	runs, reloads     int
	config            kubeletconfig.Config // of the last run
	healerLags        bool
	broken            bool // kubelet exits, whatever its config
	held, observeOnly bool

	now    time.Time
	view   cluster.View
	agent  *Applier
	status Status
	events []report.Event
}

func newMachine(t testing.TB, command string) *machine {
	m := &machine{t: t, root: newRoot(t), now: time.Now().Add(time.Hour)}
	m.mountDisk()
	m.view = cluster.View{Configured: true, Reachable: true, Node: &corev1.Node{}}
	m.write(unitPath, "[Service]\nExecStart="+command+"\n")
	m.write(ownPath, ownConfig)
	m.write("/proc/meminfo", "MemTotal: 8388608 kB\n")
	m.write("/sys/devices/system/cpu/online", "0-3\n")
	m.boot(true)
	return m
}

// newRoot is in memory if it can be, where files cost a fraction of the time.
func newRoot(t testing.TB) string {
	root, err := os.MkdirTemp("/dev/shm", "kubelet-agent-test")
	if err != nil {
		return t.TempDir()
	}
	t.Cleanup(func() { _ = os.RemoveAll(root) })
	return root
}

func (m *machine) mountDisk() {
	m.disk = &faultfs.FS{Before: func(op, path string) error { return m.do(op + " " + strings.TrimPrefix(path, m.root)) }}
}

// clone copies a machine that is at rest.
func (m *machine) clone(t testing.TB) *machine {
	c := *m
	c.t, c.root, c.events = t, newRoot(t), nil
	c.must(os.CopyFS(c.root, os.DirFS(m.root)))
	c.mountDisk()
	c.startAgent()
	c.agent.memo = m.agent.memo
	return &c
}

func (m *machine) must(err error) {
	m.t.Helper()
	if err != nil {
		m.t.Fatal(err)
	}
}

func (m *machine) write(path, content string) {
	m.must(os.MkdirAll(filepath.Dir(m.root+path), 0o755))
	m.must(os.WriteFile(m.root+path, []byte(content), 0o644))
}

func (m *machine) read(path string) string {
	content, _ := os.ReadFile(m.root + path)
	return string(content)
}

func (m *machine) do(op string) error {
	if m.before == nil {
		return nil
	}
	return m.before(op)
}

func (m *machine) Unit(context.Context, string) (systemd.Unit, error) {
	return m.unit, m.do("read the unit")
}

func (m *machine) Service(context.Context, string) (systemd.Service, error) {
	return m.service, m.do("read the service")
}

func (m *machine) Reload(context.Context) error {
	err := m.do("reload")
	if err == nil {
		m.reloads++
		m.load()
	}
	return err
}

func (m *machine) ResetFailed(context.Context, string) error { return m.do("reset") }

func (m *machine) Restart(context.Context, string) (*systemd.Job, error) {
	if err := m.do("restart"); err != nil {
		return nil, err
	}
	m.unit.JobID = 1
	return &systemd.Job{ID: 1}, nil
}

func (m *machine) load() {
	text := m.read(unitPath) + m.read(overridePath)
	command, _ := lastExecStart(text)
	args := strings.Fields(command)
	m.unit.LoadState, m.unit.FragmentPath = systemd.Loaded, unitPath
	if m.unit.DropInPaths = nil; m.read(overridePath) != "" {
		m.unit.DropInPaths = []string{overridePath}
	}
	m.service.ExecStart = []systemd.Command{{Path: args[0], Args: args}}
	m.service.Environment, m.service.EnvironmentFiles = nil, []systemd.EnvironmentFile{{Path: layout.SizingFile}}
	for line := range strings.FieldsSeq(text) {
		if value, ok := strings.CutPrefix(line, "Environment="); ok {
			m.service.Environment = append(m.service.Environment, value)
		} else if path, ok := strings.CutPrefix(line, "EnvironmentFile=-"); ok {
			m.service.EnvironmentFiles = append(m.service.EnvironmentFiles, systemd.EnvironmentFile{Path: path})
		}
	}
}

// boot is in systemd's order: tmpfiles, the agent, the sizing unit, kubelet.
func (m *machine) boot(withAgent bool) {
	m.must(os.RemoveAll(m.root + "/run"))
	for line := range strings.Lines(m.read(tmpfilesPath)) {
		if path, ok := strings.CutPrefix(line, "r! "); ok {
			m.must(os.RemoveAll(m.root + strings.Trim(path, "\"\n")))
		}
	}
	m.unit, m.service, m.agent = systemd.Unit{ActiveState: systemd.Inactive}, systemd.Service{}, nil
	m.load()
	if withAgent {
		m.startAgent()
	}
	m.write(layout.SizingFile, ownSizing)
	m.startKubelet()
}

type noWatcher struct{}

func (noWatcher) Watch(...string) error { return nil }
func (noWatcher) Close() error          { return nil }

func (m *machine) startAgent() {
	m.agent = newApplier(Config{
		Systemd: m, Log: zap.NewNop(), Wake: func() {}, Refresh: func() {}, ObserveOnly: m.observeOnly,
		Record: func(e report.Event) { m.events = append(m.events, e) },
	}, m.root, m.disk)
	m.agent.watcher = noWatcher{}
	m.agent.healthz = func(context.Context, string) error { return nil }
	m.agent.lastWords = func(_ context.Context, _, run string) string { return "the last words of " + run }
	if err := m.agent.Boot(context.Background()); m.before == nil {
		m.must(err)
	}
}

func (m *machine) startKubelet() {
	if (kubelet{m.unit, m.service}).overridden() {
		_ = (&host{root: m.root, fs: m.disk, systemd: m}).prepare(context.Background()) // as with the prefix "-"
	}
	m.runs++
	m.unit.JobID, m.unit.InvocationID = 0, fmt.Sprint("run-", m.runs)
	if m.runKubelet() != nil {
		m.unit.ActiveState, m.unit.SubState, m.service.MainPID = systemd.Activating, "auto-restart", 0
		return
	}
	// It has been up since the host booted, so it need not settle before a change.
	m.unit.ActiveState, m.unit.SubState, m.unit.ActiveEnter = systemd.Active, "running", 1
	m.service.MainPID, m.service.Main.Started = 1000, systemd.Now()
	if m.config.Typed().ContentType != "text/plain" {
		m.view.Node = m.view.Node.DeepCopy()
		m.view.Node.Status.Conditions = []corev1.NodeCondition{{
			Type: corev1.NodeReady, Status: corev1.ConditionTrue, LastHeartbeatTime: metav1.NewTime(m.now.Truncate(time.Second)),
		}}
	}
}

// crashLoop has kubelet exit often enough to make the agent act.
func (m *machine) crashLoop() {
	for range suspiciousExits {
		m.startKubelet()
		m.step()
	}
}

func (m *machine) runKubelet() (err error) {
	l := layout.Read(m.root, m.service, nil)
	own := kubeletconfig.Own{Args: l.Args, Main: kubeletconfig.File{Path: l.Config, Content: []byte(m.read(l.Config))}}
	for _, path := range l.DropIns {
		own.DropIns = append(own.DropIns, kubeletconfig.File{Path: path, Content: []byte(m.read(path))})
	}
	if m.config, err = kubeletconfig.Load(own); err != nil {
		return err
	}
	c := m.config.Typed()
	if old := m.read(checkpoint); old != "" && old != c.CPUManagerPolicy {
		return errors.New("the checkpoint is another policy's")
	}
	// Kubelet syncs its checkpoint, and writes it even if it then exits.
	before := m.before
	m.before = nil
	m.must((&host{root: m.root, fs: m.disk}).put(file{path: checkpoint, content: []byte(c.CPUManagerPolicy), perm: 0o600}))
	m.before = before
	if m.broken || c.FeatureGates["NoSuchGate"] || *c.ImageGCLowThresholdPercent > *c.ImageGCHighThresholdPercent {
		return errors.New("exit status 1")
	}
	return nil
}

func (m *machine) revision(spec string) (name string, revision api.Revision) {
	m.must(yaml.UnmarshalStrict([]byte(spec), &revision))
	name, _, err := revision.Encode("test")
	m.must(err)
	return name, revision
}

func (m *machine) ask(spec string) string {
	name, revision := m.revision(spec)
	m.view.State.Desired, m.view.Revision = api.Attempt{Revision: name, Number: m.view.State.Desired.Number + 1}, &revision
	return name
}

// step lets the agent and then the others act, and reports whether more is due.
func (m *machine) step() (busy bool) {
	m.view.PodsAt = m.now
	m.status = m.agent.Step(context.Background(), Input{
		Now: m.now, Cluster: m.view, Held: m.held,
		KubeletRunning: m.unit.Up(), CrashLooping: m.unit.AwaitsRestart() && !m.status.Restarting,
		ExitSeen: m.unit.Exited() && !m.healerLags,
	})
	busy = wait(m.agent.gate.probe) || m.status.Restarting
	wait(m.agent.words)
	if m.status.DesiredDrain != m.view.State.LastAppliedDrain {
		m.view.State.LastAppliedDrain, busy = m.status.DesiredDrain, true
	}
	switch {
	case m.unit.JobID != 0:
		m.startKubelet()
	case m.agent.gate.probe == nil && !m.status.Next.IsZero():
		m.now, busy = m.status.Next, true
	}
	return busy
}

func wait[T any](e *wake.Task[T]) bool {
	for _, done := e.Result(); e != nil && !done; _, done = e.Result() {
		runtime.Gosched()
	}
	return e != nil
}

// stepUntil reports whether the condition came about before the agent was at rest.
func (m *machine) stepUntil(condition func() bool) bool {
	m.t.Helper()
	for range 100 {
		if busy := m.step(); condition() || !busy {
			return condition()
		}
	}
	m.t.Fatalf("the agent does not come to rest: %+v", m.status)
	return false
}

func (m *machine) settle() {
	m.t.Helper()
	m.stepUntil(func() bool { return false })
}

func (m *machine) reach(p phase) {
	m.t.Helper()
	if !m.stepUntil(func() bool { return m.agent.journal.Change.Phase == p }) {
		m.t.Fatalf("the change ended before the phase %q: %+v", p, m.status)
	}
}

func (m *machine) apply(spec string) string {
	m.t.Helper()
	name := m.ask(spec)
	m.settle()
	m.wantStatus(name, api.StateDone, "")
	return name
}

func (m *machine) wantStatus(current string, state api.State, code api.Code, words ...string) {
	m.t.Helper()
	s := m.status
	if s.Current != current || s.State != state || s.Reason.Code != code {
		m.t.Fatalf("got %+v; want %q, %s, %q", s, current, state, code)
	}
	for _, word := range words {
		if !strings.Contains(s.Reason.Message, word) {
			m.t.Fatalf("no %q in %q", word, s.Reason)
		}
	}
}

// running gives the number of the revision that kubelet runs, which must be whole.
func (m *machine) running() int {
	m.t.Helper()
	c := m.config.Typed()
	if !m.unit.Up() {
		m.t.Fatalf("kubelet is down, on maxPods %d and the policy %s", c.MaxPods, c.CPUManagerPolicy)
	}
	if c.SystemReserved["cpu"] != fmt.Sprint(c.MaxPods, "m") || int32(c.Logging.Verbosity) != c.MaxPods {
		m.t.Fatalf("kubelet runs a mixture: maxPods %d, %v, --v=%d", c.MaxPods, c.SystemReserved, c.Logging.Verbosity)
	}
	return int(c.MaxPods)
}

func (m *machine) wantRunning(number int) {
	m.t.Helper()
	if got := m.running(); got != number {
		m.t.Fatalf("kubelet runs revision %d, not %d", got, number)
	}
}

// ours lists the agent's files.
func (m *machine) ours() (paths []string) {
	m.must(filepath.WalkDir(m.root, func(path string, entry fs.DirEntry, err error) error {
		path = strings.TrimPrefix(path, m.root)
		if err == nil && !entry.IsDir() && (strings.Contains(path, "kubelet-agent") || strings.Contains(path, "/.")) {
			paths = append(paths, path)
		}
		return err
	}))
	return paths
}

func (m *machine) recorded(code api.Code) (count int) {
	for _, e := range m.events {
		if e.Code == code {
			count++
		}
	}
	return count
}
