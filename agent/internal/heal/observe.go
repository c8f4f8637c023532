package heal

import (
	"context"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"go.uber.org/zap"

	"github.com/kubelet-agent/kubelet-agent/agent/internal/layout"
	"github.com/kubelet-agent/kubelet-agent/api"
	"github.com/kubelet-agent/kubelet-agent/internal/wake"
	"github.com/kubelet-agent/kubelet-agent/systemd"
)

// observer makes snapshots. It only reads.
type observer struct {
	client       *systemd.Client
	subscription *systemd.Subscription
	signals      signals
	journal      journal
	health       healthWatch
	bystanders   bystanders

	followed   []string
	graphAt    counts // when the followed units were last chosen
	invocation string // the run of kubelet that service and layout are of
	service    systemd.Service
	layout     layout.Layout
	exits      map[string]bool // by invocation
}

// observation is a snapshot and what follows from it.
type observation struct {
	Snapshot
	Diagnosis
	// pending means that the diagnosis must not be used: the journal is being read.
	pending bool
}

// newObserver's background work lasts as long as life.
func newObserver(life context.Context, client *systemd.Client, log *zap.Logger, wake func()) *observer {
	o := &observer{
		client:  client,
		signals: signals{wake: wake, history: recallStops(stopsFile)},
		journal: journal{life: life, log: log, wake: wake},
		health:  healthWatch{life: life, wake: wake},
		graphAt: counts{loads: -1},
		exits:   map[string]bool{},
	}
	o.subscription = client.Subscribe(o.signals.handle, kubelet)
	context.AfterFunc(life, o.subscription.Close)
	return o
}

// observe does not wait for kubelet's own log if its exits are another's to judge.
func (o *observer) observe(ctx context.Context, policy Policy, skipOwnLog bool) (observation, error) {
	s, settled, err := o.readSettled(ctx)
	if err != nil {
		return observation{}, err
	}
	k := s.Units[kubelet]
	obs := observation{pending: !settled}
	var recheck time.Duration
	await := func(ready bool, again time.Duration) {
		obs.pending, recheck = obs.pending || !ready, wake.Soonest(recheck, again)
	}

	s.Health = o.health.check(s, o.service, o.layout)
	if k.Down() && k.JobID == 0 && k.LoadState == systemd.Loaded {
		await(o.journal.addJobs(&s, &o.signals))
	}
	if k.AwaitsRestart() || k.Down() && k.JobID == 0 && k.InvocationID != "" { // not half-way through somebody's restart
		s.Exit = o.exitFacts(s)
	}
	d := Diagnose(s, policy)
	if !obs.pending && worthALog(s, d) && (!skipOwnLog || !d.OwnFault) {
		await(o.journal.addLog(&s, s.Units[d.Culprit()]))
		d = Diagnose(s, policy)
	}
	d.Recheck = wake.Soonest(d.Recheck, recheck)
	obs.Snapshot, obs.Diagnosis = s, d
	return obs, nil
}

// worthALog reports whether the culprit's log could add to a diagnosis, or change it.
func worthALog(s Snapshot, d Diagnosis) bool {
	culprit := s.Units[d.Culprit()]
	switch {
	case culprit.InvocationID == "", culprit.Up(), d.Action.Ripe, d.Action.RepairSizing:
		return false
	case d.Code == api.CodeStoppedByOperator, d.Code == api.CodeMasked:
		return false
	}
	return d.Code != "" || d.OwnFault
}

// readSettled reads until no job began or ended meanwhile, since units are read
// one by one. If they never settle, the last event has woken the loop anyway.
func (o *observer) readSettled(ctx context.Context) (s Snapshot, settled bool, err error) {
	const tries = 3
	for try := 0; try < tries && !settled && err == nil; try++ {
		before := o.signals.counts()
		s, err = o.read(ctx, before)
		settled = o.signals.counts() == before
	}
	// A unit that restarts without pause must not put off every diagnosis, so it is
	// enough that kubelet's own state still holds. A queued restart moves that on
	// with no job beginning or ending.
	if k := s.Units[kubelet]; err == nil && (!settled || k.AwaitsRestart() && k.JobID != 0) {
		var again systemd.Unit
		again, err = o.client.Unit(ctx, kubelet)
		settled = again.JobID == k.JobID && again.SubState == k.SubState && again.InvocationID == k.InvocationID
	}
	return s, settled, err
}

