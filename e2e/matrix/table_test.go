// Package matrix_test takes the product, installed from deploy/, through its main jobs on every
// layout, system and kubelet. One run has one system, which -system names; "make matrix" runs them all.
package matrix_test

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/kubelet-agent/kubelet-agent/e2e/labtest"
	"github.com/kubelet-agent/kubelet-agent/internal/dev/lab"
)

var kubelets = []string{lab.OldestKubernetes, "1.29.4", "1.31.4", "1.32.2", lab.DefaultKubernetes}

// combination is one node.
type combination struct {
	system  lab.System
	layout  lab.Layout
	kubelet string
}

// combinations cover each value, and not each pair of values. Debian 11 runs only the oldest
// kubelet, which has no --config-dir.
var combinations = []combination{
	{lab.Debian11, lab.RHCOS412, lab.OldestKubernetes},
	{lab.Debian11, lab.Kubeadm, lab.OldestKubernetes},
	{lab.Debian12, lab.RHCOSTelco, "1.29.4"},
	{lab.Debian12, lab.RHCOS422, "1.31.4"},
	{lab.Debian13, lab.AKS, "1.31.4"},
	{lab.Debian12, lab.EKS, "1.32.2"},
	{lab.Debian13, lab.Flatcar, "1.32.2"},
	{lab.Debian13, lab.RHCOS423, lab.DefaultKubernetes},
}

// The controller has a node of its own, since each of the others reboots when it likes.
func TestMain(m *testing.M) {
	labtest.Prepare(kubelets...)
	labtest.Main(m, lab.Options{Nodes: []lab.NodeSpec{lab.Master()}, Product: true})
}

func TestTheTableCoversEveryLayoutSystemAndKubelet(t *testing.T) {
	expectCovered(t, lab.Layouts, func(c combination) lab.Layout { return c.layout })
	expectCovered(t, lab.Systems, func(c combination) lab.System { return c.system })
	expectCovered(t, kubelets, func(c combination) string { return c.kubelet })
}

func expectCovered[T ~string](t *testing.T, values []T, of func(combination) T) {
	t.Helper()
	for _, value := range values {
		if !slices.ContainsFunc(combinations, func(c combination) bool { return of(c) == value }) {
			t.Errorf("no combination has %s", value)
		}
	}
}

func TestTheManualListsTheCombinations(t *testing.T) {
	manual, err := os.ReadFile("../../docs/node-types.md")
	if err != nil {
		t.Fatal(err)
	}
	var rows strings.Builder
	for _, c := range combinations {
		fmt.Fprintf(&rows, "| `%s` | `%s` | %s |\n", c.layout, c.system, c.kubelet)
	}
	if !strings.Contains(string(manual), "---|\n"+rows.String()+"\n") {
		t.Errorf("docs/node-types.md has no table with just these rows:\n%s", &rows)
	}
}
