package apply_test

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/kubelet-agent/kubelet-agent/api"
	"github.com/kubelet-agent/kubelet-agent/internal/dev/lab"
)

func kubeletConfig(spec string) string {
	return "apiVersion: machineconfiguration.openshift.io/v1\nkind: KubeletConfig\nmetadata: {name: test}\nspec:\n  " + spec + "\n"
}

// command runs "kubelet-agent apply" on a config, and checks its exit status and its words.
func (n *node) command(spec, flags, status string, words ...string) string {
	n.t.Helper()
	n.WriteFile("/root/config.yaml", kubeletConfig(spec))
	out := n.Sh("kubelet-agent apply -f /root/config.yaml " + flags + " 2>&1 && echo status 0 || echo status $?")
	n.t.Log(out)
	for _, word := range append(words, "status "+status) {
		if !strings.Contains(out, word) {
			n.t.Errorf("apply %s of %q: no %q in its output", flags, spec, word)
		}
	}
	return strings.TrimSuffix(out, "status "+status)
}

func TestApplyCommandChangesANodeThatNoPoolManages(t *testing.T) {
	n := start(t, lab.RHCOS412)
	base, invocation := n.Configz(), n.invocation()

	n.command(numbered(100, ""), "--dry-run", "0", "maxPods", "250", "100", "update "+sizingFile, "reload systemd", "restart kubelet")
	n.command("kubeletConfig: {systemReserved: {memory: 1Gb}}", "", "1", "config.yaml:5: spec.kubeletConfig.systemReserved.memory")
	n.command("kubeletConfig: {systemReserved: {memory: 900Ti}}", "", "1", "PreflightFailed")
	expect(t, "kubelet's invocation", n.invocation(), invocation)
	expect(t, "the state file exists", n.Exists(stateFile), false)

	var outcome struct {
		Revision string
		Applied  bool
	}
	if err := json.Unmarshal([]byte(n.command(numbered(100, ""), "-o json", "0")), &outcome); err != nil || !outcome.Applied {
		t.Fatalf("got %+v, %v", outcome, err)
	}
	expect(t, "the revision in force", n.running(), 100)
	n.WaitState("the report", func(s api.NodeState) bool { return s.Current == outcome.Revision })
	n.command(numbered(100, ""), "", "0", "kubelet was not restarted")
	n.command(fatal, "", "1", "RolledBack", "NoSuchGate")

	n.lab.RunPod(n.pod("pinned"))
	n.command("kubeletConfig: {cpuManagerPolicy: static}", "", "1", "kubectl drain")

	// With no cluster, the local checks decide.
	n.PowerOff()
	n.Boot(`sed -i '/--kubeconfig=/d; /--bootstrap-kubeconfig=/d' /etc/systemd/system/kubelet.service
		sed -i 's/^  anonymous:/  webhook: {enabled: false}\n&/; /rotateCertificates/d; s/mode: Webhook/mode: AlwaysAllow/' /etc/kubernetes/kubelet.conf`)
	expect(t, "the revision in force after a reboot", n.running(), 100)
	n.command(empty, "", "0", "is in force")
	expect(t, "maxPods", n.Configz().MaxPods, base.MaxPods)
}

func TestApplyCommandLeavesAPoolsNodeAlone(t *testing.T) {
	n := start(t, lab.RHCOS423)
	n.apply(empty)
	n.command(numbered(100, ""), "", "1", "a pool manages this node")
	n.command(numbered(100, ""), "--dry-run", "0", "update "+dropIn)
	n.Sh("systemctl stop kubelet-agent")
	n.command(numbered(100, ""), "", "1", "the agent is not running")
}
