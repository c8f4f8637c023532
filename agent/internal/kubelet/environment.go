package kubelet

import (
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/kubelet-agent/kubelet-agent/agent/internal/host"
	"github.com/kubelet-agent/kubelet-agent/agent/internal/sizing"
	"github.com/kubelet-agent/kubelet-agent/files"
	"github.com/kubelet-agent/kubelet-agent/systemd"
)

// SizingVariables returns those of the sizing file that kubelet's command line uses. It returns
// nil if the unit does not read the file.
func (s Service) SizingVariables(r *host.Reader) sizing.Variables {
	reads := slices.ContainsFunc(s.EnvironmentFiles, func(f systemd.EnvironmentFile) bool { return f.Path == sizing.Path })
	if !reads || len(s.ExecStart) == 0 {
		return nil
	}
	env, _ := environment(r, s)
	return sizing.UsedBy(func(values map[string]string) []string {
		maps.Copy(env, values)
		return s.command(env)
	})
}

// EnvironmentFaults checks the environment files that kubelet cannot start without.
// It says what is wrong with the sizing file, and with the first other one.
func (l Layout) EnvironmentFaults(fsys host.FS, service Service) (ofSizing, ofOther string) {
	used := service.SizingVariables(&host.Reader{FS: fsys})
	// Systemd gives the result "resources" to a start whose environment it cannot read.
	failedLater := !slices.Contains([]string{"", "success", "resources"}, service.Result)
	for _, file := range service.EnvironmentFiles {
		data, err := fsys.ReadFile(file.Path)
		if err != nil && !host.Missing(err) && failedLater {
			continue // systemd could read it, and a repair would replace good values
		}
		vars, fault := parseEnvironment(data, err)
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

// parseEnvironment takes the result of reading a file.
func parseEnvironment(data []byte, err error) (vars map[string]string, fault string) {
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

func environment(r *host.Reader, unit Service) (env map[string]string, missing bool) {
	env = map[string]string{}
	for _, assignment := range unit.Environment {
		name, value, _ := strings.Cut(assignment, "=")
		env[name] = value
	}
	for _, file := range unit.EnvironmentFiles {
		paths := r.Glob(file.Path)
		missing = missing || len(paths) == 0 && !file.Optional
		for _, path := range paths {
			vars, _ := files.ParseEnv(r.Bytes(path))
			maps.Copy(env, vars)
		}
	}
	if name := extractedVariable(unit); name != "" {
		env[name], _ = lastExecStart(string(r.Bytes(unit.FragmentPath)))
	}
	return env, missing
}

// extractedVariable knows Red Hat's telco profile, where `extractExecStart UNIT FILE VARIABLE` copies
// the unit file's own ExecStart to a variable just before each start. Until then FILE is missing or
// out of date, so the unit file is what tells of the next start.
func extractedVariable(unit Service) string {
	for _, c := range unit.ExecStartPre {
		if filepath.Base(c.Path) == "extractExecStart" && len(c.Args) == 4 && c.Args[1] == unit.Name {
			return c.Args[3]
		}
	}
	return ""
}
