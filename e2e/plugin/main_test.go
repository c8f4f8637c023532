// Package plugin_test runs kubectl-kubelet against real nodes, agents and a controller.
package plugin_test

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/kubelet-agent/kubelet-agent/e2e/labtest"
	"github.com/kubelet-agent/kubelet-agent/internal/dev/lab"
)

func TestMain(m *testing.M) { labtest.Main(m, lab.Options{Nodes: lab.Workers(2)}) }

func signal(t *testing.T, p *os.Process, s syscall.Signal) {
	if err := p.Signal(s); err != nil {
		t.Errorf("sending %v to process %d: %v", s, p.Pid, err)
	}
}

// run is one run of the plugin.
type run struct {
	t              *testing.T
	args           string
	stdout, stderr string
	status         int
}

func plugin(t *testing.T, args string) run { return piped(t, "", args) }

func piped(t *testing.T, stdin, args string) run {
	t.Helper()
	program := labtest.Program(t, "kubectl-kubelet")
	ctx, cancel := context.WithTimeout(t.Context(), labtest.Patience)
	defer cancel()
	var stdout, stderr strings.Builder
	cmd := exec.CommandContext(ctx, program, strings.Fields(args)...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = strings.NewReader(stdin), &stdout, &stderr
	if err := cmd.Run(); cmd.ProcessState == nil {
		t.Fatal(err)
	}
	return run{t, args, stdout.String(), stderr.String(), cmd.ProcessState.ExitCode()}
}

// check looks for each text in the output, whatever white space lies between its words.
func (r run) check(status int, texts ...string) error {
	words := strings.Join(strings.Fields(r.stdout+" "+r.stderr), " ")
	for _, text := range texts {
		if !strings.Contains(words, text) {
			return fmt.Errorf("%s does not say %q:\n%s%s", r.args, text, r.stdout, r.stderr)
		}
	}
	if r.status != status {
		return fmt.Errorf("%s exits with %d, not %d:\n%s%s", r.args, r.status, status, r.stdout, r.stderr)
	}
	return nil
}

func (r run) expect(status int, texts ...string) run {
	r.t.Helper()
	if err := r.check(status, texts...); err != nil {
		r.t.Fatal(err)
	}
	r.t.Logf("$ kubectl kubelet %s\n%s%s", r.args, r.stdout, r.stderr)
	return r
}

func decode[T any](r run) (result T) {
	r.t.Helper()
	if err := json.Unmarshal([]byte(r.stdout), &result); err != nil {
		r.t.Fatalf("%s: %v:\n%s", r.args, err, r.stdout)
	}
	return result
}

// onPath makes the plugin, and its name for completion, what kubectl finds.
func onPath(t *testing.T) {
	dir := t.TempDir()
	for _, name := range []string{"kubectl-kubelet", "kubectl_complete-kubelet"} {
		if err := os.Symlink(labtest.Program(t, "kubectl-kubelet"), filepath.Join(dir, name)); err != nil {
			t.Fatal(err)
		}
	}
	t.Setenv("PATH", dir+string(os.PathListSeparator)+os.Getenv("PATH"))
}

func config(name string, priority int, fields string) string {
	return fmt.Sprintf(`apiVersion: machineconfiguration.openshift.io/v1
kind: KubeletConfig
metadata:
  name: %s
  annotations: {kubelet-agent.io/priority: "%d"}
spec:
  machineConfigPoolSelector:
    matchLabels: {pools.operator.machineconfiguration.openshift.io/worker: ""}
  kubeletConfig: {%s}
---
`, name, priority, fields)
}
