package observe

import (
	"slices"

	"github.com/kubelet-agent/kubelet-agent/agent/internal/state"
)

// StopsPath carries the evidence of somebody's stop over a restart of the agent.
// The journal does not: it is rotated, and omits the stop of a unit that was down
// already. A boot ends every stop, and empties /run.
const StopsPath = state.RunDir + "/stops.json"

const stopsVersion = 1

type storedStops struct {
	state.Format
	Jobs History `json:"jobs"`
}

// loadStops returns nothing for a file that it cannot use, which leaves the journal.
func loadStops(file state.File) History {
	stored, _ := state.Load[storedStops](file, stopsVersion)
	return stored.Jobs
}

// SaveStops stores jobs, or removes the file if there are none.
func SaveStops(file state.File, jobs History) error {
	if slices.Equal(jobs, loadStops(file)) {
		return nil
	}
	if len(jobs) == 0 {
		return file.Remove()
	}
	return state.Save(file, storedStops{state.Format{Version: stopsVersion}, jobs})
}
