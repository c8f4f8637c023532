package forecast

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/kubelet-agent/kubelet-agent/agent/internal/host"
	"github.com/kubelet-agent/kubelet-agent/agent/internal/kubelet"
	"github.com/kubelet-agent/kubelet-agent/agent/internal/sizing"
	"github.com/kubelet-agent/kubelet-agent/api"
	"github.com/kubelet-agent/kubelet-agent/files"
	"github.com/kubelet-agent/kubelet-agent/systemd"
)

// checkStart checks what systemd itself needs to run a unit.
func (o occasion) checkStart(ctx context.Context, n needed) error {
	if runs, err := o.checkConditions(ctx, n); !runs || err != nil {
		return err
	}
	if device := n.get("What"); strings.HasSuffix(n.name, ".mount") && strings.HasPrefix(device, "/dev/") && !o.disk.exists(device) {
		o.find(n.fault(n.code, cmp.Or(n.get("Source Path"), n.name), "mounts "+device+", and there is no such device", "correct or remove the mount, or give it the option nofail"))
	}
	if !strings.HasSuffix(n.name, ".service") {
		return nil
	}
	o.checkEnvironment(n)
	if dir := n.get("WorkingDirectory"); filepath.IsAbs(dir) && !o.prefixed(n.unit, "-", regexp.QuoteMeta(dir)) && len(n.properties["RuntimeDirectory"])+len(n.properties["StateDirectory"]) == 0 {
		if why := o.absence(dir); why != "" {
			o.find(n.fault(api.CodeFileMissing, dir, "works in "+dir+", and that "+why, "make the directory on a disk, or change WorkingDirectory="))
		}
	}
	return errors.Join(o.checkUser(ctx, n), o.checkCommands(ctx, n), o.checkLastRun(ctx, n))
}

// checkConditions has systemd test a unit's conditions. One that fails skips the unit, which its
// dependents do not mind. An assertion fails them too.
func (o occasion) checkConditions(ctx context.Context, n needed) (runs bool, err error) {
	for _, kind := range []string{"Condition", "Assert"} {
		settings := n.conditions(kind)
		if settings == nil {
			continue
		}
		args := []string{"systemd-analyze", "condition"}
		for _, setting := range settings {
			_, parameter, _ := strings.Cut(setting, "=")
			args = append(args, strings.TrimSuffix(setting, strings.TrimLeft(parameter, "|!"))+o.standIn(strings.TrimLeft(parameter, "|!")))
		}
		out, err := inSandbox(func(s sandbox) (outcome, error) { return s.runSystemd(ctx, "/usr/bin/env", args...) })
		switch {
		case err != nil:
			return false, err
		case !out.failed:
			continue
		case !strings.Contains(out.stderr+out.stdout, kind+"s failed"): // before systemd 243
			o.unchecked("the conditions of %s: this systemd cannot test them", n.name)
		case kind == "Assert" || len(n.chain) == 1:
			o.find(n.fault(api.CodeStartSkipped, n.name, "will not be started, because this will not hold: "+strings.Join(settings, ", "),
				"make that hold, or remove the setting from the unit"))
		}
		return n.name == kubelet.Unit, nil
	}
	return true, nil
}

// standIn replaces the path of a file that the boot loses with one that is missing already.
func (o occasion) standIn(word string) string {
	if filepath.IsAbs(word) && o.view.visit(word) != nil {
		return scratch + "/lost"
	}
	return word
}

// checkEnvironment checks the environment files that a unit cannot start without. The sizing file
// is kubelet's to check. Whichever unit writes that file passes its own values on.
func (o occasion) checkEnvironment(n needed) {
	for _, file := range n.service().EnvironmentFiles {
		if file.Path == sizing.Path || strings.ContainsAny(file.Path, "*?[") {
			continue
		}
		vars, err := files.ParseEnv(o.files.Bytes(file.Path))
		problem := o.absence(file.Path)
		if err != nil {
			problem = "cannot be read: " + err.Error()
		}
		if file.Optional {
			problem = ""
		}
		used := o.plan.unit(kubelet.Unit).service().SizingVariables(o.files)
		maps.DeleteFunc(used, func(_, name string) bool { return vars[name] == "" })
		if problem == "" && n.name != kubelet.Unit && !sizing.Automatic(vars) {
			problem = sizing.Fault(used, vars, vars)
		}
		if problem != "" {
			o.find(n.fault(api.CodeEnvironmentInvalid, file.Path, "reads "+file.Path+", and that "+problem, "restore or correct the file, on a disk"))
		}
	}
}

func (o occasion) checkUser(ctx context.Context, n needed) error {
	user, getent := n.get("User"), o.lookUp("getent")
	if isRoot := user == "" || user == "root" || user == "0"; !isRoot && len(n.chain) == 1 {
		o.find(n.fault(n.ownCode(), n.name, "runs as "+user+", and needs root", "remove User= from the unit"))
	}
	if strings.Trim(user, "0123456789") == "" || n.get("DynamicUser") == "yes" || getent == "" {
		return nil
	}
	o.view.seen.add("/etc/passwd")
	out, err := runAlone(ctx, getent, "passwd", user)
	if out.failed {
		o.find(n.fault(n.ownCode(), n.name, "runs as "+user+", and there is no such user", "add the user, or change User="))
	}
	return err
}

