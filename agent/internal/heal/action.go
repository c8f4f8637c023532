package heal

import (
	"fmt"

	"github.com/kubelet-agent/kubelet-agent/agent/internal/kubelet"
	"github.com/kubelet-agent/kubelet-agent/agent/internal/observe"
	"github.com/kubelet-agent/kubelet-agent/systemd"
)

// Action is what would bring kubelet back. The zero Action is to do nothing.
type Action struct {
	// The steps, in order. Job is a start or a restart of Unit.
	RepairSizing bool
	MoveAside    string
	Reset        []string
	Job          systemd.JobType
	Unit         string

	// RetryNow means that what stood in the way is gone, so a backoff need not run out.
	RetryNow bool
	// OnChange means that systemd tries again by itself, so the action is only
	// worth taking, sooner, when a file or the network has changed.
	OnChange bool
	// FullBackoff means that a change is the reason for each try, so none ends a backoff.
	FullBackoff bool
}

// String continues "the agent will".
func (a Action) String() string {
	job := fmt.Sprintf("%s %s", a.Job, a.Unit)
	switch {
	case a.Job == "":
		return ""
	case a.RepairSizing:
		return "repair the file and " + job
	case a.MoveAside != "":
		return "move the checkpoint aside and " + job
	case a.OnChange:
		return job + " as soon as one of its files or the network changes"
	}
	return job
}

// start is the usual remedy. Every unit that it would run is reset, failed or not:
// the agent's own tries count against their start limits, and would soon make a
// healthy oneshot refuse to run, also for an admin.
func (s node) start() Action {
	action := Action{Job: systemd.JobStart, Unit: kubelet.Unit, Reset: []string{kubelet.Unit}}
	for _, chain := range s.Units.Chains(kubelet.Unit, observe.Starts)[1:] {
		if s.Units[last(chain)].Down() {
			action.Reset = append(action.Reset, last(chain))
		}
	}
	return action
}

func restart(unit string) Action {
	return Action{Job: systemd.JobRestart, Unit: unit, Reset: []string{unit}}
}

// startSeparately starts a unit that a start of kubelet would not.
func startSeparately(unit string) Action {
	return Action{Job: systemd.JobStart, Unit: unit, Reset: []string{unit}}
}

// runAgain is the remedy for a run of kubelet's unit that is over.
func (s node) runAgain() Action {
	if !s.Units[kubelet.Unit].AwaitsRestart() {
		return s.start()
	}
	// Systemd's own RestartSec is kept, unless it is slower than the agent's slowest.
	action := restart(kubelet.Unit)
	action.OnChange = s.Services[kubelet.Unit].RestartDelay <= longestBackoff
	return action
}
