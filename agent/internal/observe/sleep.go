package observe

import (
	"context"
	"slices"
	"time"

	"github.com/kubelet-agent/kubelet-agent/agent/internal/kubelet"
	"github.com/kubelet-agent/kubelet-agent/systemd"
)

const (
	// sleepPoll is how closely the moment at which a unit falls asleep is known. No event tells it.
	sleepPoll = time.Second
	// afterEffects is how long a link that a unit has reset may take to get its carrier and addresses back.
	afterEffects = 15 * time.Second
)

// Sleep is the state of a service that holds up kubelet's start, and only waits for a timer.
type Sleep struct {
	Unit string `json:"unit"`
	// Since is when it was first seen so. None of its processes has run from then on.
	Since systemd.Instant `json:"since"`
	// Gained is what the node's uplinks have gained meanwhile, and so not by the unit's doing.
	Gained []string `json:"gained,omitempty"`
}

// sleepWatch follows the services that hold up one start of kubelet, and the network beside them.
type sleepWatch struct {
	rest  rest
	since systemd.Instant
	// known holds the facts that they have met or made, and latest those of the last look.
	known, latest []string
}

// addSleep looks at the service that holds up kubelet's start, if there is one. What
// cannot be read proves no sleep.
func (o *Observer) addSleep(ctx context.Context, s *Snapshot) {
	if s.Kubelet().JobID == 0 {
		o.sleep = sleepWatch{}
		return
	}
	chain, _ := s.Holdup()
	name := last(chain)
	if name == kubelet.Unit || !isService(name) || s.Units[name].ActiveState != systemd.Activating {
		return
	}
	uplinks, err := o.sources.Uplinks()
	if err != nil {
		return
	}
	// The processes come second, so that no change of theirs is in uplinks while they seem not to have run.
	var now rest
	if pids, err := o.sources.Processes(ctx, name); err == nil {
		now = restOf(o.sources.FS, pids)
	}
	gained := o.sleep.see(s.Now, now, uplinks)
	if now != "" {
		s.Sleep = Sleep{Unit: name, Since: o.sleep.since, Gained: gained}
	}
	if s.Now.Sub(o.sleep.since) <= afterEffects {
		s.recheck(sleepPoll)
	}
}

// see takes one look, and returns the facts that have arrived during the present sleep.
func (w *sleepWatch) see(now systemd.Instant, r rest, facts []string) (gained []string) {
	switch {
	case r == "" || r != w.rest:
		w.rest, w.since = r, now
		w.known = slices.Compact(slices.Sorted(slices.Values(slices.Concat(w.known, w.latest, facts))))
	case now.Sub(w.since) >= afterEffects:
		// What is missing by now was not just reset, so its return will count as a change.
		w.known = slices.DeleteFunc(w.known, func(fact string) bool { return !slices.Contains(facts, fact) })
	}
	w.latest = facts
	return slices.DeleteFunc(slices.Clone(facts), func(fact string) bool { return slices.Contains(w.known, fact) })
}