func (o *observer) read(ctx context.Context, seen counts) (Snapshot, error) {
	began := systemd.Now()
	units, followed := o.bystanders.recall(o.signals.takeStirred(), seen.loads, began), o.followed
	s := Snapshot{Units: units, Services: map[string]systemd.Service{}, Logs: map[string]Log{}}
	directServices := func(u systemd.Unit) []string {
		if u.Name != kubelet {
			return nil
		}
		return slices.DeleteFunc(u.Needs(), func(name string) bool { return !isService(name) })
	}
	if err := o.client.Walk(ctx, s.Units, directServices, kubelet); err != nil {
		return s, err
	}
	k := s.Units[kubelet]
	calm := k.Up() && k.JobID == 0
	o.signals.setCalm(calm)
	if !calm || seen.loads != o.graphAt.loads {
		if err := o.readGraph(ctx, &s, began); err != nil {
			return s, err
		}
		o.graphAt = seen
	}
	o.bystanders.keep(s.Units, followed)
	if err := o.readServices(ctx, &s, calm); err != nil {
		return s, err
	}
	// Last, so that a shutdown is known whenever any of its effects is.
	var err error
	s.System, err = o.client.SystemState(ctx)
	s.Jobs = o.signals.amend(func(h History) History { return h.inferred(s, began) })
	s.Now = systemd.Now()
	return s, err
}

// readGraph adds the job queue and all the units that may bear on kubelet, and follows them.
func (o *observer) readGraph(ctx context.Context, s *Snapshot, began systemd.Instant) error {
	if err := o.client.Walk(ctx, s.Units, stopsWith, kubelet); err != nil {
		return err
	}
	jobs, err := o.client.Jobs(ctx)
	if err != nil {
		return err
	}
	s.Queue = o.signals.queue(jobs, began)
	if err := o.client.Walk(ctx, s.Units, s.waitsFor, kubelet); err != nil {
		return err
	}
	k := s.Units[kubelet]
	if err := o.client.Walk(ctx, s.Units, func(systemd.Unit) []string { return nil }, slices.Concat(k.WantedBy, k.RequiredBy)...); err != nil {
		return err
	}
	if k.JobID != 0 {
		holdup, _ := s.holdup()
		if err := o.client.Walk(ctx, s.Units, takesDown, last(holdup)); err != nil {
			return err
		}
	}
	s.Queue = slices.DeleteFunc(s.Queue, func(q Queued) bool { _, held := s.Units[q.Unit]; return !held })
	if o.follow(slices.Sorted(maps.Keys(s.Units))) {
		o.signals.wake() // what the new ones did while they were being read went unheard
	}
	return nil
}

// follow reports whether any of units was not followed before.
func (o *observer) follow(units []string) bool {
	grown := slices.ContainsFunc(units, func(name string) bool { return !slices.Contains(o.followed, name) })
	o.followed = units
	o.subscription.Follow(units...)
	return grown
}

func (o *observer) readServices(ctx context.Context, s *Snapshot, calm bool) error {
	for name, u := range s.Units {
		wanted := !u.Up() && (u.InvocationID != "" || u.ActiveState == systemd.Failed)
		switch {
		case name == kubelet:
			wanted = !calm || u.InvocationID != o.invocation
		case u.ActiveState == systemd.Inactive && s.Units[kubelet].JobID != 0:
			wanted = false // it holds nothing up, and to read it would slow kubelet's job
		}
		if !wanted || !isService(name) {
			continue
		}
		service, err := o.client.Service(ctx, name)
		if err != nil {
			return err
		}
		s.Services[name] = service
		if name == kubelet {
			o.service, o.layout, o.invocation = service, layout.Read("", service, nil), ""
			if calm {
				o.invocation = u.InvocationID
			}
		}
	}
	s.Services[kubelet] = o.service
	return nil
}

func (o *observer) exitFacts(s Snapshot) ExitFacts {
	const enough = 2 // to call it a loop
	if o.service.Result != "success" || !s.Jobs.latest(kubelet).stopped() {
		if len(o.exits) < enough {
			o.exits[s.Units[kubelet].InvocationID] = true
		}
	}
	facts := ExitFacts{Count: len(o.exits)}
	facts.SizingFault, facts.EnvironmentFault = environmentFaults(o.service, o.layout)
	for _, name := range slices.Sorted(maps.Keys(checkpoints)) {
		path := filepath.Join(o.layout.RootDir, name)
		if _, err := os.Lstat(path); err == nil {
			facts.Checkpoints = append(facts.Checkpoints, path)
		}
	}
	return facts
}

func isService(unit string) bool { return strings.HasSuffix(unit, ".service") }

// Inspect diagnoses this node once, and changes nothing. It needs no daemon.
func Inspect(ctx context.Context, client *systemd.Client, policy Policy) (Snapshot, Diagnosis, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	woken := wake.NewSignal()
	o := newObserver(ctx, client, zap.NewNop(), woken.Send)
	o.health.once = true
	for {
		obs, err := o.observe(ctx, policy, false)
		if err != nil || !obs.pending {
			return obs.Snapshot, obs.Diagnosis, err
		}
		select {
		case <-woken:
		case <-time.After(wake.Soonest(obs.Recheck, time.Second)):
		case <-ctx.Done():
			return Snapshot{}, Diagnosis{}, ctx.Err()
		}
	}
}
