package heal

import (
	"time"

	"github.com/kubelet-agent/kubelet-agent/agent/internal/kubelet"
	"github.com/kubelet-agent/kubelet-agent/agent/internal/observe"
	"github.com/kubelet-agent/kubelet-agent/api"
	"github.com/kubelet-agent/kubelet-agent/systemd"
)

// running looks for what makes an active kubelet useless.
func (s node) running(p Policy) Diagnosis {
	k, health := s.Units[kubelet.Unit], s.Health
	if k.Frozen {
		return s.own(api.CodeStoppedByOperator, "was frozen with `systemctl freeze`").handsOff().advise("run `systemctl thaw %s`", kubelet.Unit)
	}
	if health.SilentSince != 0 {
		return s.silent(p)
	}
	for _, name := range k.Requires {
		// A stop would have stopped kubelet too, so this one died, and systemd has given up on it.
		if service, held := s.Services[name]; held && service.Type != "oneshot" && s.Units[name].ActiveState == systemd.Failed && s.Units[name].JobID == 0 {
			return s.dependencyFailed([]string{kubelet.Unit, name}).do(startSeparately(name)).despiteRunning().handsOff()
		}
	}
	runtime := s.runtimeLost()
	if runtime.Code != "" {
		return runtime
	}
	if !health.CertificateExpired.IsZero() {
		return s.own(api.CodeCertificateExpired, "has a client certificate that expired at %s", health.CertificateExpired.UTC().Format(time.RFC3339)).
			despiteRunning().advise(adviceCertificate)
	}
	if unproven := 2*health.DiesWithin - s.Now.Sub(k.ActiveEnter); health.DiesWithin > 0 && unproven > 0 {
		return s.own(api.CodeCrashLooping, "keeps ending, each time within %v of its start", health.DiesWithin.Truncate(time.Second)+time.Second).
			despiteRunning().recheck(unproven).advise(adviceLog, kubelet.Unit)
	}
	return runtime
}

func (s node) silent(p Policy) Diagnosis {
	problem, limit := "does not answer on its healthz port", p.UnresponsiveAfter
	if s.Health.Suspended { // no amount of waiting helps
		problem, limit = "was suspended by a signal", min(limit, observe.SilenceAlarm)
	}
	silence := s.Now.Sub(s.Health.SilentSince)
	if alarm := min(limit, observe.SilenceAlarm); silence < alarm && !s.Health.Suspended {
		return Diagnosis{State: Running}.recheck(alarm - silence)
	}
	d := s.own(api.CodeUnresponsive, "%s", problem).recheck(limit - silence).
		advise("if it recurs, look for a hung mount or disk, or a shortage of memory or CPU")
	d.OwnFault = true
	if silence >= limit && !p.leavesAlone(kubelet.Unit) {
		d.Action = restart(kubelet.Unit)
	}
	return d
}
