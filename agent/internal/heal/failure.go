package heal

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/kubelet-agent/kubelet-agent/systemd"
)

// hitStartLimit also reads the log, since Result keeps the first thing that went wrong.
func (s node) hitStartLimit(unit string) bool {
	return s.Units[unit].ActiveState == systemd.Failed && (s.Services[unit].Result == "start-limit-hit" ||
		slices.ContainsFunc(s.Logs[unit].Lines, func(line string) bool { return strings.Contains(line, "Start request repeated too quickly") }))
}

// failure says how a unit's last start or run ended.
func (s node) failure(unit string) string {
	const limit = "was started too often, so that systemd gave up on it"
	service := s.Services[unit]
	switch {
	case s.Units[unit].Skipped:
		return skipFault(s.Units[unit])
	case service.Result == "start-limit-hit":
		return limit
	case s.hitStartLimit(unit):
		return serviceFailure(service) + " and " + limit
	case service.Result != "" && service.Result != "success":
		return serviceFailure(service)
	case s.Jobs.Latest(unit).Result == systemd.JobTimeout && strings.HasSuffix(unit, ".device"):
		return "did not appear in time"
	}
	return "failed"
}

var resultPhrases = map[string]string{
	"timeout":   "timed out",
	"watchdog":  "was killed by its watchdog",
	"oom-kill":  "ran out of memory",
	"resources": "could not be set up to run",
	"protocol":  "ended without saying that it was ready",
}

func serviceFailure(service systemd.Service) string {
	if phrase, known := resultPhrases[service.Result]; known {
		return phrase
	}
	if problem, held := heldByCondition(service); held {
		return problem
	}
	for _, command := range service.ExecStartPre {
		if command.Last.Failed() && !command.IgnoreFailure && command.Last.Started > service.Main.Started {
			return fmt.Sprintf("ran %s first, and that %s", command.Path, ending(command.Last))
		}
	}
	const cannotExecute = 203 // systemd's EXIT_EXEC
	switch {
	case service.Main.Status == cannotExecute && len(service.ExecStart) > 0:
		return "cannot execute " + service.ExecStart[0].Path
	case service.Main.Failed():
		return ending(service.Main)
	}
	return fmt.Sprintf("failed with result %q", service.Result)
}

func ending(run systemd.Run) string {
	if run.Signal != 0 {
		return "was killed by " + cmp.Or(unix.SignalName(syscall.Signal(run.Signal)), "a signal")
	}
	return fmt.Sprintf("exited with status %d", run.Status)
}

func loadFault(u systemd.Unit) string {
	if u.LoadState == systemd.NotFound {
		return "does not exist"
	}
	return fmt.Sprintf("cannot be loaded (%s)", strings.TrimSuffix(cmp.Or(u.LoadError, string(u.LoadState)), "."))
}

func skipFault(u systemd.Unit) string {
	if len(u.Unmet) == 0 {
		return "was skipped, because a condition is not met"
	}
	return fmt.Sprintf("was skipped, because %s is not met", u.Unmet[0])
}
