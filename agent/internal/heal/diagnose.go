package heal

import (
	"time"

	"github.com/kubelet-agent/kubelet-agent/agent/internal/kubelet"
	"github.com/kubelet-agent/kubelet-agent/agent/internal/observe"
	"github.com/kubelet-agent/kubelet-agent/api"
	"github.com/kubelet-agent/kubelet-agent/systemd"
)

// patience is how long anything may take before it is worth reporting.
const patience = 30 * time.Second

// node is a snapshot, as diagnosing reads it.
type node struct{ *observe.Snapshot }

// Diagnose says why kubelet is down, and what would bring it back.
func Diagnose(snapshot observe.Snapshot, p Policy) Diagnosis {
	s, p := node{&snapshot}, p.withDefaults()
	d := s.diagnose(p)
	if d.Code == api.CodeRuntimeUnavailable && s.Runtime != "" {
		d = s.blameRuntime(d, p)
	}
	return p.keepStartLimits(d)
}

func (s node) diagnose(p Policy) Diagnosis {
	k := s.Units[kubelet.Unit]
	job, _ := s.Queued(kubelet.Unit)
	switch {
	case s.System == systemd.SystemStopping:
		return s.own("", "is left alone while the node shuts down").handsOff()
	case s.System == systemd.SystemMaintenance:
		return s.own("", "is left alone while the node is in rescue mode").handsOff()
	case k.LoadState == systemd.Masked:
		d := s.masked([]string{kubelet.Unit})
		if k.Up() {
			d = d.despiteRunning()
		}
		return d
	case k.Up() && k.JobID == 0:
		return s.running(p)
	case k.LoadState != systemd.Loaded:
		return s.own(api.CodeUnitInvalid, "%s", loadFault(k)).
			advise("see `systemd-analyze verify %s`, fix the unit, and run `systemctl daemon-reload`", kubelet.Unit)
	case k.AwaitsRestart() && job.Type == systemd.JobRestart:
		return s.restarting(job, p)
	case k.AwaitsRestart():
		return s.ended()
	case k.JobID != 0 || !k.Down():
		return s.changing(p)
	}
	return s.atRest()
}

// atRest diagnoses a kubelet that systemd is doing nothing about. Somebody's
// intent is ruled out first, then what is around kubelet, then kubelet itself.
func (s node) atRest() Diagnosis {
	for _, check := range []func() (Diagnosis, bool){s.awaitsStarter, s.unwanted, s.stoppedOnPurpose, s.unloadable, s.cycle, s.failing} {
		if d, found := check(); found {
			return d
		}
	}
	k, job := s.Units[kubelet.Unit], s.Jobs.Latest(kubelet.Unit)
	switch {
	case job.Result == systemd.JobDependency:
		return s.failedEarlier(job)
	case job.Stopped():
		return s.stoppedAlong(job)
	case k.Skipped, s.Services[kubelet.Unit].Result == "exec-condition":
		return s.own(api.CodeStartSkipped, "%s", skipFault(k)).do(s.start()).
			advise(adviceCondition, kubelet.Unit)
	case job.Result == systemd.JobCanceled || k.InactiveExit == 0 && k.ActiveState == systemd.Inactive:
		return s.own(api.CodeStartSkipped, "is wanted, but its start was dropped, as happens when units form an ordering cycle").
			do(s.start()).advise("look for a cycle with `journalctl -b -g 'ordering cycle'`")
	}
	return s.ended()
}

func (s node) masked(chain []string) Diagnosis {
	return s.finding(api.CodeMasked, chain, "is masked").handsOff().advise("run `systemctl unmask %s` when it should run again", last(chain))
}

// chainTo returns a shortest chain from kubelet to unit.
func (s node) chainTo(unit string) []string {
	for _, chain := range s.Units.Chains(kubelet.Unit, observe.StopsWith) {
		if last(chain) == unit {
			return chain
		}
	}
	return []string{kubelet.Unit, unit}
}

func last[T any](list []T) T { return list[len(list)-1] }
