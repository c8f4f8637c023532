// Package lab_test runs the lab's command and the demo as a developer would.
package lab_test

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/kubelet-agent/kubelet-agent/e2e/labtest"
	"github.com/kubelet-agent/kubelet-agent/internal/dev/lab"
)

// user runs the lab's command on a lab of its own.
type user struct {
	testing.TB
	name string
}

func newUser(t testing.TB, suffix string) user {
	t.Helper()
	labtest.Require(t)
	if err := lab.Prepare(t.Context(), os.Stderr); err != nil {
		t.Fatal(err)
	}
	u := user{t, labtest.Name(suffix)}
	u.run("down") // what a killed run has left
	return u
}

func (u user) command(args ...string) *exec.Cmd {
	cmd := exec.Command(labtest.Program(u, "lab"), args...)
	cmd.Env = append(os.Environ(), "LAB_NAME="+u.name)
	return cmd
}

func (u user) run(args ...string) {
	u.Helper()
	if _, err := lab.Output(u.command(args...)); err != nil {
		u.Fatal(err)
	}
}

func (u user) wantFailure(status int, message string, args ...string) {
	u.Helper()
	_, err := lab.Output(u.command(args...))
	if exit := new(exec.ExitError); !errors.As(err, &exit) || exit.ExitCode() != status || !strings.Contains(err.Error(), message) {
		u.Errorf("lab %v: got %v, want status %d and %q", args, err, status, message)
	}
}

func TestALabIsUsedAndLeavesTheHostAsItWas(t *testing.T) {
	t.Parallel()
	u := newUser(t, "used")
	checkHost := expectCleanHost(t, u.name)
	u.wantFailure(1, "is not running", "kubectl", "get", "nodes")
	u.wantFailure(2, "choose from", "up", "--layout=rhcos")
	u.wantFailure(2, "choose from", "up", "--system=debian")
	u.wantFailure(1, "is too old", "up", "--system=debian-11", "--kubernetes="+lab.DefaultKubernetes)
	u.wantFailure(1, "is not a version", "up", "--kubernetes=latest")

	u.run("up", "--bare", "--nodes=1")
	for _, kind := range []string{"/environ", "/cgroup", "/sys/fs/cgroup/", "/backing_file", "/var/lib/"} {
		if !hasTrace(u.name, kind) {
			t.Errorf("the search for leftovers does not find a running lab's %s", kind)
		}
	}
	u.wantFailure(1, "exists", "up", "--bare")
	u.wantFailure(1, "already", "add", "worker-0")
	u.wantFailure(2, "choose from", "add", "late", "--layout=rhcos")
	u.wantFailure(1, "it has: master-0, worker-0", "exec", "worker-9", "--", "true")
	u.wantFailure(7, "", "exec", "worker-0", "--", "sh", "-c", "exit 7")
	u.wantFailure(1, "not found", "kubectl", "get", "node", "worker-9")

	cat := u.command("exec", "worker-0", "--", "cat", "/etc/hostname", "-")
	cat.Stdin = strings.NewReader("input")
	if out, err := lab.Output(cat); out != "worker-0\ninput" {
		t.Errorf("exec gave %q, %v", out, err)
	}
	u.run("kubectl", "run", "sleeper", "--image="+lab.BusyboxImage)
	u.run("kubectl", "wait", "pod/sleeper", "--for=condition=Ready", "--timeout=2m")
	u.run("add", "late", "--labels=disk=ssd")
	u.run("kubectl", "wait", "node", "--selector=disk=ssd", "--for=condition=Ready", "--timeout=0")
	u.run("reboot", "master-0", "--power-cut")
	u.run("reboot", "master-0")

	u.run("down")
	checkHost()
}

func TestDownWorksAfterACrash(t *testing.T) {
	t.Parallel()
	u := newUser(t, "crashed")
	checkHost := expectCleanHost(t, u.name)
	up := u.command("up", "--bare", "--nodes=0")
	if err := up.Start(); err != nil {
		t.Fatal(err)
	}
	labtest.Eventually(t, "a node to be booting", func() error {
		if !hasTrace(u.name, "/backing_file") {
			return errors.New("it has no disk")
		}
		return nil
	})
	// The command dies half-way, and with it all that it has started outside the node.
	for _, trace := range traces(u.name) {
		if pid, err := strconv.Atoi(filepath.Base(filepath.Dir(trace))); err == nil && filepath.Base(trace) == "environ" {
			_ = syscall.Kill(pid, syscall.SIGKILL) // it may have ended by itself
		}
	}
	_ = up.Wait() // it was killed

	u.run("down")
	checkHost()
}

// BenchmarkUp measures the default lab, with warm caches, against one without the product.
func BenchmarkUp(b *testing.B) {
	const rounds = 3
	u := newUser(b, "timed")
	b.Cleanup(func() { u.run("down") })
	labtest.Program(b, "kubelet-agent")
	labtest.Program(b, "kubelet-agent-controller")
	measure := func(args ...string) time.Duration {
		defer u.run("down")
		began := time.Now()
		u.run(args...)
		return time.Since(began)
	}
	var bare, full []time.Duration
	for range rounds {
		bare, full = append(bare, measure("up", "--bare")), append(full, measure("up"))
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(labtest.Median(bare).Seconds(), "bare-s")
	b.ReportMetric(labtest.Median(full).Seconds(), "up-s")
	b.ReportMetric(labtest.Median(full).Seconds()/labtest.Median(bare).Seconds(), "up/bare")
}
