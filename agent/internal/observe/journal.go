package observe

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/kubelet-agent/kubelet-agent/agent/internal/kubelet"
	"github.com/kubelet-agent/kubelet-agent/agent/internal/selinux"
	"github.com/kubelet-agent/kubelet-agent/systemd"
)

const (
	// jobLines is enough for a boot and some hundreds of failed starts after it.
	jobLines = 1000
	// logLines and lineLength bound what is shown of a unit's log.
	logLines   = 8
	lineLength = 600
)

// journal adds to snapshots what only the journal knows. It reads in the background, and only
// when there is something new to learn. A journal that cannot be read is empty.
type journal struct {
	life    context.Context
	sources *Sources
	outages *outages
	wake    func()

	jobs   backgroundRead[jobsKey, []Job]
	merged jobsKey

	culpritLog, runtimeLog backgroundRead[logKey, Log]
	// These are by invocation.
	fatal, shutdown backgroundRead[string, string]
}

type jobsKey struct {
	units      string
	connection int
	undecided  uint32 // the job whose type is sought
	round      int
}

type logKey struct {
	unit, invocation string
	state            systemd.ActiveState
	round            int
}

// The times after an event at which the journal is read again, since it is written
// a moment after the fact. For a job's type the diagnosis waits until the last.
var (
	jobRereads = []time.Duration{100 * time.Millisecond, 400 * time.Millisecond, 1500 * time.Millisecond}
	logRereads = append(slices.Clone(jobRereads), 5*time.Second)
)

// reread returns how many rereads have passed at age, and the time to the next, or zero.
func reread(rereads []time.Duration, age time.Duration) (round int, next time.Duration) {
	for round, at := range rereads {
		if age < at {
			return round, at - age
		}
	}
	return len(rereads), 0
}

// addJobs completes the history with the jobs that ended while nobody listened,
// and the types that signals do not give.
func (j *journal) addJobs(s *Snapshot, from *signals) (ready bool, again time.Duration) {
	var units []string
	for _, chain := range s.Units.Chains(kubelet.Unit, StopsWith) {
		units = append(units, last(chain))
	}
	slices.Sort(units)
	key := jobsKey{units: strings.Join(units, " "), connection: from.counts().connections}
	if job, found := s.newestUndecided(units); found {
		key.undecided = job.ID
		key.round, again = reread(jobRereads, s.Now.Sub(job.Ended))
	} else if j.merged.units == key.units && j.merged.connection == key.connection {
		return true, 0
	}

	jobs, read, done := j.jobs.get(key, func() []Job {
		entries, err := j.sources.JobLog(j.life, jobLines, units...)
		j.note(err)
		return jobsOf(entries)
	}, j.wake)
	if done && read != j.merged {
		j.merged = read
		s.Jobs = from.amend(func(h History) History { return h.With(jobs...) })
		return j.addJobs(s, from)
	}
	return done && read == key && again == 0, again
}

// newestUndecided finds a job that alone says whether its unit was stopped.
func (s Snapshot) newestUndecided(units []string) (newest Job, found bool) {
	for _, name := range units {
		if job := s.Jobs.Latest(name); job.undecided() && s.Units[name].Down() && job.Ended > newest.Ended {
			newest, found = job, true
		}
	}
	return newest, found
}

// addLog adds the log of a unit's last run.
func (j *journal) addLog(s *Snapshot, u systemd.Unit, from *backgroundRead[logKey, Log]) (ready bool, again time.Duration) {
	key := logKey{unit: u.Name, invocation: u.InvocationID, state: u.ActiveState}
	key.round, again = reread(logRereads, s.Now.Sub(max(u.InactiveEnter, u.InactiveExit)))
	runtime := s.Layout.RuntimeUnit()
	log, read, _ := from.get(key, func() (log Log) {
		if u.Name == kubelet.Unit || u.Name == runtime { // a panic reads the same in both
			log = kubeletsLog(j.read(j.life, u.Name, u.InvocationID, kubelet.LogDepth))
		} else {
			log = logOf(j.read(j.life, u.Name, u.InvocationID, 4*logLines))
		}
		log.Quote += selinux.Note(j.sources.FS, log.Quote)
		return log
	}, j.wake)
	if read.unit != key.unit || read.invocation != key.invocation {
		return false, again
	}
	s.Logs[u.Name] = log
	return true, again
}

// find picks one line from what a run of kubelet has only just logged.
func (j *journal) find(read *backgroundRead[string, string], invocation string, pick func([]systemd.Entry) string) LogLine {
	line, of, _ := read.get(invocation, func() string {
		// The end of a change waits for this. On a slow disk the journal has long caught
		// up by the time that it has flushed.
		const syncTimeout, timeout = 5 * time.Second, 20 * time.Second
		ctx, cancel := context.WithTimeout(j.life, timeout)
		defer cancel()
		barrier, cancelBarrier := context.WithTimeout(ctx, syncTimeout)
		defer cancelBarrier()
		_ = j.sources.SyncJournal(barrier)
		line := pick(j.read(ctx, kubelet.Unit, invocation, kubelet.LogDepth))
		return line + selinux.Note(j.sources.FS, line)
	}, j.wake)
	return LogLine{Invocation: of, Line: line}
}

func (j *journal) read(ctx context.Context, unit, invocation string, lines int) []systemd.Entry {
	entries, err := j.sources.InvocationLog(ctx, unit, invocation, lines)
	j.note(err)
	return entries
}

func (j *journal) note(err error) {
	if j.life.Err() == nil {
		j.outages.note(journald, selinux.Explain(err))
	}
}
