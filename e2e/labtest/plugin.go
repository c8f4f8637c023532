package labtest

import (
	"context"
	"encoding/json"
	"fmt"
	"os/exec"
	"strings"
	"testing"
	"time"
)

// PluginRun is one run of the plugin that has ended.
type PluginRun struct {
	Stdout, Stderr string
	Status         int

	t    testing.TB
	args string
}

// Plugin runs kubectl-kubelet with the arguments, which spaces separate.
func Plugin(t testing.TB, args string) PluginRun {
	t.Helper()
	return PluginWithInput(t, "", args)
}

// PluginWithInput is [Plugin] with a standard input.
func PluginWithInput(t testing.TB, stdin, args string) PluginRun {
	t.Helper()
	const longestWatch = 10 * time.Minute
	program := Program(t, "kubectl-kubelet")
	limited, cancel := context.WithTimeout(ctx, longestWatch) // not the test's context, which has ended in a clean-up
	defer cancel()
	var stdout, stderr strings.Builder
	cmd := exec.CommandContext(limited, program, strings.Fields(args)...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = strings.NewReader(stdin), &stdout, &stderr
	if err := cmd.Run(); cmd.ProcessState == nil {
		t.Fatal(err)
	}
	return PluginRun{stdout.String(), stderr.String(), cmd.ProcessState.ExitCode(), t, args}
}

// AwaitPlugin repeats a command until it passes [PluginRun.Check].
func AwaitPlugin(t testing.TB, args string, status int, texts ...string) {
	t.Helper()
	var last PluginRun
	Eventually(t, args, func() error {
		last = Plugin(t, args)
		return last.Check(status, texts...)
	})
	t.Log(last)
}

// Output returns the standard output, and then the standard error.
func (r PluginRun) Output() string { return r.Stdout + r.Stderr }

// String shows the run as a terminal would.
func (r PluginRun) String() string {
	return fmt.Sprintf("$ kubectl kubelet %s\n%s%s", r.args, r.Stdout, r.Stderr)
}

// Check wants the exit status, and each text in the output, whatever white space lies between its words.
func (r PluginRun) Check(status int, texts ...string) error {
	if r.Status != status {
		return fmt.Errorf("the exit status is %d, not %d:\n%s", r.Status, status, r)
	}
	words := strings.Join(strings.Fields(r.Stdout+" "+r.Stderr), " ")
	for _, text := range texts {
		if !strings.Contains(words, text) {
			return fmt.Errorf("%q is not in the output:\n%s", text, r)
		}
	}
	return nil
}

// Expect ends the test unless the run passes [PluginRun.Check].
func (r PluginRun) Expect(status int, texts ...string) PluginRun {
	r.t.Helper()
	if err := r.Check(status, texts...); err != nil {
		r.t.Fatal(err)
	}
	r.t.Log(r)
	return r
}

// Decode reads a command's JSON output.
func Decode[T any](t testing.TB, output string) (result T) {
	t.Helper()
	if err := json.Unmarshal([]byte(output), &result); err != nil {
		t.Fatalf("%v:\n%s", err, output)
	}
	return result
}
