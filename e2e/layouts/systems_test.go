package layouts_test

import (
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubelet-agent/kubelet-agent/api"
	"github.com/kubelet-agent/kubelet-agent/e2e/labtest"
	"github.com/kubelet-agent/kubelet-agent/internal/dev/lab"
)

// The lab's API server limits critical pods as GKE's does, so every other test shows that the quota is enough.
func TestCriticalPodsNeedTheQuota(t *testing.T) {
	l := labtest.Get(t)
	installAPI.Do(l.InstallAPI)
	for _, class := range []string{"system-node-critical", "system-cluster-critical"} {
		pod := labtest.Pod("critical", "")
		pod.Spec.PriorityClassName = class
		dryRun := metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}}
		if _, err := l.Client.CoreV1().Pods(pod.Namespace).Create(t.Context(), pod, dryRun); err == nil || !strings.Contains(err.Error(), "insufficient quota") {
			t.Errorf("%s with no quota: %v", class, err)
		}
		pod.Namespace, pod.Spec.ServiceAccountName = api.Namespace, "kubelet-agent"
		labtest.Eventually(t, class+" to be admitted", func() error {
			_, err := l.Client.CoreV1().Pods(pod.Namespace).Create(t.Context(), pod, dryRun)
			return err
		})
	}
}

func TestInDepthOnEKSABootThatNeverAsksForKubeletIsHealed(t *testing.T) {
	n := newNode(t, lab.NodeSpec{Layout: lab.EKS})
	n.install()
	n.FailAtNextBoot("nodeadm-run.service")
	n.Reboot()
	n.WaitEvent(api.CodeDependencyFailed, "nodeadm-run.service")
	n.waitDone()

	// Restart=on-failure leaves a kubelet down that has ended cleanly, which it does only once it has started.
	n.WaitReady()
	before := n.Property("kubelet.service", "InvocationID")
	n.Sh("systemctl kill kubelet")
	n.WaitEvent(api.CodeKubeletExited)
	n.waitDone()
	if n.Property("kubelet.service", "InvocationID") == before {
		t.Error("kubelet was not started again")
	}
	for _, event := range n.Events() {
		if event.Reason == string(api.CodeStoppedByOperator) {
			t.Errorf("nobody has stopped kubelet: %s", event.Message)
		}
	}
	expect(t, "kubelet's unit", n.Property("kubelet.service", "UnitFileState"), "disabled")
}

// With flags alone kubelet has no eviction thresholds from 1.26 on, and with a file it has four.
func TestInDepthAConfigFileBringsNoDefaultsOfItsOwn(t *testing.T) {
	t.Parallel()
	for _, version := range []string{lab.OldestKubernetes, lab.DefaultKubernetes} {
		t.Run(version, func(t *testing.T) {
			n := newNode(t, lab.NodeSpec{Layout: lab.AKS, Kubernetes: version})
			n.Sh(`sed -i -E 's/--(eviction-hard|anonymous-auth|node-status-update-frequency)=[^ ]+//g' /etc/default/kubelet; systemctl restart kubelet`)
			want := n.Configz()
			n.install()
			n.apply("kubeletConfig: {imageGCHighThresholdPercent: 90}")
			want.ImageGCHighThresholdPercent = new(int32(90))
			expect(t, "configz", n.Configz(), want)
			n.apply(good)
			want.ImageGCHighThresholdPercent = new(int32(85))
			expect(t, "configz with a threshold", n.Configz(), withGood(want))
		})
	}
}

func TestInDepthOnFlatcarTheAgentIsUpgradedAndRemoved(t *testing.T) {
	n := newNode(t, lab.NodeSpec{Layout: lab.Flatcar})
	base := n.Configz()
	n.install()
	n.apply(good)
	n.Sh("systemctl stop kubelet-agent; rm /run/kubelet-agent/kubelet.conf; systemctl restart kubelet") // so only prepare can write it
	expect(t, "configz with no daemon", n.Configz(), withGood(base))

	kubelet := n.Property("kubelet.service", "InvocationID")
	n.Sh("cp /opt/bin/kubelet-agent /var/tmp/next; echo >>/var/tmp/next; /var/tmp/next install; cmp /var/tmp/next /opt/bin/kubelet-agent")
	n.waitDone()
	expect(t, "kubelet's invocation after an upgrade", n.Property("kubelet.service", "InvocationID"), kubelet)

	n.lab.Kubectl("--namespace", api.Namespace, "delete", "pod", n.pod)
	n.Sh("/opt/bin/kubelet-agent uninstall")
	expect(t, "configz without the agent", n.Configz(), base)
	expect(t, "files left", n.Sh("find /etc /opt /run/systemd/system /var/lib -maxdepth 3 -name '*kubelet-agent*'"), "")
}

func TestInDepthOnTelcoADamagedSizingFileIsRepairedAndABadFlagForeseen(t *testing.T) {
	n := newNode(t, lab.NodeSpec{Layout: lab.RHCOSTelco})
	want := n.Configz()
	n.install()
	n.Sh(": >/etc/node-sizing.env; systemctl restart --no-block kubelet")
	n.WaitEvent(api.CodeFileRestored, "node-sizing.env")
	n.waitDone()
	expect(t, "configz", n.Configz(), want)

	n.Sh("sed -i 's/--node-ip=/--no-such-flag=/' /etc/systemd/system/kubelet.service")
	out, _ := n.Try("kubelet-agent check")
	n.must(labtest.Says(out, "unknown flag: --no-such-flag"))
}

func TestInDepthTheAgentsFileNeverReplacesTheConfigOfAScript(t *testing.T) {
	n := newNode(t, lab.NodeSpec{Layout: lab.AKS})
	n.install()
	n.apply("kubeletConfig: {containerLogMaxFiles: 7}")
	n.WriteFile("/etc/kubelet.yaml", "apiVersion: kubelet.config.k8s.io/v1beta1\nkind: KubeletConfiguration\n")
	n.WriteFile("/opt/bin/start", "#!/bin/sh\nexec /opt/bin/kubelet --config=/etc/kubelet.yaml \"$@\"\n")
	n.Sh("sed -i 's,^ExecStart=/opt/bin/kubelet,ExecStart=/opt/bin/start,' /etc/systemd/system/kubelet.service; systemctl daemon-reload; systemctl restart kubelet")
	n.waitReason(api.CodeConflict, "neither --config nor --config-dir")
	expect(t, "the read-only port", n.Configz().ReadOnlyPort, 0)
}

func TestInDepthTheAgentsFileNeverStandsInForANewConfigThatIsMissing(t *testing.T) {
	n := newNode(t, lab.NodeSpec{Layout: lab.AKS})
	n.install()
	n.apply("kubeletConfig: {containerLogMaxFiles: 7}")
	n.Sh("sed -i 's,^ExecStart=/opt/bin/kubelet,& --config=/etc/mistyped.yaml,' /etc/systemd/system/kubelet.service; systemctl daemon-reload; systemctl restart --no-block kubelet")
	n.WaitJournal("/etc/mistyped.yaml", "-b", "_COMM=kubelet")
}
