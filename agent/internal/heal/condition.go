package heal

import (
	"fmt"

	"github.com/kubelet-agent/kubelet-agent/agent/internal/kubelet"
	"github.com/kubelet-agent/kubelet-agent/api"
	"github.com/kubelet-agent/kubelet-agent/systemd"
)

const adviceCondition = "satisfy the condition; `systemctl cat %s` shows where it is set"

// ended diagnoses a run of kubelet's unit that is over. An ExecCondition= that exits with
// 255 fails the unit, so that systemd asks again. Kubelet has not run, so that is no exit of its own.
func (s node) ended() Diagnosis {
	problem, held := heldByCondition(s.Services[kubelet.Unit])
	if !held {
		return s.exited()
	}
	d := s.own(api.CodeStartSkipped, "%s", problem).do(s.runAgain()).advise(adviceCondition, kubelet.Unit)
	d.Log = s.Logs[kubelet.Unit]
	return d
}

// heldByCondition says so if a service's last run failed at an ExecCondition=.
func heldByCondition(service systemd.Service) (problem string, held bool) {
	// A reset of the unit makes systemd forget its result, though not how each command ended.
	failed := service.Result == "exit-code"
	if !failed && service.Result != "success" {
		return "", false
	}
	for _, command := range service.ExecCondition {
		// A reload makes systemd forget how each command ended, though not how the main process did.
		forgotten := failed && service.ExecCondition[0].Last.Started == 0 && !service.Main.Failed()
		if forgotten || command.Last.Failed() && !command.IgnoreFailure {
			return fmt.Sprintf("is held back by its ExecCondition=%s", command.Path), true
		}
	}
	return "", false
}
