package heal

import (
	"slices"
	"time"

	"github.com/kubelet-agent/kubelet-agent/agent/internal/kubelet"
	"github.com/kubelet-agent/kubelet-agent/agent/internal/sizing"
	"github.com/kubelet-agent/kubelet-agent/api"
	"github.com/kubelet-agent/kubelet-agent/systemd"
)

// shortLife is how soon a second exit must come to make a crash loop.
const shortLife = time.Minute

const adviceCertificate = "approve the node's pending certificate request (`kubectl get csr`), or give it a new bootstrap kubeconfig; check its clock too"

// outsideCauses words the reasons to exit that the agent may not fix.
var outsideCauses = map[api.Code]struct{ problem, advice string }{
	api.CodeDiskFull: {"cannot write to its disk", "see `df` and `df -i`, and free some space; if the disk is read-only, see `dmesg`"},
	api.CodeInotifyExhausted: {"cannot watch its files, because the node has used up a limit of inotify",
		"raise the sysctls fs.inotify.max_user_watches and fs.inotify.max_user_instances, or end what holds so many"},
	api.CodeSwapEnabled:        {"refuses to run while swap is on", "run `swapoff -a` and take swap out of /etc/fstab, or set failSwapOn: false"},
	api.CodeCertificateExpired: {"has an expired client certificate", adviceCertificate},
	api.CodeRuntimeUnavailable: {"cannot reach its container runtime", adviceRuntime},
}

// exited diagnoses a kubelet that ended, or failed to begin, by itself.
func (s node) exited() Diagnosis {
	if s.Services[kubelet.Unit].Result != "success" && s.Exit.SizingFault != "" {
		return s.sizingBroken()
	}
	d, named := s.namedExit()
	if !named {
		d = s.plainExit()
	}
	d.OwnFault, d.Log = true, s.Logs[kubelet.Unit]
	if !d.Log.Fatal && s.Services[kubelet.Unit].Result != "exit-code" {
		d.Log.Quote = "" // kubelet did not choose to fail, so its last error is only the last
	}
	if kubelet.LacksCredentials(d.Log.Quote) && (d.Code == api.CodeCertificateMissing || d.Code == api.CodeCertificateExpired) {
		d.Log.Quote = "" // it blames a file that is meant to be gone
	}
	if d.Action.Job != "" {
		return d
	}
	return d.do(s.runAgain())
}

func (s node) sizingBroken() Diagnosis {
	d := s.own(api.CodeEnvironmentInvalid, "reads %s, which %s", sizing.Path, s.Exit.SizingFault).
		advise("find out what damaged the file; a full disk leaves it empty")
	if len(s.WaitsFor(s.Units[kubelet.Unit])) > 0 {
		return d // the unit that writes the file may be in the middle of doing so
	}
	d.Action = restart(kubelet.Unit)
	d.Action.RepairSizing = true
	return d
}

// namedExit knows the exits that have a code of their own.
func (s node) namedExit() (Diagnosis, bool) {
	if s.Services[kubelet.Unit].Result == "resources" && s.Exit.EnvironmentFault != "" {
		return s.own(api.CodeEnvironmentInvalid, "reads %s", s.Exit.EnvironmentFault).
			advise("restore the file; kubelet then follows"), true
	}
	log := s.Logs[kubelet.Unit]
	if !log.Fatal {
		return Diagnosis{}, false
	}
	if path := s.Exit.MissingCertificate; path != "" && kubelet.LacksCredentials(log.Quote) {
		return s.own(api.CodeCertificateMissing, "has lost its client certificate, %s, and cannot ask for another", path).
			advise("restore the file, or give the node a new bootstrap kubeconfig, as `kubeadm join` does"), true
	}
	code := kubelet.OutsideCause(log.Quote)
	// An expired certificate is only the reason behind the last error, and is logged before it.
	expired := func(line string) bool { return kubelet.OutsideCause(line) == api.CodeCertificateExpired }
	if (code == "" || code == api.CodeRuntimeUnavailable) && slices.ContainsFunc(log.Lines, expired) {
		code = api.CodeCertificateExpired
	}
	if cause, found := outsideCauses[code]; found {
		return s.own(code, "%s", cause.problem).advise("%s", cause.advice), true
	}
	for _, path := range s.Exit.Checkpoints {
		if kubelet.RejectsCheckpoint(log.Quote, path) {
			action := restart(kubelet.Unit)
			action.MoveAside = path
			return s.own(api.CodeCheckpointMismatch, "rejects its checkpoint %s", path).do(action).
				advise("if pods on this node had CPUs, memory or devices of their own, restart them"), true
		}
	}
	return Diagnosis{}, false
}

func (s node) plainExit() Diagnosis {
	k, service := s.Units[kubelet.Unit], s.Services[kubelet.Unit]
	how := "exited with status 0"
	if service.Result != "success" {
		how = s.failure(kubelet.Unit)
	} else if service.Main.Signal != 0 {
		how = ending(service.Main)
	}
	// When a run fails before its main process, Main is still that of an earlier one.
	short := service.Main.Exited.Sub(service.Main.Started) < shortLife || k.ActiveEnter < service.Main.Started ||
		k.InactiveEnter.Sub(service.Main.Exited) > service.RestartDelay
	again := service.Restarts > 0 || s.Exit.Count > 1

	var d Diagnosis
	switch {
	case s.hitStartLimit(kubelet.Unit):
		d = s.own(api.CodeStartLimitHit, "%s", how)
	case short && again:
		d = s.own(api.CodeCrashLooping, "keeps ending; last it %s", how)
	case k.ActiveState == systemd.Activating && service.RestartDelay <= longestBackoff:
		d = s.own("", "%s, and systemd is about to restart it", how)
	default:
		d = s.own(api.CodeKubeletExited, "%s", how)
	}
	return d.advise(adviceLog, kubelet.Unit)
}
