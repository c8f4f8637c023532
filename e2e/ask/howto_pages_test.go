package ask_test

import (
	"fmt"
	"strings"
	"sync"

	"github.com/kubelet-agent/kubelet-agent/e2e/fleet"
	"github.com/kubelet-agent/kubelet-agent/e2e/labtest"
)

const (
	watchWorkers = "kubectl kubelet status worker --watch"
	allUpdated   = "worker Updated 2/2"
	baseMaxPods  = 250
)

// wantMaxPods asks the workers' kubelets themselves.
func (p *page) wantMaxPods(want int32) {
	p.t.Helper()
	for _, name := range []string{worker, oldWorker} {
		if got := p.lab.Node(name).Configz().MaxPods; got != want {
			p.t.Fatalf("%s runs with maxPods %d, not %d", name, got, want)
		}
	}
}

func (p *page) configure(fields string) {
	p.t.Helper()
	p.lab.Apply(fleet.KubeletConfig.Config("tuning", fleet.Workers, fields))
}

func followChange(p *page) {
	p.run("cat >more-pods.yaml <<EOF", 0)
	p.run("kubectl kubelet validate -f more-pods.yaml", 0)
	p.await("kubectl kubelet diff -f more-pods.yaml", 0, "maxPods: 250 -> 200", "pods keep running")
	p.run("kubectl apply -f more-pods.yaml", 0)
	p.run(watchWorkers, 0, allUpdated)
	p.wantMaxPods(200)
	p.run("kubectl kubelet explain --pool worker maxPods", 0, "maxPods 200 200", "LiveKubeletConfig/more-pods")

	// This is the change on the README's first screen.
	p.soak("30s")
	p.configure("podPidsLimit: 1")
	p.run(watchWorkers, 1, "worker Halted", "CanaryUnwell", `"new pod" failed`)
	p.run("kubectl kubelet retry worker", 0)
	p.soak("0s")
	p.lab.Kubectl("delete", "kubeletconfig", "tuning")

	p.run("kubectl delete -f more-pods.yaml", 0)
	p.run(watchWorkers, 0, allUpdated)
	p.wantMaxPods(baseMaxPods)
}

func followNotReady(p *page) {
	const diagnose, cause = "kubectl kubelet diagnose worker-0", "PodNetworkNotReady"
	node := well(p.t, worker)
	node.Sh("mkdir /root/cni; mv /etc/cni/net.d/* /root/cni")
	repair := sync.OnceFunc(func() { node.Sh("cp /root/cni/* /etc/cni/net.d; rm -r /root/cni") }) // containerd notices a write, and not a move
	defer repair()
	p.await(diagnose, 1, cause)
	p.runOnNode(node, "kubelet-agent diagnose", 1, cause)
	p.runOnNode(node, "journalctl -u kubelet-agent", 0, "has started")
	p.run(diagnose+" --bundle worker-0.tar.gz", 1, cause)
	p.must(p.try("tar -tzf worker-0.tar.gz", 0, "host/diagnose.json"))
	p.runOnNode(node, "kubelet-agent bundle worker-0.tar.gz", 0, "worker-0.tar.gz")

	p.run("kubectl annotate node worker-0 kubelet-agent.io/hold=repair", 0)
	labtest.Eventually(p.t, "the hold", func() error { _, err := node.Try("test -e /var/lib/kubelet-agent/hold.json"); return err })
	repair()
	p.run("kubectl annotate node worker-0 kubelet-agent.io/hold-", 0)
	p.await(diagnose, 0)
	node.WaitReady()
}

func followBeforeAReboot(p *page) {
	const check, mistake = "kubectl kubelet check worker", "imageGCLowThresholdPercent"
	node := well(p.t, worker)
	before := node.ReadFile(kubeletConfig)
	edit(p.t, node, kubeletConfig, mistake+": 99\n", "true")
	p.run(check, 1, "worker-0: at risk", mistake)
	p.runOnNode(node, "kubelet-agent check", 1, mistake)
	node.WriteFile(kubeletConfig, before)
	p.run(check, 0, "2 with no finding")
	p.run(check+" --kubernetes 1.34", 1, "worker-1: at risk", "would exit on --container-runtime: it was removed in 1.27")

	node.Reboot()
	well(p.t, worker)
	p.await("kubectl kubelet status worker", 0, allUpdated, "worker-0 worker True Done")
}

func followUndo(p *page) {
	for _, fields := range []string{"maxPods: 180", "maxPods: 20"} {
		p.configure(fields)
		p.settle()
	}
	p.await("kubectl kubelet history worker", 0, "KubeletConfig/tuning changed by", "maxPods: 180 -> 20")
	for range 2 {
		p.run("kubectl kubelet undo worker", 0, allUpdated, "pinned")
		p.wantMaxPods(180)
	}
	p.run("kubectl kubelet undo worker --to empty", 0, allUpdated)
	p.wantMaxPods(baseMaxPods)
	p.run("kubectl kubelet retry worker", 0, "follows its configs")
	p.run(watchWorkers, 0, allUpdated)
	p.wantMaxPods(20)
}

