package daemon

import (
	"context"
	"time"

	"github.com/kubelet-agent/kubelet-agent/agent/internal/effects"
	"github.com/kubelet-agent/kubelet-agent/agent/internal/heal"
	"github.com/kubelet-agent/kubelet-agent/agent/internal/txn"
	"github.com/kubelet-agent/kubelet-agent/internal/wake"
)

const (
	// lookAnyway bounds the harm of a signal that was lost, or that nothing sends.
	lookAnyway = 30 * time.Second
	// observeTimeout bounds the wait for a systemd that does not answer, as while it reloads.
	observeTimeout = 10 * time.Second
)

// step looks at the node once, acts, and returns how long the loop may rest.
func (d *daemon) step(ctx context.Context) time.Duration {
	s := d.observe(ctx)
	rest := wake.Soonest(lookAnyway, s.Recheck)
	if s.Err != nil || s.Pending {
		rest = wake.Soonest(rest, time.Second)
	} else {
		rest = wake.Soonest(rest, d.heal(ctx, &s))
	}

	wasChanging := d.txn.Change.TouchesKubelet()
	d.transact(ctx, &s)
	if wasChanging && !d.txn.Change.TouchesKubelet() {
		// Kubelet is the healer's again.
		d.observer.ForgetExits()
		d.woken.Send()
	}
	d.cluster.Follow(d.target.update(s.Layout))
	if ctx.Err() == nil { // a step that was cut short has seen nothing true
		found, recheck := d.judge(s)
		rest = wake.Soonest(rest, recheck)
		d.publish(s, found)
	}
	if d.ended != nil { // last, so that whatever the admin looks at next agrees with the answer
		d.answer <- *d.ended
		d.ended = nil
	}
	return time.Until(wake.Earliest(d.txn.Status().Next, s.Time.Add(wake.Soonest(rest, s.Recheck))))
}

func (d *daemon) observe(ctx context.Context) txn.Snapshot {
	ctx, cancel := context.WithTimeout(ctx, observeTimeout)
	defer cancel()
	var s txn.Snapshot
	if s.Snapshot, s.Err = d.observer.Snapshot(ctx); s.Err != nil {
		s.Time, s.Cluster = time.Now(), d.cluster.View()
	}
	if s.Held = d.hold.check(s.Cluster); s.Err == nil {
		// A rollback does not wait for kubelet's log.
		s.Diagnosis = diagnose(ctx, d.observer, &s.Snapshot, d.options.Policy, func(found heal.Diagnosis) bool { return !d.gateHandles(found, s.Held) })
	}
	return s
}

func (d *daemon) seen(s txn.Snapshot) effects.Seen {
	return effects.Seen{Snapshot: s.Snapshot, Jobs: d.observer}
}
