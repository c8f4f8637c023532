package lab_test

import (
	"bufio"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/kubelet-agent/kubelet-agent/internal/dev/lab"
)

func TestDemoRunsToItsEndAndCleansUp(t *testing.T) {
	t.Parallel()
	out, err := playDemo(t, "told", "")
	if err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	// The workers boot side by side, and the older one is the canary.
	fates := []string{"worker-0 has been rolled back", "worker-1 was never restarted"}
	if strings.Contains(out, "node worker-1: CanaryUnwell") {
		fates = []string{"worker-0 was never restarted", "worker-1 has been rolled back"}
	}
	rest := out
	for _, want := range []string{
		"too-few-pids created", "Halted", "CanaryUnwell", fates[0], fates[1],
		`"cpu":"500m"`, "set-allocatable created", "Updated", `"cpu":"1000m"`,
		"failed with result 'dependency'", "KubeletRecovered", lab.OVSConfigurationUnit, "s after systemd gave up", `"cpu":"1000m"`,
	} {
		var found bool
		if _, rest, found = strings.Cut(rest, want); !found {
			t.Fatalf("%q is missing from its place in:\n%s", want, out)
		}
	}
}

func TestDemoCleansUpOnCtrlC(t *testing.T) {
	t.Parallel()
	out, err := playDemo(t, "interrupted", "installing deploy/")
	if err == nil || !strings.Contains(out, "error: interrupted") {
		t.Errorf("got %v and:\n%s", err, out)
	}
}

// playDemo presses Ctrl-C when the demo prints interruptAt, if that is given.
func playDemo(t *testing.T, suffix, interruptAt string) (string, error) {
	u := newUser(t, suffix)
	defer expectCleanHost(t, u.name+"-demo")()
	program := filepath.Join(t.TempDir(), "demo")
	if _, err := lab.Output(exec.Command("go", "build", "-ldflags=-s -w", "-o", program, "../demo")); err != nil {
		t.Fatal(err)
	}
	demo := exec.Command(program)
	demo.Env = append(os.Environ(), "LAB_NAME="+u.name)
	demo.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	pipe, err := demo.StdoutPipe()
	if demo.Stderr = demo.Stdout; err != nil {
		t.Fatal(err)
	}
	if err := demo.Start(); err != nil {
		t.Fatal(err)
	}
	var out strings.Builder
	for lines := bufio.NewScanner(io.TeeReader(pipe, &out)); lines.Scan(); {
		if interruptAt != "" && strings.Contains(lines.Text(), interruptAt) {
			if err := syscall.Kill(-demo.Process.Pid, syscall.SIGINT); err != nil {
				t.Error(err)
			}
		}
	}
	err = demo.Wait()
	return out.String(), err
}
