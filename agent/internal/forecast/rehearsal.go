package forecast

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/kubelet-agent/kubelet-agent/agent/internal/kubelet"
	"github.com/kubelet-agent/kubelet-agent/systemd"
)

// rehearsal is how far kubelet has come in the sandbox. With neither error, it has started.
type rehearsal struct {
	version string
	// fatal is an error that kubelet would exit on outside the sandbox too, and obstacle one that it would not.
	fatal, obstacle string
}

const (
	stubSocket = scratch + "/runtime.sock"
	// started is what kubelet logs when it has built all its parts from its config, and begins to run them.
	started = `"Started kubelet"`
	// rehearsalTimeout is far above the half second that a start takes.
	rehearsalTimeout = 20 * time.Second
)

var versionInLog = regexp.MustCompile(`"Kubelet version".*"(v\d[^"]*)"`)

// rehearse starts the kubelet on disk with its real flags and files, against a stub of a runtime,
// and kills it when it has started.
func (s start) rehearse(ctx context.Context, given kubelet.Start) (rehearsal, error) {
	return inSandbox(func(box sandbox) (rehearsal, error) {
		ctx, stop := context.WithTimeout(ctx, rehearsalTimeout)
		defer stop()
		args, err := s.stage(box, given)
		if err != nil {
			return rehearsal{}, fmt.Errorf("preparing kubelet's files in the sandbox: %w", err)
		}
		runtime, err := serveStubRuntime()
		if err != nil {
			return rehearsal{}, err
		}
		defer runtime.Close()

		var env []string
		for name, value := range s.base.Env {
			env = append(env, name+"="+value)
		}
		cmd, err := box.command(ctx, env, s.lookUp(s.base.Binary), args...)
		if err != nil {
			return rehearsal{}, err
		}
		if dir := s.service.Abs("."); s.files.Exists(dir) {
			cmd.Dir = dir
		}
		output, err := cmd.StderrPipe()
		if cmd.Stdout = cmd.Stderr; err == nil {
			err = cmd.Start()
		}
		if errors.Is(err, syscall.ENOEXEC) {
			return rehearsal{fatal: "its program is not one for this machine"}, nil
		}
		if err != nil {
			return rehearsal{}, fmt.Errorf("starting kubelet in the sandbox: %w", err)
		}
		log, hasStarted := readUntilStarted(output)
		if hasStarted {
			stop()
		}
		_ = cmd.Wait() // its state is all that matters
		if status, _ := cmd.ProcessState.Sys().(syscall.WaitStatus); !hasStarted && status.Signal() == syscall.SIGKILL {
			return rehearsal{}, errors.New("kubelet neither started nor failed in the sandbox, for want of time or memory")
		}
		return conclude(log, hasStarted, cmd.ProcessState.String()), nil
	})
}

// stage gives the sandbox the files of a start, and returns kubelet's arguments there.
func (s start) stage(box sandbox, given kubelet.Start) ([]string, error) {
	args := append(slices.Clone(given.Args), "--container-runtime-endpoint=unix://"+stubSocket, "--image-service-endpoint=unix://"+stubSocket)
	if s.base.Flag("lock-file") != "" {
		args = append(args, "--lock-file="+scratch+"/lock")
	}
	if turnsSwapOff(s.plan.unit(kubelet.Unit)) {
		args = append(args, "--fail-swap-on=false")
	}
	all := func(string) bool { return true }
	errs := []error{
		box.replace("/dev/kmsg", os.DevNull),
		// Kubelet writes a serving certificate there if it finds none.
		box.shadow(s.service.Abs(cmp.Or(s.base.Flag("cert-dir"), "/var/lib/kubelet/pki")), all, nil),
	}
	if given.Merged != nil {
		args = append(args, "--config="+scratch+"/kubelet.conf")
		errs = append(errs, os.WriteFile(scratch+"/kubelet.conf", given.Merged, 0o600))
	}
	if dropIn := s.base.DropInPath(); dropIn != "" {
		keep := func(path string) bool { return path != dropIn && filepath.Ext(path) == ".conf" }
		errs = append(errs, box.shadow(s.base.ConfigDir, keep, map[string][]byte{filepath.Base(dropIn): given.DropIn}))
	}
	return args, errors.Join(errs...)
}

func readUntilStarted(output io.Reader) (log []systemd.Entry, hasStarted bool) {
	for lines := bufio.NewReader(output); ; {
		line, err := lines.ReadString('\n')
		if strings.Contains(line, started) {
			return log, true
		}
		switch text := strings.TrimSpace(line); {
		case text == "":
		case len(log) > 0 && (line[0] == '\t' || text == ">"): // klog's way to go on with a value of several lines
			log[len(log)-1].Message += " " + text
		default:
			log = append(log, systemd.Entry{Message: text})
		}
		if err != nil {
			return log, false
		}
	}
}

// conclude reads kubelet's log. ending says how its process ended.
func conclude(log []systemd.Entry, hasStarted bool, ending string) (r rehearsal) {
	for _, e := range log {
		if match := versionInLog.FindStringSubmatch(e.Message); match != nil {
			r.version = match[1]
		}
	}
	if hasStarted {
		return r
	}
	line := kubelet.FatalError(log)
	if line == "" && len(log) > 0 {
		ending += ", after: " + kubelet.PlainLine(log[len(log)-1].Message)
	}
	if plain, err := strconv.Unquote(line); err == nil {
		line = plain
	}
	// Kubelet follows a fault of its config with the whole config, which may hold a secret.
	line, _, _ = strings.Cut(cmp.Or(line, ending), ", path: &")
	switch {
	// Kubelet runs its parts just before it says so, and they may reach the wall first.
	case strings.Contains(line, "Failed to initialize internal modules"), strings.Contains(line, "Failed to listen and serve") && wall.MatchString(line),
		strings.Contains(line, "podResources endpoint"):
	case wall.MatchString(line), strings.Contains(line, "could not init cloud provider"): // which asks a metadata service
		r.obstacle = line
	default:
		r.fatal = line
	}
	return r
}
