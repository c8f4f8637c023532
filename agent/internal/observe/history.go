package observe

import (
	"cmp"
	"slices"
	"time"

	"github.com/kubelet-agent/kubelet-agent/agent/internal/kubelet"
	"github.com/kubelet-agent/kubelet-agent/systemd"
)

// Job is a job that has finished. A unit's state does not tell a failed start or
// a runtime's stop from an admin's "systemctl stop kubelet": only its jobs do.
type Job struct {
	ID   uint32 `json:"id,omitempty"` // zero if unknown
	Unit string `json:"unit"`
	// Type is empty while only a signal has told of the job. The journal has the
	// type of all jobs but those that had nothing to do.
	Type   systemd.JobType   `json:"type,omitempty"`
	Result systemd.JobResult `json:"result"`
	Began  systemd.Instant   `json:"began"`
	Ended  systemd.Instant   `json:"ended"`
}

// undecided reports a job that may have been a stop, or not.
func (j Job) undecided() bool { return j.Type == "" && j.Result == systemd.JobDone }

// Stopped errs on the side of leaving a unit alone.
func (j Job) Stopped() bool { return j.Type == systemd.JobStop || j.undecided() }

// Failed reports a start that failed through the unit's own fault.
func (j Job) Failed() bool {
	switch j.Result {
	case "", systemd.JobDone, systemd.JobCanceled, systemd.JobDependency:
		return false
	}
	return j.Type != systemd.JobStop
}

// LedTo reports whether stop j is where stop other came from, given that other's
// unit stops with j's. The job that was asked for has the lowest ID of its
// transaction, and is still queued when the others are.
func (j Job) LedTo(other Job) bool {
	return j.Stopped() && j.ID != 0 && j.ID < other.ID && j.Ended >= other.Began
}

// History is the last jobs of some units in this boot, in the order of their ends.
type History []Job

// jobsPerUnit outlasts a burst of restarts up to systemd's default start limit.
const jobsPerUnit = 12

// Latest returns the zero Job for a unit that has had none.
func (h History) Latest(unit string) Job {
	for _, job := range slices.Backward(h) {
		if job.Unit == unit {
			return job
		}
	}
	return Job{}
}

// With adds jobs. Of one that it holds already it takes only the type.
func (h History) With(jobs ...Job) History {
	if len(jobs) == 0 {
		return h
	}
	h = slices.Clone(h)
	for _, job := range jobs {
		if i := slices.IndexFunc(h, job.sameAs); i < 0 {
			h = append(h, job)
		} else if job.Type != "" {
			h[i].Type = job.Type
		}
	}
	slices.SortStableFunc(h, func(a, b Job) int { return cmp.Compare(a.Ended, b.Ended) })
	return h.pruned()
}

func (j Job) sameAs(held Job) bool {
	if j.ID != 0 {
		return j.ID == held.ID && j.Unit == held.Unit
	}
	// An old systemd's journal has no IDs. A job of known type is never taken for
	// one of another: a stop may follow a start at once.
	return j.Unit == held.Unit && j.Result == held.Result && (held.Type == "" || held.Type == j.Type) &&
		j.Ended.Sub(held.Ended).Abs() < time.Second
}

// pruned keeps each unit's last jobs, and the stop that kubelet's may have come from.
func (h History) pruned() History {
	kubelets := h.Latest(kubelet.Unit)
	left := map[string]int{}
	for _, job := range h {
		left[job.Unit]++
	}
	return slices.DeleteFunc(h, func(job Job) bool {
		left[job.Unit]--
		return left[job.Unit] >= jobsPerUnit && !job.LedTo(kubelets)
	})
}

// inferred settles the undecided jobs that the states in s, read from since on,
// show to have been starts.
func (h History) inferred(s Snapshot, since systemd.Instant) History {
	for name, unit := range s.Units {
		service := s.Services[name]
		// A start that was done leaves such a oneshot inactive. One that has failed may have been stopped since.
		downAfterStart := service.Type == "oneshot" && !service.RemainAfterExit && unit.ActiveState != systemd.Failed ||
			unit.Skipped && name != kubelet.Unit
		switch job := h.Latest(name); {
		case unit.JobID != 0: // its state is no longer the work of its last job
		case job.undecided() && job.Ended < since && (!unit.Down() || downAfterStart):
			job.Type = systemd.JobStart
			h = h.With(job)
		case name == kubelet.Unit && unit.Up() && job.Ended < unit.InactiveExit:
			// From here on every job is seen, so an end without one is an exit.
			h = h.With(Job{Unit: name, Type: systemd.JobStart, Result: systemd.JobDone, Began: unit.InactiveExit, Ended: unit.ActiveEnter})
		}
	}
	return h
}

// jobsOf returns the finished jobs that journal entries tell of.
func jobsOf(entries []systemd.Entry) []Job {
	var jobs []Job
	began := map[uint32]systemd.Instant{}
	for _, e := range entries {
		switch {
		case e.JobResult == "":
			began[e.JobID] = e.At
		case e.JobType == systemd.JobRestart && e.JobResult == systemd.JobDone:
			// Only its first half: the job goes on as a start.
		default:
			jobs = append(jobs, Job{e.JobID, e.Unit, e.JobType, e.JobResult, cmp.Or(began[e.JobID], e.At), e.At})
		}
	}
	return jobs
}
