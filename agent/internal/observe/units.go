package observe

import (
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/kubelet-agent/kubelet-agent/agent/internal/host"
	"github.com/kubelet-agent/kubelet-agent/agent/internal/kubelet"
	"github.com/kubelet-agent/kubelet-agent/systemd"
)

// readSettled reads until no job began or ended meanwhile, since units are read
// one by one. If they never settle, the last event has woken the loop anyway.
func (o *Observer) readSettled(ctx context.Context) (s Snapshot, settled bool, err error) {
	const tries = 3
	for try := 0; try < tries && !settled && err == nil; try++ {
		before := o.signals.counts()
		s, err = o.read(ctx, before)
		settled = o.signals.counts() == before
	}
	// A unit that restarts without pause must not put off every diagnosis, so it is
	// enough that kubelet's own state still holds. A queued restart moves that on
	// with no job beginning or ending.
	if k := s.Units[kubelet.Unit]; err == nil && (!settled || k.AwaitsRestart() && k.JobID != 0) {
		var again systemd.Unit
		again, err = o.sources.Systemd.Unit(ctx, kubelet.Unit)
		settled = again.JobID == k.JobID && again.SubState == k.SubState && again.InvocationID == k.InvocationID
	}
	return s, settled, err
}

func (o *Observer) read(ctx context.Context, seen counts) (Snapshot, error) {
	began := o.sources.Now()
	units, followed := o.cache.get(o.signals.takeDirty(), seen.loads, began), o.followed
	s := Snapshot{Units: units, Services: map[string]systemd.Service{}, Logs: map[string]Log{}}
	directServices := func(u systemd.Unit) []string {
		if u.Name != kubelet.Unit {
			return nil
		}
		return slices.DeleteFunc(u.Needs(), func(name string) bool { return !isService(name) })
	}
	if err := o.sources.Systemd.Walk(ctx, s.Units, directServices, kubelet.Unit); err != nil {
		return s, err
	}
	k := s.Units[kubelet.Unit]
	running := k.Up() && k.JobID == 0
	o.signals.setRunning(running)
	if !running || seen.loads != o.graphLoads {
		if err := o.readGraph(ctx, &s, began); err != nil {
			return s, err
		}
		o.graphLoads = seen.loads
	}
	o.cache.put(s.Units, followed)
	if err := o.readServices(ctx, &s, running); err != nil {
		return s, err
	}
	// Last, so that a shutdown is known whenever any of its effects is.
	var err error
	s.System, err = o.sources.Systemd.SystemState(ctx)
	s.Jobs = o.signals.amend(func(h History) History { return h.inferred(s, began) })
	s.Now, s.Time = o.sources.Now(), time.Now()
	return s, err
}

// readGraph adds the job queue and all the units that may bear on kubelet, and follows them.
func (o *Observer) readGraph(ctx context.Context, s *Snapshot, began systemd.Instant) error {
	if err := o.sources.Systemd.Walk(ctx, s.Units, StopsWith, kubelet.Unit); err != nil {
		return err
	}
	jobs, err := o.sources.Systemd.Jobs(ctx)
	if err != nil {
		return err
	}
	s.Queue = o.signals.queue(jobs, began)
	if err := o.sources.Systemd.Walk(ctx, s.Units, s.WaitsFor, kubelet.Unit); err != nil {
		return err
	}
	k := s.Units[kubelet.Unit]
	if err := o.sources.Systemd.Walk(ctx, s.Units, func(systemd.Unit) []string { return nil }, kubelet.Starters(k)...); err != nil {
		return err
	}
	if k.JobID != 0 {
		holdup, _ := s.Holdup()
		if err := o.sources.Systemd.Walk(ctx, s.Units, TakesDown, last(holdup)); err != nil {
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
func (o *Observer) follow(units []string) bool {
	grown := slices.ContainsFunc(units, func(name string) bool { return !slices.Contains(o.followed, name) })
	o.followed = units
	o.subscription.Follow(units...)
	return grown
}

func (o *Observer) readServices(ctx context.Context, s *Snapshot, running bool) error {
	for name, u := range s.Units {
		wanted := !u.Up() && (u.InvocationID != "" || u.ActiveState == systemd.Failed)
		switch {
		case name == kubelet.Unit:
			wanted = !running || u.InvocationID != o.invocation
		case u.ActiveState == systemd.Inactive && s.Units[kubelet.Unit].JobID != 0:
			wanted = false // it holds nothing up, and to read it would slow kubelet's job
		}
		if !wanted || !isService(name) {
			continue
		}
		service, err := o.sources.Systemd.Service(ctx, name)
		if err != nil {
			return err
		}
		s.Services[name] = service
		if name == kubelet.Unit {
			o.serviceIsFresh, o.service, o.invocation = true, kubelet.Service{Unit: u, Service: service}, ""
			if o.readLayout() && running {
				o.invocation = u.InvocationID
			}
		}
	}
	s.Services[kubelet.Unit] = o.service.Service
	return nil
}

// readLayout reports whether every file could be read. If not, an earlier layout stands.
func (o *Observer) readLayout() bool {
	r := host.Reader{FS: o.sources.FS}
	if l := kubelet.ReadLayout(&r, o.service, nil); r.Err == nil || o.layout.Binary == "" {
		o.layout = l
	}
	return r.Err == nil
}

func isService(unit string) bool { return strings.HasSuffix(unit, ".service") }
