package lifecycle_test

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubelet-agent/kubelet-agent/e2e/labtest"
	"github.com/kubelet-agent/kubelet-agent/internal/dev/lab"
	"github.com/kubelet-agent/kubelet-agent/internal/dev/testtool"
)

func TestTheGuideOnKubernetes(t *testing.T) {
	t.Parallel()
	l := labtest.Get(t)
	a, worker, master := newAdmin(t, l), l.Node("worker-0"), l.AddNode(lab.NodeSpec{ControlPlane: true, Layout: lab.Kubeadm})
	bare, baseConfig := footprint(worker), configOf(t, worker)

	step(t, "a first change outlasts a boot with a failed dependency", func(t *testing.T) {
		a.prepare(t, worker, master)
		a.sh(t, commands(t, "Install on Kubernetes"))
		a.sh(t, commands(t, "Make a first change"))
		wantReservation(t, worker, "1000m", "1Gi")

		bootIntoAFailedDependency(t, worker)
		wantReservation(t, worker, "1000m", "1Gi")
		labtest.Eventually(t, "an Event that names the unit", func() error {
			if !slices.ContainsFunc(worker.Events(), func(e corev1.Event) bool { return strings.Contains(e.Message, faultyUnit) }) {
				return errors.New("there is none")
			}
			return nil
		})
		a.sh(t, "kubectl wait --for=condition=Updated --timeout=2m machineconfigpool/worker")
		labtest.Eventually(t, "the pod to show what the agent did before it ran", func() error { return podLogSays(l, worker, faultyUnit) })
	})

	step(t, "a removal waits for a node that is off, and a forced one names it and goes on", func(t *testing.T) {
		lost := l.AddNode(lab.NodeSpec{Name: "lost"})
		a.followOn(t, lost, "Import the image", "*-image.tar")
		labtest.Eventually(t, "the new node's agent to report", func() error {
			_, err := a.try("kubectl kubelet status worker --watch")
			return err
		})
		lost.PowerCut()
		// This avoids waiting for the node controller.
		a.sh(t, `kubectl patch node lost --subresource=status -p '{"status":{"conditions":[{"type":"Ready","status":"Unknown"}]}}'`)

		output, err := a.try("kubectl kubelet uninstall --timeout=10s")
		if err == nil || !strings.Contains(output, "gave up waiting for") {
			t.Errorf("got %v\n%s", err, output)
		}
		wantReservation(t, worker, "1000m", "1Gi") // the lost node has spent the pool's budget

		output, err = a.try("kubectl kubelet uninstall --force")
		if err == nil || !strings.Contains(output, "from 2 nodes") || !strings.Contains(output, "there: lost\n") {
			t.Errorf("got %v\n%s", err, output)
		}
		wantEqual(t, "kubelet's config", baseConfig, configOf(t, worker))
		wantEqual(t, "the node's files", bare, footprint(worker))
		a.sh(t, "kubectl delete node lost")
	})

	step(t, "the removal can be repeated, and leaves nothing in the cluster", func(t *testing.T) {
		a.sh(t, commands(t, "Remove"))
		wantNoTraceInCluster(t, l)
	})
}

func TestProgramsInstalledFromACloneKnowTheirVersion(t *testing.T) {
	t.Parallel()
	labtest.Require(t)
	root, err := filepath.Abs(checkout)
	check(t, err)
	if _, err := os.Stat(filepath.Join(root, ".git")); err != nil {
		t.Skip("this source is not a git checkout")
	}
	testtool.Require(t, "git")
	clone, bin := t.TempDir(), t.TempDir()
	run(t, exec.Command("git", "clone", "--quiet", "--no-tags", "--depth=1", "file://"+root, clone))
	commit := run(t, exec.Command("git", "-C", clone, "rev-parse", "HEAD"))[:12]

	// The first flag is the default, and the second lets it share the tests' build cache.
	install := exec.Command("go", "install", "-buildvcs=auto", "-trimpath", "./cmd/...")
	install.Dir, install.Env = clone, append(os.Environ(), "GOBIN="+bin, "CGO_ENABLED=0")
	run(t, install)
	for _, program := range []string{"kubelet-agent", "kubelet-agent-controller", "kubectl-kubelet", "lab"} {
		if got := run(t, exec.Command(filepath.Join(bin, program), "version")); !strings.HasSuffix(got, "-"+commit) {
			t.Errorf("%s says that it is %q, and was built from %s", program, got, commit)
		}
	}
	run(t, exec.Command(filepath.Join(bin, "kubectl-kubelet"), "validate", "-f", filepath.Join(clone, "docs/examples")))
}
