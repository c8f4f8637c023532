package heal

import (
	"testing"

	"github.com/kubelet-agent/kubelet-agent/systemd"
)

// The agent resets a unit before it restarts it, and gives the restart up if systemd's own comes first.
func TestAFailedConditionIsRecognisedAfterTheUnitsResultHasBeenReset(t *testing.T) {
	for name, c := range map[string]struct {
		result string
		last   systemd.Run
		held   bool
	}{
		"it has failed":            {"exit-code", systemd.Run{Started: 1, Exited: 2, Status: 255}, true},
		"and the result was reset": {"success", systemd.Run{Started: 1, Exited: 2, Status: 255}, true},
		"it has passed":            {"success", systemd.Run{Started: 1, Exited: 2}, false},
		"it has not run":           {"success", systemd.Run{}, false},
	} {
		service := systemd.Service{Result: c.result, ExecCondition: []systemd.Command{{Path: "/bin/sh", Last: c.last}}}
		if _, held := heldByCondition(service); held != c.held {
			t.Errorf("%s: held is %t", name, held)
		}
	}
}
