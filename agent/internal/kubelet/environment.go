package kubelet

import (
	"fmt"
	"strings"

	"github.com/kubelet-agent/kubelet-agent/agent/internal/host"
	"github.com/kubelet-agent/kubelet-agent/agent/internal/sizing"
	"github.com/kubelet-agent/kubelet-agent/files"
	"github.com/kubelet-agent/kubelet-agent/systemd"
)

// EnvironmentFaults checks the environment files that kubelet cannot start without.
// It says what is wrong with the sizing file, and with the first other one.
func (l Layout) EnvironmentFaults(fsys host.FS, service systemd.Service) (ofSizing, ofOther string) {
	used := sizing.UsedBy(service)
	for _, file := range service.EnvironmentFiles {
		vars, fault := readEnvironment(fsys, file.Path)
		if file.Optional || strings.ContainsAny(file.Path, "*?[") {
			fault = ""
		}
		switch {
		case file.Path == sizing.Path && used != nil && fault == "":
			ofSizing = sizing.Fault(used, vars, l.Env)
		case file.Path == sizing.Path && used != nil:
			ofSizing = fault
		case fault != "" && ofOther == "":
			ofOther = file.Path + ", which " + fault
		}
	}
	return ofSizing, ofOther
}

func readEnvironment(fsys host.FS, path string) (vars map[string]string, fault string) {
	data, err := fsys.ReadFile(path)
	if host.Missing(err) {
		return nil, "is missing"
	}
	if err == nil {
		vars, err = files.ParseEnv(data)
	}
	if err != nil {
		return nil, fmt.Sprintf("cannot be read (%v)", err)
	}
	return vars, ""
}
