package heal

import (
	"slices"
	"strings"

	"github.com/kubelet-agent/kubelet-agent/agent/internal/kubelet"
	"github.com/kubelet-agent/kubelet-agent/agent/internal/observe"
	"github.com/kubelet-agent/kubelet-agent/api"
	"github.com/kubelet-agent/kubelet-agent/systemd"
)

// unwanted finds a kubelet that nobody has asked for, or may have asked to stop.
func (s node) unwanted() (Diagnosis, bool) {
	k := s.Units[kubelet.Unit]
	wanters := slices.Concat(k.WantedBy, k.RequiredBy)
	wanted := slices.ContainsFunc(wanters, func(name string) bool { return s.Units[name].Up() || s.Units[name].JobID != 0 })
	noTrace := s.Jobs.Latest(kubelet.Unit).Unit == ""

	var problem string
	verb := "start"
	switch {
	// This may be the only trace of `systemctl disable --now`, since a stop of a unit that is down is not logged.
	case k.FileState == "disabled" && len(wanters) == 0 && !s.askedForByStarter():
		problem, verb = "is disabled", "enable --now"
	case noTrace && k.InactiveExit != 0:
		problem = "has stopped, and the journal does not say whether somebody stopped it"
	case noTrace && !wanted:
		problem = "has not been started in this boot, and no active unit wants it"
	default:
		return Diagnosis{}, false
	}
	return s.own(api.CodeStoppedByOperator, "%s", problem).handsOff().advise("run `systemctl %s %s` when it should run", verb, kubelet.Unit), true
}

// stoppedOnPurpose finds a unit that somebody stopped and has not started since:
// kubelet, or one that a start of kubelet would start.
func (s node) stoppedOnPurpose() (Diagnosis, bool) {
	for _, chain := range s.Units.Chains(kubelet.Unit, observe.Starts) {
		stop, stopped := s.standingStop(last(chain))
		// Such a unit stops because kubelet is down. If it was the other way round,
		// kubelet's own stop leads to it.
		if !stopped || len(chain) > 1 && s.Units[last(chain)].StopWhenUnneeded {
			continue
		}
		origin := s.originOf(stop)
		if _, died := s.diedUnder(origin); died {
			continue
		}
		if standing, stopped := s.standingStop(origin.Unit); stopped && standing.Ended >= origin.Ended {
			return s.finding(api.CodeStoppedByOperator, s.chainTo(origin.Unit), "was stopped by somebody").handsOff().
				advise("run `systemctl start %s` when it should run again", origin.Unit), true
		}
	}
	return Diagnosis{}, false
}

// standingStop returns the stop, finished or not, that a unit is down by.
func (s node) standingStop(unit string) (observe.Job, bool) {
	if q, queued := s.Queued(unit); queued {
		return observe.Job{ID: q.ID, Unit: unit, Type: q.Type, Began: q.Since, Ended: s.Now}, q.Type == systemd.JobStop
	}
	job := s.Jobs.Latest(unit)
	return job, job.Stopped() && s.Units[unit].Down()
}

// originOf returns the stop that was asked for, of which stop was a consequence, or stop itself.
func (s node) originOf(stop observe.Job) observe.Job {
	origin := stop
	for _, chain := range s.Units.Chains(stop.Unit, observe.StopsWith)[1:] {
		candidates := slices.Clone(s.Jobs)
		if standing, stopped := s.standingStop(last(chain)); stopped {
			candidates = append(candidates, standing)
		}
		for _, job := range candidates {
			if job.Unit == last(chain) && job.LedTo(stop) && job.ID < origin.ID {
				origin = job
			}
		}
	}
	return origin
}

// diedUnder finds out whether a stop was systemd's own, because a unit that its
// unit is bound to went away with no job. A mount does not count: one that goes
// away was unmounted by somebody.
func (s node) diedUnder(stop observe.Job) (string, bool) {
	u := s.Units[stop.Unit]
	for _, name := range u.BindsTo {
		bound := s.Units[name]
		if !strings.HasSuffix(name, ".mount") && u.ActiveEnter < bound.ActiveExit && bound.ActiveExit <= u.ActiveExit && !s.stoppedAgain(stop) {
			return name, true
		}
	}
	return "", false
}

// stoppedAgain reports whether stop found its unit stopped already, which none
// of systemd's own does.
func (s node) stoppedAgain(stop observe.Job) bool {
	earlier := slices.DeleteFunc(slices.Clone(s.Jobs), func(job observe.Job) bool { return job.Ended >= stop.Ended })
	return earlier.Latest(stop.Unit).Ended >= s.Units[stop.Unit].ActiveExit
}

// stoppedAlong diagnoses a kubelet that went down with another unit, which is no
// longer meant to be down.
func (s node) stoppedAlong(stop observe.Job) Diagnosis {
	origin := s.originOf(stop)
	code, culprit, problem := api.CodeDependencyRestarted, origin.Unit, "was stopped, taking kubelet with it, and then started alone"
	if bound, died := s.diedUnder(origin); died {
		code, culprit, problem = api.CodeDependencyFailed, bound, "went away, taking kubelet with it"
	}
	action := s.start()
	action.RetryNow = s.Units[culprit].Up()
	return s.finding(code, s.chainTo(culprit), "%s", problem).do(action).advise(adviceLog, culprit)
}