func followReserve(p *page) {
	const recommend = "kubectl kubelet recommend worker >reserved.yaml"
	p.await(recommend, 1, "too little data")
	labtest.Eventually(p.t, "advice", func() error { return p.try(recommend+" --min-data=10s", 0, "reserved now", "peak", "Largest users") })
	p.run("kubectl kubelet diff -f reserved.yaml", 0, "systemReserved.memory")
	p.run("kubectl apply -f reserved.yaml", 0)
	p.run(watchWorkers, 0, allUpdated)
	p.must(p.try("cat reserved.yaml", 0, "memory: "+p.lab.Node(worker).Configz().SystemReserved["memory"]))
}

func followAudit(p *page) {
	const audit = "kubectl kubelet audit worker"
	p.run(audit, 1, "CIS 4.2.14: seccompDefault")
	p.run(audit+" --fix >audit.yaml", 1, "corrects CIS 4.2.14", "caution")
	p.run("kubectl kubelet diff -f audit.yaml", 0, "seccompDefault")
	p.run("kubectl apply -f audit.yaml", 0)
	p.run(watchWorkers, 0, allUpdated)
	if on := p.lab.Node(worker).Configz().SeccompDefault; on == nil || !*on {
		p.t.Error("kubelet runs without the fix")
	}
	if output := labtest.Plugin(p.t, "audit worker").Stdout; strings.Contains(output, "CIS 4.2.14: seccompDefault") {
		p.t.Errorf("the finding remains:\n%s", output)
	}
}

// followAutoscaling makes do with Nodes that have no machine. The package joining has real ones.
func followAutoscaling(p *page) {
	const prefixed = "startup-taint.cluster-autoscaler.kubernetes.io/kubelet-agent"
	create := func(name, role, taints, flags string, phrases ...string) error {
		return p.try(fmt.Sprintf(`echo '{"apiVersion": "v1", "kind": "Node", "metadata": {"name": %q, "labels": {"node-role.kubernetes.io/%s": ""}}, "spec": {"taints": [%s]}}' |
			kubectl create -f - -o yaml %s`, name, role, taints, flags), 0, phrases...)
	}
	defer p.lab.Kubectl("delete", "nodes", "--ignore-not-found", "admitted", "waiting")
	taint := fmt.Sprintf(`{"key": %q, "effect": "NoSchedule"}`, prefixed)
	p.configure("maxPods: 180")
	p.settle()

	p.run("kubectl annotate machineconfigpool worker kubelet-agent.io/new-nodes=wait", 0)
	labtest.Eventually(p.t, "the webhook", func() error {
		return create("waiting", "worker", "", "--dry-run=server", "kubelet-agent.io/unconfigured")
	})
	p.must(create("admitted", "master", taint, "")) // Its pool has no config to wait for.
	p.await("kubectl get events -n default --field-selector reason=Admitted", 0, "node/admitted")

	p.must(create("waiting", "worker", "", ""))
	p.lab.Kubectl("taint", "node", "waiting", prefixed+":NoSchedule")
	for _, key := range []string{"kubelet-agent.io/unconfigured", prefixed} {
		p.run("kubectl taint nodes --all "+key+"-", 1, "node/waiting untainted", "not found")
	}
}

func followGitOps(p *page) {
	p.run("kubectl apply -f more-pods.yaml", 0)
	p.run("kubectl wait --for=condition=Ready --timeout=30m -f more-pods.yaml", 0)
	p.wantMaxPods(200)
	p.run("kubectl get -f more-pods.yaml -o wide", 0, "True Updated 100%", "all nodes have")
	p.run("kubectl kubelet status --watch", 0, allUpdated)

	for _, name := range []string{"dev", "infra"} {
		p.lab.Apply(fmt.Sprintf(`---
{apiVersion: machineconfiguration.openshift.io/v1, kind: MachineConfigPool, metadata: {name: %[1]s}, spec: {nodeSelector: {matchLabels: {pool: %[1]s}}}}`, name))
	}
	defer func() {
		p.lab.Kubectl("annotate", "mcp", "worker", "kubelet-agent.io/after-")
		p.lab.Kubectl("delete", "mcp", "infra", "dev")
	}()
	p.settle()
	p.run("kubectl annotate machineconfigpool infra kubelet-agent.io/after=dev", 0)
	p.run("kubectl annotate machineconfigpool worker kubelet-agent.io/after=infra", 0)
	p.run(`kubectl annotate machineconfigpool worker \`, 0)
	p.settle() // A pool whose order or window cannot be read is Invalid.
}
