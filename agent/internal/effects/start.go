package effects

import (
	"context"
	"errors"

	"github.com/kubelet-agent/kubelet-agent/agent/internal/host"
	"github.com/kubelet-agent/kubelet-agent/agent/internal/observe"
	"github.com/kubelet-agent/kubelet-agent/systemd"
)

// Seen is the observation that an action rests on.
type Seen struct {
	Snapshot observe.Snapshot
	// Jobs is nil for a caller that follows none.
	Jobs Jobs
}

// Jobs is the part of an [observe.Observer] that follows systemd's jobs as they happen.
type Jobs interface {
	StoppedSince(observe.Snapshot) bool
	NoteJob(id uint32, unit string, kind systemd.JobType)
}

// start is the only way in which the agent starts or restarts a unit. It resets the
// failed state of some units, and queues the job.
//
// It makes the last check for an admin's stop, which systemd itself protects from a
// start only until it is over. If the unit is no longer as it was seen, it returns
// [host.ErrStale] and has started nothing.
func (n Node) start(ctx context.Context, seen Seen, kind systemd.JobType, name string, reset ...string) (*systemd.Job, error) {
	was := seen.Snapshot.Units[name]
	check := func() error {
		// Systemd answers in order, so a stop that has ended by this reply has been signalled.
		now, err := n.Systemd.Unit(ctx, name)
		stopped := now.Down() && !was.Down() || seen.Jobs != nil && seen.Jobs.StoppedSince(seen.Snapshot)
		if err == nil && (stopped || now.InvocationID != was.InvocationID) {
			return host.ErrStale
		}
		return err
	}
	// This is asked before the resets, which wipe out evidence, and again at the last moment.
	if err := check(); err != nil {
		return nil, err
	}
	for _, unit := range reset {
		if err := n.Systemd.ResetFailed(ctx, unit); err != nil {
			return nil, err
		}
	}
	if kind == systemd.JobRestart && !was.Down() {
		if job, err := n.tryRestart(ctx, seen, was); !errors.Is(err, errPassedOver) {
			return job, err
		}
	}
	if seen.Jobs != nil && seen.Jobs.StoppedSince(seen.Snapshot) {
		return nil, host.ErrStale
	}
	enqueue := n.Systemd.Start
	if kind == systemd.JobRestart {
		enqueue = n.Systemd.Restart
	}
	job, err := enqueue(ctx, name)
	if err == nil && seen.Jobs != nil {
		seen.Jobs.NoteJob(job.ID, name, kind)
	}
	return job, err
}

// errPassedOver says that systemd did nothing to a unit that is activating, though nobody
// has stopped it. Some versions restart on condition only a unit that is active.
var errPassedOver = errors.New("systemd passed the unit over")

// tryRestart leaves the last check to systemd, where no stop can slip past it.
func (n Node) tryRestart(ctx context.Context, seen Seen, was systemd.Unit) (*systemd.Job, error) {
	job, err := n.Systemd.TryRestart(ctx, was.Name)
	if err != nil {
		return nil, err
	}
	now, err := n.Systemd.Unit(ctx, was.Name)
	switch {
	case err != nil: // the next step sees what became of the job
	case now.JobID == job.ID || now.InvocationID != was.InvocationID && !now.Down():
		// Only such a job is noted. One that did nothing must not pass for the end of the stop that it gave way to.
		if seen.Jobs != nil {
			seen.Jobs.NoteJob(job.ID, was.Name, systemd.JobRestart)
		}
	case now.ActiveState == systemd.Activating:
		return nil, errPassedOver
	}
	return job, nil
}
