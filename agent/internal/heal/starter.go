package heal

import (
	"github.com/kubelet-agent/kubelet-agent/agent/internal/kubelet"
	"github.com/kubelet-agent/kubelet-agent/api"
	"github.com/kubelet-agent/kubelet-agent/systemd"
)

func (s node) hasStarter() bool {
	starter := s.Units[kubelet.StarterUnit]
	return starter.LoadState == systemd.Loaded && starter.FileState != "disabled"
}

// askedForByStarter reports whether the node has [kubelet.StarterUnit], and kubelet has had a job or a
// run in this boot. That kubelet's unit is not enabled then says nothing of anybody's intent.
func (s node) askedForByStarter() bool {
	return s.hasStarter() && (s.Units[kubelet.Unit].InactiveExit != 0 || s.Jobs.Latest(kubelet.Unit).Unit != "")
}

// awaitsStarter finds a kubelet that [kubelet.StarterUnit] has not asked for yet. The remedy is
// to run that unit again: kubelet may need whatever else it had left to do.
func (s node) awaitsStarter() (Diagnosis, bool) {
	const starter = kubelet.StarterUnit
	_, stopped := s.standingStop(starter)
	if stopped || !s.hasStarter() || s.askedForByStarter() {
		return Diagnosis{}, false
	}
	chain := []string{kubelet.Unit, starter}
	if job, queued := s.Queued(starter); queued {
		if left := patience - s.Now.Sub(job.Since); left > 0 {
			return s.finding("", chain, "is starting").recheck(left), true
		}
		return s.finding(api.CodeDependencyStuck, chain, "is taking long to start it").
			advise("see `systemctl list-jobs` and `journalctl -b -u %s`", starter), true
	}
	if job := s.Jobs.Latest(starter); s.Units[starter].ActiveState != systemd.Failed && !job.Failed() && job.Result != systemd.JobDependency {
		return Diagnosis{}, false
	}
	if d, found := s.stoppedOnPurpose(); found { // the starter would start the runtime too
		return d, true
	}
	return s.dependencyFailed(chain).do(startSeparately(starter)), true
}
