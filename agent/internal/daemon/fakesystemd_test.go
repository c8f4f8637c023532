package daemon

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/kubelet-agent/kubelet-agent/agent/internal/kubelet"
	"github.com/kubelet-agent/kubelet-agent/agent/internal/observe"
	"github.com/kubelet-agent/kubelet-agent/agent/internal/sizing"
	"github.com/kubelet-agent/kubelet-agent/internal/wake"
	"github.com/kubelet-agent/kubelet-agent/systemd"
)

const (
	unitPath = "/etc/systemd/system/kubelet.service"
	// network is a oneshot that kubelet requires.
	network = "network.service"
	logind  = "systemd-logind.service"

	restartDelay = 3 * time.Second
	jobTime      = 100 * time.Millisecond
)

// manager is a systemd for one boot. It runs kubelet's jobs, and tells of them by
// signals and in the journal as the real one does.
type manager struct {
	*node
	units   map[string]*systemd.Unit
	service systemd.Service // kubelet's
	job     systemd.QueuedJob
	lastJob uint32
	journal []systemd.Entry
	handle  func(systemd.Event) // the agent's subscription
	// generation ends the timers of kubelet's present state, by changing.
	generation int
}

func newManager(n *node) *manager {
	m := &manager{node: n, units: map[string]*systemd.Unit{}}
	for name, state := range map[string]systemd.ActiveState{
		kubelet.Unit: systemd.Inactive, network: systemd.Inactive, logind: systemd.Active, "multi-user.target": systemd.Active,
	} {
		m.units[name] = &systemd.Unit{Name: name, LoadState: systemd.Loaded, ActiveState: state}
	}
	k := m.units[kubelet.Unit]
	k.FragmentPath, k.Requires, k.After, k.WantedBy = unitPath, []string{network}, []string{network}, []string{"multi-user.target"}
	m.service.Result, m.service.RestartDelay = "success", restartDelay
	m.load()
	return m
}

func (m *manager) kubeletUnit() *systemd.Unit { return m.units[kubelet.Unit] }

// load reads kubelet's unit, and gives system.slice the limits that its drop-ins name.
func (m *manager) load() {
	k, s := m.kubeletUnit(), &m.service
	k.DropInPaths = m.disk.files(func(name string) bool {
		return strings.Contains(name, "/kubelet.service.d/") && strings.HasSuffix(name, ".conf")
	})
	s.Environment, s.EnvironmentFiles = nil, []systemd.EnvironmentFile{{Path: sizing.Path}}
	for _, file := range append([]string{unitPath}, k.DropInPaths...) {
		for line := range strings.Lines(m.disk.get(file)) {
			switch key, value, _ := strings.Cut(strings.TrimSpace(line), "="); {
			case key == "Environment":
				s.Environment = append(s.Environment, value)
			case key == "EnvironmentFile":
				s.EnvironmentFiles = append(s.EnvironmentFiles, systemd.EnvironmentFile{Path: value[1:], Optional: true})
			case key == "ExecStart" && value != "":
				args := strings.Fields(value)
				s.ExecStart = []systemd.Command{{Path: args[0], Args: args}}
			}
		}
	}
	m.tasksMax = m.disk.get(tasksMaxDropIn)
	m.realizeSlice()
	m.signal(systemd.Event{Kind: systemd.Reloaded})
}

// realizeSlice is what systemd does whenever it touches the slice or a unit in it.
func (m *manager) realizeSlice() {
	if m.tasksMax != "" {
		m.disk.put(pidsMax, m.tasksMax)
	}
}

func (m *manager) signal(e systemd.Event) {
	if m.handle != nil {
		m.handle(e)
	}
}

// enter moves kubelet to a state.
func (m *manager) enter(state systemd.ActiveState, sub string) {
	k, was, now := m.kubeletUnit(), *m.kubeletUnit(), m.instant()
	k.ActiveState, k.SubState = state, sub
	for at, crossed := range map[*systemd.Instant]bool{
		&k.InactiveExit: was.Down() && !k.Down(), &k.ActiveEnter: !was.Up() && k.Up(),
		&k.ActiveExit: was.Up() && !k.Up(), &k.InactiveEnter: !was.Down() && k.Down(),
	} {
		if crossed {
			*at = now
		}
	}
	if was.Up() && !k.Up() {
		m.uselessSince = wake.Earliest(m.uselessSince, time.Now())
	}
	m.generation++
	m.signal(systemd.Event{Kind: systemd.UnitChanged, Unit: kubelet.Unit})
}

