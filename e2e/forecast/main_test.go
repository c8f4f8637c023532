// Package forecast_test asks real nodes whether they would come back, and then sees who was right.
package forecast_test

import (
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"os/exec"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubelet-agent/kubelet-agent/api"
	"github.com/kubelet-agent/kubelet-agent/e2e/labtest"
	"github.com/kubelet-agent/kubelet-agent/internal/dev/lab"
)

var all = flag.Bool("all", false, "run the whole campaign, and not a sample")

func TestMain(m *testing.M) {
	flag.Parse()
	if *all {
		labtest.Prepare(lab.OldestKubernetes)
	}
	labtest.Main(m, lab.Options{})
}

// check runs the command, and holds its exit status to what it has printed.
func check(t *testing.T, node *labtest.Node) (f api.Forecast) {
	t.Helper()
	out, err := node.Try("kubelet-agent check -o json")
	if jsonErr := json.Unmarshal([]byte(out), &f); jsonErr != nil {
		t.Fatalf("check has printed no forecast: %v\n%s", errors.Join(err, jsonErr), out)
	}
	status := 0
	if exit := new(exec.ExitError); errors.As(err, &exit) {
		status = exit.ExitCode()
	}
	if status != min(1, len(f.Findings)) {
		t.Fatalf("check has exited with %d after printing %s", status, out)
	}
	return f
}

func waitForRisk(t *testing.T, node *labtest.Node, status corev1.ConditionStatus, words ...string) {
	t.Helper()
	labtest.Eventually(t, "the condition to be "+string(status), func() error {
		c := node.Condition(api.ConditionKubeletRestartAtRisk)
		if c.Status != status {
			return fmt.Errorf("it is %+v", c)
		}
		return labtest.Says(c.Reason+": "+c.Message, words...)
	})
}
