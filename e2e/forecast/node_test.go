package forecast_test

import (
	"slices"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"

	"github.com/kubelet-agent/kubelet-agent/api"
	"github.com/kubelet-agent/kubelet-agent/e2e/labtest"
	"github.com/kubelet-agent/kubelet-agent/internal/dev/lab"
)

func TestCheckChangesNothingAndTheConditionFollowsIt(t *testing.T) {
	t.Parallel()
	node := labtest.Get(t).AddNode(lab.NodeSpec{Name: "watched"})
	node.CopyFile(labtest.Program(t, "kubelet-agent"), "/usr/local/bin/kubelet-agent")

	// Kubelet would write these anew. It is stopped, so that any change is the check's.
	node.Sh("rm /var/lib/kubelet/pki/kubelet.crt /var/lib/kubelet/pki/kubelet.key; systemctl kill --signal=STOP kubelet")
	const state = `find /etc /var/lib/kubelet /run/systemd/system /run/systemd/generator* /dev/shm /tmp -printf '%p %C@\n' || true; cat /proc/1/mountinfo`
	before := node.Sh(state)
	f := check(t, node)
	if diff := cmp.Diff(before, node.Sh(state)); diff != "" {
		t.Errorf("check has changed the node:\n%s", diff)
	}
	node.Sh("systemctl kill --signal=CONT kubelet")
	if uses := f.Uses; len(f.Findings)+len(f.Notes)+len(f.Unchecked) > 0 || uses.Version != "v"+node.Raw.Kubernetes ||
		!slices.Contains(uses.Flags, "node-ip") || !slices.Contains(uses.Fields, "maxPods") || !uses.FeatureGates["KubeletInUserNamespace"] {
		t.Errorf("with no daemon, the forecast of a healthy node is %+v", f)
	}
	for who, how := range map[string]string{"nobody": "--reuid=65534", "a root that may not mount": "--bounding-set=-sys_admin"} {
		if out, err := node.Try("setpriv " + how + " kubelet-agent check -o json"); err == nil || out != "" {
			t.Errorf("for %s, check has printed %q, and ended with %v", who, out, err)
		}
	}

	const metric = "curl -s 127.0.0.1:19743/metrics | grep ^kubelet_agent_restart_at_risk"
	node.InstallAgent()
	waitForRisk(t, node, corev1.ConditionFalse)
	node.Sh("echo 'maxPod: 5' >>/etc/kubernetes/kubelet.conf")
	if f := check(t, node); len(f.Findings) != 0 || len(f.Notes) != 1 {
		t.Errorf("after a harmless edit, the forecast is %+v", f)
	}
	node.Sh("echo kernel.panic=0 >/etc/sysctl.d/99-debug.conf")
	waitForRisk(t, node, corev1.ConditionTrue, "SysctlMismatch: at the next reboot", "99-debug.conf")
	if got := node.Sh(metric); got != "kubelet_agent_restart_at_risk 1" {
		t.Errorf("the metric is %q", got)
	}
	if err := labtest.Says(node.Sh("! kubelet-agent check"), "At the next reboot", "would not heal", "set kernel.panic = 10 in /etc/sysctl.d/99-debug.conf"); err != nil {
		t.Error(err)
	}
	node.Sh("rm /etc/sysctl.d/99-debug.conf")
	waitForRisk(t, node, corev1.ConditionFalse)

	node.WriteFile("/run/new.yaml", "{apiVersion: machineconfiguration.openshift.io/v1, kind: KubeletConfig, metadata: {name: new}, spec: {kubeletConfig: {maxPods: 99}}}")
	refusal := node.Sh("rm /etc/kubernetes/kubelet-ca.crt; ! kubelet-agent apply -f /run/new.yaml 2>&1")
	if err := labtest.Says(refusal, "nothing has changed", "would not survive", "kubelet-ca.crt"); err != nil {
		t.Error(err)
	}
}

func TestRolloutRestartsOnlyAKubeletThatWillSurvive(t *testing.T) {
	t.Parallel()
	l := labtest.Get(t)
	l.InstallAPI()
	node := l.AddNode(lab.NodeSpec{Name: "trapped", Layout: lab.Kubeadm})
	node.InstallAgent("--settle=2s")
	var attempts int64
	desire := func(fields string) string {
		name := l.Publish("kubeletConfig: {" + fields + "}")
		attempts++
		node.Desire(api.Attempt{Revision: name, Number: attempts})
		return name
	}
	arrives := func(name string, maxPods int32) {
		t.Helper()
		node.WaitState(name, func(s api.NodeState) bool { return s.Current == name && s.State == api.StateDone })
		if got := node.Configz().MaxPods; got != maxPods {
			t.Errorf("kubelet runs with maxPods %d, not %d", got, maxPods)
		}
	}
	waits := func(fields string, words ...string) string {
		t.Helper()
		untouched := node.Has("kubelet.service", "InvocationID", node.Property("kubelet.service", "InvocationID"))
		name := desire(fields)
		s := node.WaitState("an outcome", func(s api.NodeState) bool { return s.State == api.StateDegraded || s.Current == name })
		if s.Reason.Code != api.CodeRestartAtRisk || s.HasFailed() || labtest.Says(s.Reason.Message, words...) != nil {
			t.Fatalf("the Node says %+v", s)
		}
		labtest.Consistently(t, time.Second, "kubelet left alone", untouched)
		return name
	}

	// The trap comes after a change that has found the node safe, and the admin takes it away.
	arrives(desire("maxPods: 101"), 101)
	node.Sh("echo KUBELET_EXTRA_ARGS=--network-plugin=cni >/etc/default/kubelet")
	name := waits("maxPods: 102", "unknown flag: --network-plugin", "/etc/default/kubelet")
	node.Sh(": >/etc/default/kubelet")
	arrives(name, 102)

	// This one a revision takes away.
	node.Sh("echo 'imageGCLowThresholdPercent: 90' >>/var/lib/kubelet/config.yaml")
	waits("maxPods: 103", "imageGCLowThresholdPercent")
	arrives(desire("maxPods: 104, imageGCHighThresholdPercent: 95"), 104)
	if f := check(t, node); len(f.Findings) > 0 {
		t.Errorf("with the revision that fixes the base config, check finds %+v", f.Findings)
	}
}