// unlessMoved runs do after a while, if kubelet is still in its present state.
func (m *manager) unlessMoved(delay time.Duration, do func()) {
	generation := m.generation
	m.after(delay, func() {
		if m.generation == generation && m.systemd == m {
			do()
		}
	})
}

func (m *manager) endJob(unit string, id uint32, kind systemd.JobType, result systemd.JobResult) {
	if id == m.job.ID {
		m.job, m.kubeletUnit().JobID = systemd.QueuedJob{}, 0
	}
	if kind != "" { // a job that had nothing to do is not logged
		m.journal = append(m.journal, systemd.Entry{At: m.instant(), Unit: unit, JobID: id, JobType: kind, JobResult: result, FromSystemd: true})
	}
	m.signal(systemd.Event{Kind: systemd.JobFinished, Unit: unit, JobID: id, Result: result})
}

func (m *manager) finish(result systemd.JobResult) {
	m.endJob(kubelet.Unit, m.job.ID, m.job.Type, result)
}

func (m *manager) newJob(unit string) uint32 {
	m.lastJob++
	m.signal(systemd.Event{Kind: systemd.JobQueued, Unit: unit, JobID: m.lastJob})
	return m.lastJob
}

// queue queues a job for kubelet, which replaces any other.
func (m *manager) queue(kind systemd.JobType) *systemd.Job {
	k := m.kubeletUnit()
	if m.job.ID != 0 && kind == systemd.JobStop {
		m.finish(systemd.JobCanceled)
	}
	if m.job.ID == 0 {
		m.job = systemd.QueuedJob{ID: m.newJob(kubelet.Unit), Unit: kubelet.Unit, Running: true}
	}
	m.job.Type, k.JobID = kind, m.job.ID
	stopped := func() {
		m.endProcess(systemd.Run{}, "success")
		if m.enter(systemd.Inactive, "dead"); kind == systemd.JobStop {
			m.finish(systemd.JobDone)
		} else {
			m.job.Type = systemd.JobStart
			m.startDependency()
		}
	}
	if m.service.MainPID != 0 {
		m.enter(systemd.Deactivating, "stop-sigterm")
	} else {
		m.generation++
	}
	m.unlessMoved(jobTime, stopped)
	return &systemd.Job{ID: m.job.ID}
}

// stopAtOnce is a stop that is over before the agent's next operation.
func (m *manager) stopAtOnce() {
	m.queue(systemd.JobStop)
	m.endProcess(systemd.Run{}, "success")
	m.enter(systemd.Inactive, "dead")
	m.finish(systemd.JobDone)
}

func (m *manager) startDependency() {
	dependency := m.units[network]
	if dependency.Up() {
		m.run()
		return
	}
	id, result := m.newJob(network), systemd.JobDone
	dependency.ActiveState, dependency.InvocationID = systemd.Active, fmt.Sprint("network-", id)
	if m.networkBroken {
		dependency.ActiveState, result = systemd.Failed, systemd.JobFailed
	}
	if m.endJob(network, id, systemd.JobStart, result); m.networkBroken {
		m.finish(systemd.JobDependency)
	} else {
		m.run()
	}
}

func (m *manager) endProcess(how systemd.Run, result string) {
	if s := &m.service; s.MainPID != 0 {
		how.Started, how.Exited = s.Main.Started, m.instant()
		s.MainPID, s.Main, s.Result, m.process = 0, how, result, nil
	}
}

// exit ends kubelet's process, which systemd restarts after a while.
func (m *manager) exit(how systemd.Run, result, line string) {
	m.logs[m.kubeletUnit().InvocationID] = line
	m.endProcess(how, result)
	m.service.Result = result
	m.enter(systemd.Activating, "auto-restart")
	if m.job.ID != 0 {
		m.finish(systemd.JobFailed)
	}
	m.unlessMoved(restartDelay, func() {
		m.service.Restarts++
		m.queue(systemd.JobRestart)
	})
}

// What follows is the agent's connection.

