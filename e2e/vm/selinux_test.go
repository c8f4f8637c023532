package vm_test

import (
	"errors"
	"os"
	"testing"

	"github.com/kubelet-agent/kubelet-agent/api"
	"github.com/kubelet-agent/kubelet-agent/e2e/labtest"
	"github.com/kubelet-agent/kubelet-agent/internal/dev/lab"
)

const good = "maxPods: 77, systemReserved: {memory: 700Mi}"

func (m machine) kubeletIsConfined() {
	expect(m.t, "the mode of SELinux", m.Sh("getenforce"), "Enforcing")
	expect(m.t, "kubelet's context", m.Sh("ps --no-headers -o label "+m.Property("kubelet.service", "MainPID")), "system_u:system_r:kubelet_t:s0")
	expect(m.t, "the file system of cgroups", m.Sh("stat --file-system --format %T /sys/fs/cgroup"), "cgroup2fs")
}

// agentPod runs a kubectl command on the DaemonSet's pod.
func (m machine) agentPod(args ...string) (string, error) {
	pod, err := m.lab.TryKubectl("--namespace", api.Namespace, "get", "pods", "--output=name",
		"--selector=app.kubernetes.io/name=kubelet-agent", "--field-selector=spec.nodeName="+m.Name)
	if err != nil {
		return "", err
	}
	return m.lab.TryKubectl(append(args, "--namespace", api.Namespace, pod)...)
}

func (m machine) podReadiness(want string) error {
	_, err := m.agentPod("wait", "--timeout=0", "--for=condition=Ready="+want)
	return err
}

func (m machine) deniedPodSaysSo() {
	labtest.Eventually(m.t, "the denial in the pod's log", func() error {
		log, err := m.agentPod("logs")
		return errors.Join(err, labtest.Says(log, "connecting to systemd", "SELinux is enforcing"), m.podReadiness("False"))
	})
	expect(m.t, "what the pod has left on the host", m.Sh("find /usr/local/bin /etc -name '*kubelet-agent*'"), "")
}

func (m machine) deniedJournalIsNamed() {
	m.InstallAgent()
	m.Sh("systemctl stop kubelet-dependencies.target")
	m.SetFault(lab.OVSConfigurationUnit, `rm "$0"; exit 1`)
	if _, err := m.Try("systemctl start kubelet"); err == nil {
		m.t.Fatal("kubelet has started in spite of the fault")
	}
	labtest.Eventually(m.t, "kubelet to be healed", m.Has("kubelet.service", "ActiveState", "active"))
	status, _ := m.Try("kubelet-agent status") // which may yet wait for kubelet to prove itself
	if err := labtest.Says(status, "the journal cannot be read", "SELinux is enforcing"); err != nil {
		m.t.Error(err)
	}
	m.Sh("kubelet-agent uninstall; rm -r /etc/kubelet-agent")
}

func (m machine) moduleLetsThePodInstall() {
	module, err := os.ReadFile("../../deploy/selinux/kubelet-agent.cil")
	if err != nil {
		m.t.Fatal(err)
	}
	m.WriteFile("/root/kubelet-agent.cil", string(module))
	m.PowerOff()
	m.Boot("semodule --noreload --install /root/kubelet-agent.cil") // Emulated, it would take minutes.
	m.WaitReady()
	m.WaitState("the agent's report", func(s api.NodeState) bool { return s.State == api.StateDone })
	labtest.Eventually(m.t, "the pod to be Ready", func() error { return m.podReadiness("True") })
	m.kubeletIsConfined()
}

func expectGood(t *testing.T, m machine) {
	t.Helper()
	config := m.Configz()
	expect(t, "maxPods", config.MaxPods, 77)
	expect(t, "the reserved memory", config.SystemReserved["memory"], "700Mi")
}

func (m machine) configApplies() {
	m.rollOut(good)
	expectGood(m.t, m)
	if record, err := m.lab.Record("worker"); err != nil || record.Waived.Node != "" {
		m.t.Errorf("a check of the canary was waived: %+v, %v", record, err)
	}
	for _, command := range []string{"check", "diagnose"} {
		// The default is meant for a real CPU. The emulated one can need more for a check.
		labtest.Plugin(m.t, command+" --timeout="+labtest.Patience.String()+" "+m.Name).Expect(0)
	}
	// The daemon's forecast runs in another domain than the one that the plugin asks for.
	labtest.Eventually(m.t, "the daemon to foresee no fault", func() error {
		if c := m.Condition(api.ConditionKubeletRestartAtRisk); c.Status != "False" {
			return errors.New(c.String())
		}
		return nil
	})
}

func (m machine) bootIsHealed() {
	m.SetFault(lab.OVSConfigurationUnit, lab.FailOnce)
	m.Reboot()
	m.WaitJournal("Job kubelet.service/start failed with result 'dependency'", "--boot", "_PID=1")
	m.WaitReady()
	m.WaitEvent(api.CodeKubeletRecovered, lab.OVSConfigurationUnit, "no default route yet")
	expectGood(m.t, m)
	m.lab.RunPod(labtest.Pod("after-boot", m.Name))
	expect(m.t, "the count of kubelet's starts", m.KubeletStarts(), 1)
	m.kubeletIsConfined()
}

func (m machine) deniedFileIsNamed() {
	const ca = "/etc/kubernetes/kubelet-ca.crt"
	m.Sh("cp " + ca + " /etc/kubernetes/other.crt; chcon --type shadow_t /etc/kubernetes/other.crt")
	m.fails(good+", authentication: {x509: {clientCAFile: /etc/kubernetes/other.crt}}",
		api.CodeRolledBack, "SELinux is enforcing, and /etc/kubernetes/other.crt has the type shadow_t")

	m.Sh("chcon --type shadow_t " + ca + "; systemctl restart --no-block kubelet")
	labtest.Eventually(m.t, "diagnose to name the denial", func() error {
		out, _ := m.Try("kubelet-agent diagnose") // its status is 1
		return labtest.Says(out, "SELinux is enforcing, and "+ca+" has the type shadow_t")
	})
	m.Sh("restorecon " + ca)
	expectGood(m.t, m)
}
