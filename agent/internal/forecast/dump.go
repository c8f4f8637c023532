package forecast

import (
	"slices"
	"strings"

	"github.com/kubelet-agent/kubelet-agent/agent/internal/kubelet"
	"github.com/kubelet-agent/kubelet-agent/systemd"
)

// unit holds the values of each property in systemd's dump. Those of Exec… are command lines.
type unit struct {
	name       string
	properties map[string][]string
}

func (u unit) get(property string) string {
	if values := u.properties[property]; len(values) > 0 {
		return values[0]
	}
	return ""
}

func (u unit) loadState() systemd.LoadState { return systemd.LoadState(u.get("Unit Load State")) }

func (u unit) loaded() bool { return u.loadState() == systemd.Loaded }

func (u unit) files() []string {
	return slices.Concat(u.properties["Fragment Path"], u.properties["DropIn Path"])
}

// related returns the units at the other end of those kinds of dependency, in order.
func (u unit) related(kinds ...string) (names []string) {
	for _, kind := range kinds {
		for _, value := range u.properties[kind] {
			name, _, _ := strings.Cut(value, " ") // the dependency's origin follows
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}

// conditions returns the settings whose names begin with kind, as a unit file spells them.
func (u unit) conditions(kind string) (settings []string) {
	for key, values := range u.properties {
		for _, value := range values {
			if parameter, isTest := strings.CutSuffix(value, " untested"); isTest && strings.HasPrefix(key, kind) {
				settings = append(settings, key+"="+parameter)
			}
		}
	}
	slices.Sort(settings)
	return settings
}

// commandLines returns what a start of the unit runs, in order.
func (u unit) commandLines() []string {
	return slices.Concat(u.properties["ExecCondition"], u.properties["ExecStartPre"], u.properties["ExecStart"], u.properties["ExecStartPost"])
}

// service returns the unit as D-Bus would once it is loaded.
func (u unit) service() kubelet.Service {
	var s kubelet.Service
	s.Name, s.LoadState = u.name, u.loadState()
	s.FragmentPath, s.DropInPaths = u.get("Fragment Path"), u.properties["DropIn Path"]
	s.Environment, s.WorkingDirectory = u.properties["Environment"], u.get("WorkingDirectory")
	s.ExecStartPre, s.ExecStart = u.commands("ExecStartPre"), u.commands("ExecStart")
	for _, value := range u.properties["EnvironmentFile"] {
		path, optional := strings.CutPrefix(value, "-")
		s.EnvironmentFiles = append(s.EnvironmentFiles, systemd.EnvironmentFile{Path: path, Optional: optional})
	}
	return s
}

func (u unit) commands(setting string) (commands []systemd.Command) {
	for _, line := range u.properties[setting] {
		if words := kubelet.Words(line); len(words) > 0 {
			commands = append(commands, systemd.Command{Path: words[0], Args: words})
		}
	}
	return commands
}
