package lab

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

// process is the path, without its extension, of the record and the log of a
// process that outlives the command that started it.
type process string

// identity tells a process from a later one that has the same PID.
type identity struct {
	PID     int    `json:"pid"`
	Started string `json:"started"` // in clock ticks since the boot
	Boot    string `json:"boot"`
}

func identify(pid int) (identity, bool) {
	const stateField, startedField = 0, 19
	fields := statFields(pid)
	if len(fields) <= startedField || fields[stateField] == "Z" && !hasThreads(pid) {
		return identity{}, false
	}
	boot, err := os.ReadFile("/proc/sys/kernel/random/boot_id")
	return identity{pid, fields[startedField], string(boot)}, err == nil
}

// statFields returns the fields of /proc/PID/stat that follow the command's name.
func statFields(pid int) []string {
	stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	if err != nil {
		return nil
	}
	return strings.Fields(string(stat[bytes.LastIndexByte(stat, ')')+1:]))
}

// hasThreads matters for a zombie, which holds its ports until its last thread has gone.
func hasThreads(pid int) bool {
	tasks, err := os.ReadDir(fmt.Sprintf("/proc/%d/task", pid))
	return err == nil && len(tasks) > 1
}

func recordedProcesses(dir string) []process {
	records, _ := filepath.Glob(filepath.Join(dir, "*.pid")) // only a bad pattern is an error
	processes := make([]process, len(records))
	for i, record := range records {
		processes[i] = process(strings.TrimSuffix(record, ".pid"))
	}
	return processes
}

// start runs cmd in a session of its own, out of reach of the terminal's Ctrl-C.
// A shell holds it back until it is on record, so no crash leaves an unknown process.
func (p process) start(cmd *exec.Cmd) error {
	log, err := os.OpenFile(string(p)+".log", os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	defer log.Close()
	held := exec.Command("sh", append([]string{"-c", `read -r _ && exec "$@" </dev/null`, "sh"}, cmd.Args...)...)
	held.Env, held.Dir, held.Stdout, held.Stderr = cmd.Env, "/", log, log
	held.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	release, err := held.StdinPipe()
	if err != nil {
		return err
	}
	defer release.Close()
	if err := held.Start(); err != nil {
		return fmt.Errorf("starting %s: %w", filepath.Base(string(p)), err)
	}
	go held.Wait() //nolint:errcheck // only reaps; the log says how it ended
	if err := p.record(held.Process.Pid); err != nil {
		return err
	}
	_, err = release.Write([]byte("\n"))
	return err
}

func (p process) record(pid int) error {
	id, alive := identify(pid)
	if !alive {
		return p.exited()
	}
	return writeJSON(string(p)+".pid", id)
}

// pid returns 0 unless the process is running.
func (p process) pid() int {
	var recorded identity
	if readJSON(string(p)+".pid", &recorded) != nil {
		return 0
	}
	if now, alive := identify(recorded.PID); !alive || now != recorded {
		return 0
	}
	return recorded.PID
}

func (p process) signal(signal syscall.Signal) error {
	pid := p.pid()
	if pid == 0 {
		return nil
	}
	if err := unix.Kill(pid, signal); err != nil && !errors.Is(err, unix.ESRCH) {
		return fmt.Errorf("signalling %s: %w", p, err)
	}
	return nil
}

func (p process) kill() error {
	if err := p.signal(unix.SIGKILL); err != nil {
		return err
	}
	return Await(context.Background(), string(p)+" to end", func() error {
		if pid := p.pid(); pid != 0 {
			return errors.New("it is still running as " + strconv.Itoa(pid))
		}
		return nil
	})
}

// awaitReady is [Await], but gives up at once when the process ends.
func (p process) awaitReady(ctx context.Context, what string, check func() error) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	return Await(ctx, what, func() error {
		if p.pid() == 0 {
			cancel(p.exited())
		}
		return check()
	})
}

func (p process) exited() error {
	log, _ := os.ReadFile(string(p) + ".log") // without a log there is just less to say
	return fmt.Errorf("%s has ended:\n%s", filepath.Base(string(p)), lastLines(log))
}
