package forecast

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/kubelet-agent/kubelet-agent/agent/internal/kubelet"
	"github.com/kubelet-agent/kubelet-agent/systemd"
)

const (
	defaultTarget = "default.target"
	runtimeUnits  = "/run/systemd/system"

	// probeTarget has systemd load kubelet and the runtimes even if the boot would not. It only wants
	// them, so there is a plan however broken they are.
	probeTarget  = "kubelet-agent-check.target"
	probeContent = "[Unit]\nDefaultDependencies=no\nAllowIsolate=yes\n" +
		"Wants=" + defaultTarget + " " + kubelet.Unit + " containerd.service crio.service cri-docker.service\n"
)

// unitDirs are where a new file can change a unit.
var unitDirs = []string{"/etc/systemd/system", runtimeUnits, "/usr/lib/systemd/system"}

// plan is systemd's own reading of the unit files, and of the jobs that would start them.
type plan struct {
	// units holds each unit under all its names.
	units map[string]unit
	// atBoot are the loaded units that a boot pulls in.
	atBoot []unit
	// started holds the units that have a start job.
	started map[string]bool
	// log is what systemd said meanwhile.
	log []string
}

// askSystemd runs the systemd on disk in its test mode. That runs the generators, loads the units,
// plans the jobs and prints it all. The agent's override is left out, as it is from a boot.
func (o occasion) askSystemd(ctx context.Context) (plan, error) {
	program := "/usr/lib/systemd/systemd"
	if !o.files.Exists(program) {
		program = "/lib/systemd/systemd"
	}
	out, err := inSandbox(func(s sandbox) (outcome, error) {
		// A link there is an alias, a dependency or a mask, whose own age counts.
		keep := func(path string) bool {
			info, err := os.Lstat(path)
			return err == nil && !isAgents(path) && (o.view.bootEnded.IsZero() || info.ModTime().Before(o.view.bootEnded))
		}
		if err := s.shadow(runtimeUnits, keep, map[string][]byte{probeTarget: []byte(probeContent)}); err != nil {
			return outcome{}, err
		}
		return s.runSystemd(ctx, program, "--test", "--system", "--no-pager", "--log-target=console", "--log-level=info", "--unit="+probeTarget)
	})
	if err != nil {
		return plan{}, err
	}
	p := parsePlan(out.stdout, out.stderr)
	if out.failed || p.unit(kubelet.Unit).get("Unit Load State") == "" || !p.started[probeTarget] {
		return plan{}, fmt.Errorf("systemd --test has not planned a boot: %s", out.complaint())
	}
	for _, path := range append([]string{fstabPath}, unitDirs...) {
		o.view.seen.add(path)
	}
	for _, u := range p.atBoot {
		if strings.HasSuffix(u.name, ".target") {
			o.noteSources(u, "/etc/systemd/system")
		}
	}
	return p, nil
}

// noteSources notes a unit's files, and the directories below dirs in which it may get more.
func (o occasion) noteSources(u unit, dirs ...string) {
	for _, path := range u.files() {
		if !strings.HasPrefix(path, "/tmp/") { // a generator's, in the sandbox
			o.view.seen.add(path)
		}
	}
	for _, dir := range dirs {
		for _, suffix := range []string{".d", ".wants", ".requires"} {
			// One that does not exist shows in dir when it comes, unless the agent may have made it.
			if path := filepath.Join(dir, u.name+suffix); fingerprint(path) != "" || path == filepath.Dir(kubelet.OverridePath) {
				o.view.seen.add(path)
			}
		}
	}
}

var heading = regexp.MustCompile(`^(?:->|→) (.*):$`)

func parsePlan(dump, log string) plan {
	p := plan{units: map[string]unit{}, started: map[string]bool{}, log: strings.Split(log, "\n")}
	var (
		u       unit
		section string
	)
	for line := range strings.Lines(dump) {
		line = strings.TrimLeft(strings.TrimSuffix(line, "\n"), "\t")
		if match := heading.FindStringSubmatch(line); match != nil {
			section = match[1]
			if name, isUnit := strings.CutPrefix(section, "Unit "); isUnit {
				u = unit{name, map[string][]string{}}
				p.units[name] = u
			}
			continue
		}
		switch key, value, _ := strings.Cut(line, ": "); {
		case key == "Action":
			if name, isStart := strings.CutSuffix(value, " -> start"); isStart {
				p.started[name] = true
			}
		case u.name == "":
		case key == "Alias", key == "Name":
			p.units[value] = u
		case key == "Command Line":
			u.properties[section] = append(u.properties[section], value)
		default:
			u.properties[key] = append(u.properties[key], value)
		}
	}
	for _, chain := range p.chains(defaultTarget, "Wants", "Requires", "BindsTo", "Upholds") {
		if u := p.unit(chain[len(chain)-1]); u.loaded() {
			p.atBoot = append(p.atBoot, u)
		}
	}
	return p
}

// unit returns one with no properties if systemd has not met the name.
func (p plan) unit(name string) unit {
	if u, found := p.units[name]; found {
		return u
	}
	return unit{name: name}
}

// chains returns a shortest chain from root to each unit that those kinds of dependency lead to.
func (p plan) chains(root string, kinds ...string) [][]string {
	graph := systemd.Graph{}
	for name := range p.units {
		graph[name] = systemd.Unit{Name: name}
	}
	return graph.Chains(root, func(u systemd.Unit) []string { return p.unit(u.Name).related(kinds...) })
}

// boots reports whether a boot pulls in the unit.
func (p plan) boots(name string) bool {
	return slices.ContainsFunc(p.atBoot, func(u unit) bool { return u.name == p.unit(name).name })
}

var jobInLog = regexp.MustCompile(`([^\s,;]+)/(?:start|verify-active)\b`)

// cycles returns the units of each ordering cycle that systemd has met.
func (p plan) cycles() (cycles [][]string) {
	for _, line := range p.log {
		if strings.Contains(line, "Found ordering cycle") {
			cycles = append(cycles, nil)
		} else if cycles == nil || !strings.Contains(line, "Found dependency on") {
			continue
		}
		for _, match := range jobInLog.FindAllStringSubmatch(line, -1) {
			cycles[len(cycles)-1] = appendNew(cycles[len(cycles)-1], match[1])
		}
	}
	return cycles
}

// complaints returns what systemd has said of a unit's files.
func (p plan) complaints(u unit) (lines []string) {
	for _, line := range p.log {
		subject, _, _ := strings.Cut(line, ":")
		if (subject == u.name || slices.Contains(u.files(), subject)) && !strings.Contains(line, "Cannot add dependency job") {
			lines = appendNew(lines, strings.TrimSuffix(line, "."))
		}
	}
	return lines
}
