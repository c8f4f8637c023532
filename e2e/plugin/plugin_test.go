package plugin_test

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/kubelet-agent/kubelet-agent/api"
	"github.com/kubelet-agent/kubelet-agent/e2e/fleet"
	"github.com/kubelet-agent/kubelet-agent/e2e/labtest"
	"github.com/kubelet-agent/kubelet-agent/internal/dev/lab"
	"github.com/kubelet-agent/kubelet-agent/internal/names"
)

var (
	base = config("base", 0, "maxPods: 100, systemReserved: {memory: 1200Mi}")
	busy = config("busy", 10, "maxPods: 120")
)

// TestAnAdminsDay is one story, since each rollout takes seconds. It begins with
// an empty cluster, and each step where the last one ended.
func TestAnAdminsDay(t *testing.T) {
	l := labtest.Get(t)
	labtest.Plugin(t, "status").Expect(1, "kubelet-agent is not installed")
	l.InstallAPI()
	labtest.Plugin(t, "status").Expect(1, "there are no pools", "controller")

	controller := labtest.StartController(t, labtest.Program(t, names.Controller))
	l.Node("worker-0").InstallAgent("--settle=1s")
	l.Node("worker-1").InstallAgent("--settle=1s")
	labtest.AwaitPlugin(t, "status worker", 0, "worker Updated 2/2", "worker-0 worker True Done", "worker-1 worker True Done")
	l.Kubectl("annotate", "mcp", "worker", api.AnnotationSoak+"=2s")

	for _, step := range []struct {
		name string
		test func(*testing.T, *labtest.Lab, *os.Process)
	}{
		{"diff previews a change and writes nothing", diffPreviews},
		{"watch never takes the old rollout for the new one", watchWaitsForTheNewChange},
		{"explain agrees with the running kubelet", explainAgrees},
		{"an invalid config ends the watch", invalidConfigEndsTheWatch},
		{"retry resumes a halted pool", retryResumes},
		{"diagnose names the unit that keeps kubelet down", diagnoseNamesTheUnit},
		{"kubectl finds and completes the plugin", kubectlCompletes},
	} {
		if !t.Run(step.name, func(t *testing.T) { step.test(t, labtest.Get(t), controller) }) {
			return
		}
	}
}

func diffPreviews(t *testing.T, l *labtest.Lab, _ *os.Process) {
	labtest.PluginWithInput(t, base+busy, "diff -f -").Expect(0, "pool worker: rendered-worker-", "2 nodes: worker-0, worker-1",
		"+ maxPods: the node's own -> 120 (KubeletConfig/busy)", "disruption: kubelet restarts")
	labtest.PluginWithInput(t, base, "diff -f - --exit-code").Expect(1, "-> 100")
	labtest.PluginWithInput(t, config("typo", 0, "maxPod: 1"), "diff -f -").Expect(1, `<stdin>:9: spec.kubeletConfig.maxPod: unknown field`)
	if names := l.Kubectl("get", "kubeletconfigs", "-o", "name"); names != "" {
		t.Errorf("diff created %s", names)
	}
}

func watchWaitsForTheNewChange(t *testing.T, l *labtest.Lab, controller *os.Process) {
	labtest.Plugin(t, "status --watch").Expect(0, "worker Updated")
	previewed := labtest.Decode[struct{ Pools []struct{ Revision string } }](t, labtest.PluginWithInput(t, base+busy, "diff -f - -o json").Stdout)
	rendered := labtest.Decode[struct{ Name string }](t, labtest.PluginWithInput(t, base+busy, "render -f - -o json").Stdout)

	// With the controller frozen, all that the cluster holds is the earlier success.
	signal(t, controller, syscall.SIGSTOP)
	l.Apply(base + busy)
	labtest.Plugin(t, "status worker --watch --timeout 1500ms").Expect(1, "the timeout of 1.5s has passed")
	labtest.Plugin(t, "status worker").Expect(0, "worker Pending", "waiting for the controller to see the latest change")
	signal(t, controller, syscall.SIGCONT)

	labtest.Plugin(t, "status worker --watch").Expect(0, "worker Updated 2/2")
	for _, name := range []string{"worker-0", "worker-1"} {
		node := l.Node(name)
		if got := node.Configz().MaxPods; got != 120 {
			t.Errorf("when the watch ended, %s had maxPods %d", name, got)
		}
		if current := node.State().Current; current != rendered.Name || current != previewed.Pools[0].Revision {
			t.Errorf("%s runs %s; render foretold %s, and diff %s", name, current, rendered.Name, previewed.Pools[0].Revision)
		}
	}
}

func explainAgrees(t *testing.T, l *labtest.Lab, _ *os.Process) {
	r := labtest.Plugin(t, "explain worker-0").Expect(0,
		"maxPods 120 120 KubeletConfig/busy 100 of KubeletConfig/base", "systemReserved.memory 1200Mi 1200Mi KubeletConfig/base")
	if strings.Contains(r.Stdout, "note:") {
		t.Error("explain has doubts about a node that is up to date")
	}
	labtest.Plugin(t, "explain worker-0 podPidsLimit").Expect(0, "podPidsLimit - 4096 the node's base config")
	labtest.Plugin(t, "explain nowhere").Expect(1, `"nowhere" not found`)

	labtest.PluginWithInput(t, l.Kubectl("get", "kubeletconfigs,mcp", "-o", "yaml"), "diff -f - --exit-code").Expect(0, "Nothing would change")
	labtest.PluginWithInput(t, config("busy", 10, "maxPods: 90"), "diff -f -").Expect(0, "~ maxPods: 120 -> 90", "drained first if its pods no longer fit")
}