func (m *manager) Unit(_ context.Context, name string) (systemd.Unit, error) {
	err := m.operate("read the unit " + name)
	if name == "system.slice" {
		return systemd.Unit{NeedsReload: m.tasksMax != m.disk.get(tasksMaxDropIn)}, err
	}
	if m.units[name] == nil {
		return systemd.Unit{Name: name, LoadState: systemd.NotFound}, err
	}
	return *m.units[name], err
}

func (m *manager) Service(_ context.Context, name string) (systemd.Service, error) {
	err := m.operate("read the service " + name)
	if name == network {
		return systemd.Service{Type: "oneshot", RemainAfterExit: true, Result: "exit-code", Main: systemd.Run{Status: 1}}, err
	}
	return m.service, err
}

func (m *manager) Walk(ctx context.Context, graph systemd.Graph, edges func(systemd.Unit) []string, roots ...string) error {
	for _, name := range roots {
		if _, held := graph[name]; !held {
			unit, err := m.Unit(ctx, name)
			if err != nil {
				return err
			}
			graph[name] = unit
		}
		if err := m.Walk(ctx, graph, edges, edges(graph[name])...); err != nil {
			return err
		}
	}
	return nil
}

func (m *manager) Jobs(context.Context) ([]systemd.QueuedJob, error) {
	err := m.operate("read the unit jobs")
	return slices.DeleteFunc([]systemd.QueuedJob{m.job}, func(job systemd.QueuedJob) bool { return job.ID == 0 }), err
}

func (m *manager) SystemState(context.Context) (systemd.SystemState, error) { return "running", nil }

func (m *manager) Reload(context.Context) error {
	err := m.operate("reload")
	if err == nil {
		m.reloads++
		m.load()
	}
	return err
}

func (m *manager) ResetFailed(_ context.Context, name string) error {
	err := m.operate("reset")
	if unit := m.units[name]; err == nil && unit.ActiveState == systemd.Failed {
		unit.ActiveState = systemd.Inactive
	}
	if err == nil && name == kubelet.Unit {
		m.service.Restarts = 0
	}
	return err
}

func (m *manager) Start(context.Context, string) (*systemd.Job, error) {
	return m.request("start", systemd.JobStart)
}

func (m *manager) Restart(context.Context, string) (*systemd.Job, error) {
	return m.request("restart", systemd.JobRestart)
}

func (m *manager) TryRestart(context.Context, string) (*systemd.Job, error) {
	return m.request("try-restart", systemd.JobRestart)
}

func (m *manager) request(op string, kind systemd.JobType) (*systemd.Job, error) {
	if err := m.operate(op); err != nil {
		return nil, err
	}
	switch k := m.kubeletUnit(); {
	case op == "try-restart" && (k.Down() || k.ActiveState == systemd.Deactivating || m.restartsOnlyActive && !k.Up()), op == "start" && k.Up():
		id := m.newJob(kubelet.Unit)
		m.endJob(kubelet.Unit, id, "", systemd.JobDone)
		return &systemd.Job{ID: id}, nil
	case m.job.Type == systemd.JobStop:
		return nil, systemd.ErrConflict
	case m.stopped:
		m.failf("the agent has started a kubelet that an admin had stopped")
	}
	return m.queue(kind), nil
}

func (m *manager) Kill(context.Context, string, syscall.Signal) error {
	err := m.operate("signal logind")
	if err == nil {
		m.inhibitDelay = m.disk.get(logindDropIn)
	}
	return err
}

type subscription struct{}

func (subscription) Follow(...string) {}
func (subscription) Close()           {}

func (m *manager) subscribe(handle func(systemd.Event), _ ...string) observe.Subscription {
	m.handle = handle
	return subscription{}
}

func (m *manager) jobLog(context.Context, int, ...string) ([]systemd.Entry, error) {
	inBackground()
	return slices.Clone(m.journal), nil
}

func (m *manager) invocationLog(_ context.Context, _, invocation string, _ int) ([]systemd.Entry, error) {
	if inBackground(); m.logs[invocation] == "" {
		return nil, nil
	}
	return []systemd.Entry{{Message: "Error: " + m.logs[invocation]}}, nil
}

// inBackground holds a background read back until the agent's step is over, which
// makes each history the same at every run.
func inBackground() { time.Sleep(time.Millisecond) }
