package systemd

import (
	"context"
	"fmt"
	"path"
	"strconv"
	"sync"

	"github.com/godbus/dbus/v5"
)

// JobType is what a job does to its unit.
type JobType string

// The common types of job. A restart turns into a start, with the same ID, once
// the unit has stopped.
const (
	JobStart   JobType = "start"
	JobStop    JobType = "stop"
	JobRestart JobType = "restart"
)

// JobResult is how a job ended.
type JobResult string

// The common results.
const (
	JobDone       JobResult = "done" // also when a condition skipped the start
	JobCanceled   JobResult = "canceled"
	JobFailed     JobResult = "failed"
	JobTimeout    JobResult = "timeout"
	JobDependency JobResult = "dependency" // the job of a required unit failed
	// JobLost is this package's own: the connection closed before the job ended.
	// The job may well run on, so look at the unit.
	JobLost JobResult = "lost"
)

// Job is a job that this client queued.
type Job struct {
	ID     uint32
	done   chan struct{}
	result JobResult
}

// Result does not wait: it reports false while the job is queued. A
// [Subscription] to the unit gets its [JobFinished] after the result is set.
func (j *Job) Result() (JobResult, bool) {
	select {
	case <-j.done:
		return j.result, true
	default:
		return "", false
	}
}

// Wait returns the job's result, or the error of ctx.
func (j *Job) Wait(ctx context.Context) (JobResult, error) {
	select {
	case <-j.done:
		return j.result, nil
	case <-ctx.Done():
		return "", ctx.Err()
	}
}

func (j *Job) end(result JobResult) {
	j.result = result
	close(j.done)
}

// Start queues a start of unit and what it requires, and does not wait for it.
// Like all jobs here it has the mode "fail": rather than cancel a queued job, it
// returns [ErrConflict].
func (c *Client) Start(ctx context.Context, unit string) (*Job, error) {
	return c.enqueue(ctx, "StartUnit", JobStart, unit)
}

// Stop queues a stop of unit and what requires it.
func (c *Client) Stop(ctx context.Context, unit string) (*Job, error) {
	return c.enqueue(ctx, "StopUnit", JobStop, unit)
}

// Restart queues a restart, which also starts a unit that is not running.
// Unlike a start, it does not wait out the RestartSec of a service that exited.
func (c *Client) Restart(ctx context.Context, unit string) (*Job, error) {
	return c.enqueue(ctx, "RestartUnit", JobRestart, unit)
}

// TryRestart is [Client.Restart] for a unit that is running or about to. For one
// that is stopped, or stopping, systemd queues a job that does nothing. So it
// cannot undo somebody's stop, however recent.
func (c *Client) TryRestart(ctx context.Context, unit string) (*Job, error) {
	return c.enqueue(ctx, "TryRestartUnit", JobRestart, unit)
}

// enqueue never repeats its call, which systemd may have acted on.
func (c *Client) enqueue(ctx context.Context, method string, kind JobType, unit string) (*Job, error) {
	s, err := c.connect(ctx)
	if err != nil {
		return nil, fmt.Errorf("queueing a %s of %s: %w", kind, unit, err)
	}
	return s.jobs.track(func() (uint32, error) {
		var job dbus.ObjectPath
		var id uint64
		err := s.call(ctx, callTimeout, managerPath, managerIface+"."+method, unit, "fail").Store(&job)
		if err == nil {
			id, err = strconv.ParseUint(path.Base(string(job)), 10, 32)
		}
		if err != nil {
			return 0, fmt.Errorf("queueing a %s of %s: %w", kind, unit, err)
		}
		return uint32(id), nil
	})
}

// QueuedJob is an entry of systemd's job queue.
type QueuedJob struct {
	ID      uint32  `json:"id"`
	Unit    string  `json:"unit"`
	Type    JobType `json:"type"`
	Running bool    `json:"running,omitempty"` // else it waits for other jobs
}

// Jobs is "systemctl list-jobs".
func (c *Client) Jobs(ctx context.Context) ([]QueuedJob, error) {
	var rows []struct {
		ID                uint32
		Unit, Type, State string
		JobPath, UnitPath dbus.ObjectPath
	}
	if err := c.call(ctx, managerPath, managerIface+".ListJobs").Store(&rows); err != nil {
		return nil, fmt.Errorf("listing systemd's jobs: %w", err)
	}
	jobs := make([]QueuedJob, len(rows))
	for i, row := range rows {
		jobs[i] = QueuedJob{ID: row.ID, Unit: row.Unit, Type: JobType(row.Type), Running: row.State == "running"}
	}
	return jobs, nil
}

// jobTracker delivers results to a session's jobs.
type jobTracker struct {
	mu        sync.Mutex
	open      map[uint32]*Job
	queueing  int                  // calls that have not yet learnt their job's ID
	early     map[uint32]JobResult // what ended meanwhile
	abandoned bool
}

// track follows the job that queue makes, which may end before queue returns.
func (t *jobTracker) track(queue func() (uint32, error)) (*Job, error) {
	t.mu.Lock()
	if t.open == nil {
		t.open, t.early = map[uint32]*Job{}, map[uint32]JobResult{}
	}
	t.queueing++
	t.mu.Unlock()

	id, err := queue()

	t.mu.Lock()
	defer t.mu.Unlock()
	result, ended := t.early[id]
	if t.queueing--; t.queueing == 0 {
		clear(t.early)
	}
	if err != nil {
		return nil, err
	}
	if merged := t.open[id]; merged != nil {
		return merged, nil
	}
	job := &Job{ID: id, done: make(chan struct{})}
	switch {
	case ended:
		job.end(result)
	case t.abandoned:
		job.end(JobLost)
	default:
		t.open[id] = job
	}
	return job, nil
}

func (t *jobTracker) finish(id uint32, result JobResult) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.queueing > 0 {
		t.early[id] = result
	}
	if job := t.open[id]; job != nil {
		job.end(result)
		delete(t.open, id)
	}
}

func (t *jobTracker) abandon() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.abandoned = true
	for _, job := range t.open {
		job.end(JobLost)
	}
	clear(t.open)
}
