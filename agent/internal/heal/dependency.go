package heal

import (
	"slices"
	"strings"

	"github.com/kubelet-agent/kubelet-agent/agent/internal/kubelet"
	"github.com/kubelet-agent/kubelet-agent/agent/internal/observe"
	"github.com/kubelet-agent/kubelet-agent/api"
	"github.com/kubelet-agent/kubelet-agent/systemd"
)

const adviceLog = "see `journalctl -b -u %s`"

// unloadable finds a needed unit that makes systemd refuse kubelet's start
// outright. It does so even for one behind an active unit.
func (s node) unloadable() (Diagnosis, bool) {
	for _, chain := range s.Units.Chains(kubelet.Unit, systemd.Unit.Needs)[1:] {
		switch u := s.Units[last(chain)]; u.LoadState {
		case systemd.Loaded:
		case systemd.Masked:
			return s.masked(chain), true
		default:
			return s.finding(api.CodeDependencyFailed, chain, "%s", loadFault(u)).do(s.start()).
				advise("fix or install %s, or remove the dependency on it, and run `systemctl daemon-reload`", u.Name), true
		}
	}
	return Diagnosis{}, false
}

// cycle finds units that kubelet needs and that wait for each other. Systemd
// breaks a cycle by itself only by dropping a job that is merely wanted.
func (s node) cycle() (Diagnosis, bool) {
	chains := s.Units.Chains(kubelet.Unit, observe.Starts)
	toStart := systemd.Graph{}
	for _, chain := range chains {
		if u := s.Units[last(chain)]; !u.Up() {
			toStart[last(chain)] = u
		}
	}
	for _, chain := range chains {
		first := last(chain)
		for _, loop := range toStart.Chains(first, func(u systemd.Unit) []string { return u.After }) {
			if slices.Contains(toStart[last(loop)].After, first) {
				return s.finding(api.CodeOrderingCycle, chain, "is in an ordering cycle: %s after %s", strings.Join(loop, " after "), first).
					do(s.start()).advise("remove one of those After= or Before= settings, and run `systemctl daemon-reload`"), true
			}
		}
	}
	return Diagnosis{}, false
}

// failing finds a unit that kubelet needs, and whose last start failed.
func (s node) failing() (Diagnosis, bool) {
	for _, chain := range s.Units.Chains(kubelet.Unit, observe.Starts)[1:] {
		name := last(chain)
		u, parent := s.Units[name], s.Units[chain[len(chain)-2]]
		// A requisite must be up already: kubelet's start does not start it.
		requisite := slices.Contains(parent.Requisite, name) && !slices.Contains(parent.Requires, name)
		switch {
		case requisite && u.ActiveState == systemd.Failed:
			return s.dependencyFailed(chain).do(startSeparately(name)), true
		case requisite && u.ActiveState == systemd.Inactive && u.JobID == 0:
			return s.finding(api.CodeDependencyFailed, chain, "is not running, and Requisite= does not start it").
				advise("run `systemctl start %s`; kubelet then follows", name), true
		case u.ActiveState == systemd.Failed, u.AwaitsRestart(),
			u.Down() && s.Jobs.Latest(name).Failed(),
			u.Down() && u.Skipped && slices.Contains(parent.BindsTo, name):
			return s.dependencyFailed(chain).do(s.start()), true
		}
	}
	return Diagnosis{}, false
}

func (s node) dependencyFailed(chain []string) Diagnosis {
	name := last(chain)
	code := api.CodeDependencyFailed
	if s.hitStartLimit(name) {
		code = api.CodeStartLimitHit
	}
	d := s.finding(code, chain, "%s", s.failure(name)).advise(adviceLog, name)
	d.Log = s.Logs[name]
	return d
}

// failedEarlier diagnoses a start that failed on a unit that is no longer failing.
func (s node) failedEarlier(start observe.Job) Diagnosis {
	action := s.start()
	needed := s.Units.Chains(kubelet.Unit, systemd.Unit.Needs)[1:]
	for _, job := range slices.Backward(s.Jobs) {
		i := slices.IndexFunc(needed, func(chain []string) bool { return last(chain) == job.Unit })
		// The journal stamps a job's end a moment late, which may be after the signal of kubelet's.
		if i < 0 || !job.Failed() || job.Began > start.Ended {
			continue
		}
		u := s.Units[job.Unit]
		action.RetryNow = u.JobID == 0 // else it is only on its way, and may fail again
		return s.finding(api.CodeDependencyFailed, needed[i], "failed when kubelet was to start, and has been started again since").
			do(action).inHindsight().advise(adviceLog, job.Unit)
	}
	action.RetryNow = true
	return s.own(api.CodeDependencyFailed, "did not start, because a unit that it needs was not running at the time").
		do(action).advise("see `journalctl -b -g 'Dependency failed'`")
}