func (n needed) ownCode() api.Code {
	if n.name == kubelet.Unit {
		return api.CodeUnitInvalid
	}
	return n.code
}

// checkCommands checks that each program can be run, and runs those that only give an answer.
func (o occasion) checkCommands(ctx context.Context, n needed) error {
	commands := slices.Concat(n.commands("ExecStartPre"), n.commands("ExecStart"), n.commands("ExecStartPost"))
	if len(n.chain) == 1 { // it would only skip a dependency
		commands = append(n.commands("ExecCondition"), commands...)
	}
	for i, c := range commands {
		// After the prefix "@" the dump has the name that the program is given, and not its path.
		if path := regexp.QuoteMeta(c.Path); o.prefixed(n.unit, "-", path) || o.prefixed(n.unit, "@", `\S+\s+`+path) {
			continue
		}
		if !o.checkProgram(n, c.Path) || !isForeseeable(c, commands[:i]) {
			continue
		}
		var args []string
		for _, arg := range c.Args[1:] {
			args = append(args, o.standIn(arg))
		}
		out, err := runAlone(ctx, o.lookUp(c.Path), args...)
		if err != nil {
			return err
		}
		if out.failed {
			o.find(n.fault(n.ownCode(), n.name, "runs `"+strings.Join(c.Args, " ")+"`, and that will fail", "make the command succeed, or remove it from the unit"))
		}
	}
	return nil
}

// isForeseeable reports whether a command ends in the sandbox as it will after the earlier ones.
func isForeseeable(c systemd.Command, earlier []systemd.Command) bool {
	isOneOf := func(c systemd.Command, programs ...string) bool {
		return slices.Contains(programs, filepath.Base(c.Path))
	}
	if !isOneOf(c, "test", "[") {
		return isOneOf(c, "false")
	}
	return !slices.ContainsFunc(c.Args[1:], func(arg string) bool {
		mayChange := func(e systemd.Command) bool {
			return !isOneOf(e, "test", "[", "mkdir", "rm") || strings.Contains(strings.Join(e.Args, " "), arg)
		}
		// A right to write or run would be tested for nobody.
		return arg == "-w" || arg == "-x" || strings.Contains(arg, "$") || filepath.IsAbs(arg) && slices.ContainsFunc(earlier, mayChange)
	})
}

// prefixed reports whether a unit's files give that prefix to a value that matches pattern. Systemd's dump does not say.
func (o occasion) prefixed(u unit, prefix, pattern string) bool {
	setting := regexp.MustCompile(`(?m)^\s*\w+\s*=\s*"?[-@:+!]*` + prefix + `[-@:+!]*"?` + pattern + `("|\s|$)`)
	return slices.ContainsFunc(u.files(), func(path string) bool { return setting.Match(o.files.Bytes(path)) })
}

// lookUp returns the path of a program, or "" for a bare name that is nowhere.
func (o occasion) lookUp(program string) string {
	if filepath.IsAbs(program) {
		return program
	}
	for _, dir := range filepath.SplitList(host.SearchPath) {
		if path := filepath.Join(dir, program); o.files.Exists(path) {
			return path
		}
	}
	return ""
}

// checkProgram reports whether the kernel would run a program.
func (o occasion) checkProgram(n needed, program string) bool {
	path := cmp.Or(o.lookUp(program), program)
	problem := o.absence(path)
	if problem == "" {
		problem = o.obstacleToExec(path)
	}
	if problem != "" {
		o.find(n.fault(api.CodeFileMissing, path, "runs "+path+", and that "+problem, "restore the program, on a disk, or correct the unit"))
	}
	return problem == ""
}

func (o occasion) obstacleToExec(path string) string {
	if info := o.files.Stat(path); info == nil || !info.Mode().IsRegular() || info.Mode()&0o111 == 0 {
		return "is not executable"
	}
	f, err := os.Open(path)
	if err != nil {
		return "cannot be read: " + err.Error()
	}
	defer f.Close()
	const inspected = 256 // as much as the kernel looks at
	head, _ := io.ReadAll(io.LimitReader(f, inspected))
	line, _, _ := strings.Cut(string(head), "\n")
	if rest, isScript := strings.CutPrefix(line, "#!"); isScript {
		interpreter, _, _ := strings.Cut(strings.TrimLeft(strings.ReplaceAll(rest, "\t", " "), " "), " ")
		if why := o.absence(interpreter); why != "" {
			return fmt.Sprintf("is a script for %q, which %s", interpreter, why)
		}
	} else if !strings.HasPrefix(line, "\x7fELF") {
		return "is neither a program nor a script with a #! line"
	}
	return ""
}

// checkLastRun takes a unit that has failed for one that will fail again.
func (o occasion) checkLastRun(ctx context.Context, n needed) error {
	if n.name == kubelet.Unit {
		return nil
	}
	live, err := o.systemd.Unit(ctx, n.name)
	if live.ActiveState == systemd.Failed {
		o.find(n.fault(n.code, n.name, "failed when it last ran", "see `journalctl -u "+n.name+"`, and start it once it is fixed"))
	}
	return err
}