func invalidConfigEndsTheWatch(t *testing.T, l *labtest.Lab, _ *os.Process) {
	typo := config("typo", 0, "maxPod: 1")
	l.Apply(typo) // no Service leads to the webhook, so nothing stops it
	labtest.Plugin(t, "status --watch").Expect(1, "worker Invalid", `KubeletConfig/typo: spec.kubeletConfig.maxPod: unknown field`)
	labtest.Plugin(t, "retry worker").Expect(1, "only a correction helps")
	l.Delete(typo)
	labtest.Plugin(t, "status --watch").Expect(0, "worker Updated 2/2")
	labtest.Plugin(t, "retry worker").Expect(0, "nothing to retry")
	labtest.Plugin(t, "retry wroker").Expect(1, "the pools are master, worker")
}

func retryResumes(t *testing.T, l *labtest.Lab, _ *os.Process) {
	const file = "/etc/pod-resolv.conf"
	l.Kubectl("annotate", "mcp", "worker", "--overwrite", api.AnnotationSoak+"=0s")
	l.Apply(config("resolver", 0, "resolvConf: "+file))
	halted := labtest.Decode[struct {
		Pools []struct{ Notes []struct{ Node string } }
	}](t, labtest.Plugin(t, "status worker --watch -o json").Expect(1, `"phase": "Halted"`, file).Stdout)
	labtest.Plugin(t, "diagnose "+halted.Pools[0].Notes[0].Node).Expect(1, "refused or rolled back", "PreflightFailed", file)

	l.Node("worker-0").WriteFile(file, "nameserver 10.88.0.1\n")
	l.Node("worker-1").WriteFile(file, "nameserver 10.88.0.1\n")
	labtest.Plugin(t, "retry worker").Expect(0, "again, as attempt")
	labtest.Plugin(t, "status worker --watch").Expect(0, "worker Updated 2/2")
	if got := l.Node("worker-1").Configz().ResolverConfig; got == nil || *got != file {
		t.Errorf("after the retry, resolvConf is %v", got)
	}
}

func diagnoseNamesTheUnit(t *testing.T, l *labtest.Lab, _ *os.Process) {
	const unit = lab.OVSConfigurationUnit
	node := l.Node("worker-1")
	labtest.Plugin(t, "diagnose worker-1").Expect(0, "all is well", "Applied")

	node.SetFault(unit, lab.FailAlways)
	node.Reboot()
	labtest.AwaitPlugin(t, "diagnose node/worker-1", 1, "kubelet is down", unit, "DependencyFailed")
	labtest.Plugin(t, "diagnose worker-1").Expect(1, "kubelet is down")
	labtest.Plugin(t, "explain worker-1 maxPods").Expect(0, "maxPods 120 -", "the running values are unknown")

	node.ClearFault(unit)
	labtest.AwaitPlugin(t, "diagnose worker-1", 0, "all is well", "KubeletRecovered")
}

func kubectlCompletes(t *testing.T, l *labtest.Lab, _ *os.Process) {
	onPath(t)
	for args, want := range map[string]string{
		"kubelet status":                          "worker-0",
		"__complete kubelet retry w":              "worker\n",
		"__complete kubelet diagnose w":           "worker-0\nworker-1\n",
		"__complete kubelet explain worker-0 max": "maxPods\n",
	} {
		if got := l.Kubectl(strings.Fields(args)...); !strings.Contains(got, want) {
			t.Errorf("kubectl %s gives:\n%s", args, got)
		}
	}
}

// workerPool is for the tests that run no controller. No controller has seen its second label.
const workerPool = `---
{apiVersion: machineconfiguration.openshift.io/v1, kind: MachineConfigPool,
  metadata: {name: worker, labels: {pools.operator.machineconfiguration.openshift.io/worker: "", seen: never}},
  spec: {nodeSelector: {matchLabels: {node-role.kubernetes.io/worker: ""}}}}`

func TestDiffKnowsWhenItIsBesideTheMachineConfigOperator(t *testing.T) {
	l := labtest.Get(t)
	l.InstallAPI()
	l.Apply(workerPool)
	change := config("theirs", 0, "podPidsLimit: 8192")
	labtest.PluginWithInput(t, change, "diff -f -").Expect(0, "pods keep running")

	l.Apply(fleet.OperatorsCRD)
	defer l.Delete(fleet.OperatorsCRD)
	labtest.Eventually(t, "diff leaves the config to the operator", func() error {
		return labtest.PluginWithInput(t, change, "diff -f -").Check(0, "which the Machine Config Operator applies", "drained and rebooted")
	})
}

func TestWatchOutlastsARestartOfTheAPIServer(t *testing.T) {
	l := labtest.Get(t)
	l.InstallAPI()
	l.Apply(workerPool)
	output, err := os.Create(filepath.Join(t.TempDir(), "output"))
	if err != nil {
		t.Fatal(err)
	}
	defer output.Close()
	watch := exec.CommandContext(t.Context(), labtest.Program(t, "kubectl-kubelet"), "status", "worker", "--watch")
	watch.Stdout, watch.Stderr = output, output
	if err := watch.Start(); err != nil {
		t.Fatal(err)
	}
	waitFor := func(text string) {
		labtest.Eventually(t, "the watch says "+text, func() error {
			said, err := os.ReadFile(output.Name())
			return errors.Join(err, labtest.Says(strings.Join(strings.Fields(string(said)), " "), text))
		})
	}
	waitFor("worker: Pending")
	l.StopAPI()
	waitFor("waiting for the API server")
	l.StartAPI()

	signal(t, watch.Process, syscall.SIGINT)
	if err := watch.Wait(); watch.ProcessState.ExitCode() != 1 {
		t.Errorf("an interrupted watch ends with %v", err)
	}
	waitFor("the rollout goes on")
}
