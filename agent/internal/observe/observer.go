package observe

import (
	"context"
	"time"

	"go.uber.org/zap"

	"github.com/kubelet-agent/kubelet-agent/agent/internal/kubelet"
	"github.com/kubelet-agent/kubelet-agent/agent/internal/state"
	"github.com/kubelet-agent/kubelet-agent/systemd"
)

// Observer makes snapshots. Its methods are for one goroutine.
type Observer struct {
	sources      Sources
	cluster      Cluster
	stop         context.CancelFunc
	subscription Subscription

	signals signals
	journal journal
	health  healthWatch
	watcher watcher
	outages outages
	cache   unitCache
	sleep   sleepWatch
	lease   backgroundRead[int64, time.Time]

	followed   []string
	graphLoads int // the count of systemd's loads when the followed units were last chosen

	// service and layout are read once for each run of kubelet, which invocation names.
	invocation     string
	service        kubelet.Service
	serviceIsFresh bool // it was read for the latest snapshot
	layout         kubelet.Layout

	exits       map[string]bool // by invocation
	steadySince systemd.Instant // the start of the run that last cleared exits
	runs        runs
}

// New starts to follow kubelet's unit. It calls wake, from other goroutines, when a
// new snapshot may differ; wake must not block. cluster may be nil.
func New(sources Sources, cluster Cluster, log *zap.Logger, wake func()) *Observer {
	life, stop := context.WithCancel(context.Background())
	o := &Observer{
		sources: sources, cluster: cluster, stop: stop,
		signals:    signals{wake: wake, now: sources.Now, history: loadStops(state.File{FS: sources.FS, Path: StopsPath})},
		outages:    outages{log: log, current: map[source]error{}},
		graphLoads: -1,
		exits:      map[string]bool{},
	}
	o.journal = journal{life: life, sources: &o.sources, outages: &o.outages, wake: wake}
	o.health = healthWatch{life: life, sources: &o.sources, wake: wake, since: sources.Now()}
	o.watcher = watcher{sources: &o.sources, outages: &o.outages, wake: wake}
	o.subscription = sources.Subscribe(o.signals.handle, kubelet.Unit)
	return o
}

// Close stops the background work.
func (o *Observer) Close() {
	o.stop()
	o.subscription.Close()
	o.StopFingerprints()
	if o.watcher.files != nil {
		_ = o.watcher.files.Close() // nothing more is expected of it
	}
}

// ProbeAtOnce makes a snapshot wait for kubelet's healthz. It is for a caller that looks only once.
func (o *Observer) ProbeAtOnce() { o.health.once = true }

// Snapshot reads the node.
func (o *Observer) Snapshot(ctx context.Context) (Snapshot, error) {
	o.serviceIsFresh = false
	s, settled, err := o.readSettled(ctx)
	if err != nil {
		return Snapshot{}, err
	}
	s.Pending, s.Layout = !settled, o.layout
	if o.cluster != nil {
		s.Cluster = o.cluster.View()
	}
	if s.Health = o.health.check(s); settled {
		s.Health.DiesWithin = o.runs.see(s.Kubelet())
	}

	k := s.Units[kubelet.Unit]
	if k.Down() && k.JobID == 0 && k.LoadState == systemd.Loaded {
		s.await(o.journal.addJobs(&s, &o.signals))
	}
	o.addSleep(ctx, &s)
	o.forgetOldExits(k, s.Now)
	if k.AwaitsRestart() || k.Down() && k.JobID == 0 && k.InvocationID != "" { // not half-way through somebody's restart
		s.Exit = o.exitFacts(s)
	}
	return s, nil
}

// BootSnapshot holds kubelet's unit alone. Kubelet's first start waits for it.
func (o *Observer) BootSnapshot(ctx context.Context) (Snapshot, error) {
	k, err := kubelet.ReadService(ctx, o.sources.Systemd)
	if err != nil {
		return Snapshot{}, err
	}
	o.service, o.serviceIsFresh = k, true
	o.readLayout()
	return Snapshot{
		Now: o.sources.Now(), Time: time.Now(), Layout: o.layout,
		Units: systemd.Graph{kubelet.Unit: k.Unit}, Services: map[string]systemd.Service{kubelet.Unit: k.Service},
	}, nil
}

// AddLog adds the log of a unit's last run. s is pending until that has been read.
func (o *Observer) AddLog(s *Snapshot, unit string) {
	s.await(o.journal.addLog(s, s.Units[unit], &o.journal.culpritLog))
}

// StoppedSince reports whether kubelet, or a unit that it needs, may have been stopped since s.
func (o *Observer) StoppedSince(s Snapshot) bool { return s.StoppedIn(o.signals.jobs()) }

// NoteJob takes the type of a job that the agent has queued. Signals do not tell it.
func (o *Observer) NoteJob(id uint32, unit string, kind systemd.JobType) {
	o.signals.typed(id, unit, kind)
}

// Outages says which sources the agent has to do without. Any goroutine may ask.
func (o *Observer) Outages() []string { return o.outages.list() }
