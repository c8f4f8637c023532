package heal

import (
	"errors"
	"maps"
	"strings"
	"testing"
	"time"

	"github.com/kubelet-agent/kubelet-agent/api"
	"github.com/kubelet-agent/kubelet-agent/e2e/labtest"
	"github.com/kubelet-agent/kubelet-agent/internal/dev/lab"
)

// patientSystemd makes sure that a kubelet which comes back was not restarted by systemd.
const patientSystemd = "[Service]\nRestartSec=1min\n"

func (n *node) neverRestartedBySystemd() {
	n.t.Helper()
	if log := n.log(kubelet); strings.Contains(log, "Scheduled restart job") {
		n.t.Error("RestartSec was waited out")
	}
}

func TestAKubeletThatExits(t *testing.T) {
	n := newNode(t, lab.NodeSpec{})

	n.run("cleanly under Restart=on-failure is started again", func(_ *testing.T, n *node) {
		n.amend("[Service]\nRestart=on-failure\n")
		n.endKubelet("systemctl kill kubelet")
		n.healed("exited with status 0")

		n.mark()
		n.withoutAgent(func() {
			n.endKubelet("systemctl kill kubelet")
			n.diagnosed("clean-exit", api.CodeKubeletExited, kubelet)
		})
		n.healed("exited with status 0")
	})

	n.run("under a RestartSec of an hour is restarted", func(_ *testing.T, n *node) {
		n.amend("[Service]\nRestartSec=1h\n")
		n.endKubelet("systemctl kill -s KILL kubelet")
		n.healed("was killed by SIGKILL")
	})

	n.run("again and again is reported with its error, and restarted once its config is fixed", func(_ *testing.T, n *node) {
		n.amend(patientSystemd)
		n.Sh("cd /etc/kubernetes; cp kubelet.conf /run/x-config; echo 'imageGCLowThresholdPercent: 99' >>kubelet.conf")
		n.restart(kubelet)
		n.waitFor(kubelet, "SubState", "auto-restart")
		n.diagnosed("first-crash", "", kubelet)
		n.Sh("systemctl restart kubelet || true")
		n.blocked(api.CodeCrashLooping, "imageGCLowThresholdPercent")
		n.neverActed()
		n.Sh("cp /run/x-config /etc/kubernetes/x; mv /etc/kubernetes/x /etc/kubernetes/kubelet.conf")
		n.healed("imageGCLowThresholdPercent")
		n.neverRestartedBySystemd()
	})

	n.run("for want of another environment file is restarted when that appears", func(_ *testing.T, n *node) {
		n.amend(patientSystemd + "EnvironmentFile=/run/x-proxy.env\n")
		n.restart(kubelet)
		n.blocked(api.CodeEnvironmentInvalid, "/run/x-proxy.env, which is missing")
		n.WriteFile("/run/x-proxy.env", "A=b\n")
		n.healed("/run/x-proxy.env")
		n.neverRestartedBySystemd()
	})
}

func TestTheSizingFileIsRepaired(t *testing.T) {
	n := newNode(t, lab.NodeSpec{})
	const file, source = "/etc/node-sizing.env", "/etc/node-sizing-enabled.env"
	n.WriteFile(source, "NODE_SIZING_ENABLED=false\nSYSTEM_RESERVED_MEMORY=700Mi\nSYSTEM_RESERVED_CPU=300m\n")
	reserved := func(n *node, cpu, memory string) {
		n.t.Helper()
		want := map[string]string{"cpu": cpu, "memory": memory, "ephemeral-storage": "1Gi"}
		if got := n.Configz().SystemReserved; !maps.Equal(got, want) {
			n.t.Errorf("kubelet reserves %v, want %v", got, want)
		}
	}

	for _, damage := range []struct{ name, script, cpu, memory string }{
		{"when it is missing", "rm " + file, "300m", "700Mi"},
		{"when it is empty", ": >" + file, "300m", "700Mi"},
		{"when it is cut short", `printf 'SYSTEM_RESERVED_MEMORY=800Mi\nSYSTEM_RESERVED_CPU=4' >` + file, "300m", "800Mi"},
		{"when it has CRLF and lacks a key", `printf 'SYSTEM_RESERVED_MEMORY=800Mi\r\nSYSTEM_RESERVED_CPU=400m\r\n' >` + file, "400m", "800Mi"},
		{"when it holds a bad quantity", `printf 'SYSTEM_RESERVED_MEMORY=1Gb\nSYSTEM_RESERVED_CPU=400m\nSYSTEM_RESERVED_ES=1Gi\n' >` + file, "400m", "700Mi"},
		{"from the defaults when it is zeros and its source is gone", "head -c 80 /dev/zero >" + file + "; mv " + source + " /run/x-source", "500m", "1Gi"},
	} {
		n.run(damage.name, func(_ *testing.T, n *node) {
			n.amend(patientSystemd)
			n.Sh(damage.script)
			n.restart(kubelet)
			n.agentSays("repaired " + file)
			n.waitFor(kubelet, "ActiveState", "active")
			reserved(n, damage.cpu, damage.memory)
			n.neverRestartedBySystemd()
			n.Sh("[ -e " + source + " ] || mv /run/x-source " + source)
		})
	}

	n.run("but not while its own unit is writing it", func(t *testing.T, n *node) {
		n.unit("x-sizing.service", "[Unit]\nBefore=kubelet.service\n[Service]\nType=oneshot\nExecStart=/bin/sh -c '"+
			"echo SYSTEM_RESERVED_CPU=250m >"+file+"; until [ -e /run/%N ]; do sleep 0.1; done; "+
			"echo SYSTEM_RESERVED_MEMORY=600Mi >>"+file+"; echo SYSTEM_RESERVED_ES=1Gi >>"+file+"'\n")
		n.amend(patientSystemd)
		n.withoutAgent(func() {
			n.Sh("rm " + file)
			n.restart(kubelet)
			n.waitFor(kubelet, "SubState", "auto-restart")
			n.Sh("systemctl start --no-block x-sizing")
		})
		n.blocked(api.CodeEnvironmentInvalid)
		n.leftAlone()
		if got := n.ReadFile(file); got != "SYSTEM_RESERVED_CPU=250m\n" {
			t.Errorf("the file was changed to %q", got)
		}
		n.Sh("touch /run/x-sizing")
		n.healed(file)
		reserved(n, "250m", "600Mi")
	})

	n.run("once it can be written", func(_ *testing.T, n *node) {
		n.amend(patientSystemd)
		n.Sh(": >" + file + "; mount --bind " + file + " " + file) // a mount point cannot be replaced
		n.restart(kubelet)
		n.blocked(api.CodeEnvironmentInvalid, "Its last try failed", "busy")
		n.Sh("umount " + file)
		n.healed(file)
		reserved(n, "300m", "700Mi")
	})
}

func TestACheckpointThatKubeletRejectsIsMovedAside(t *testing.T) {
	t.Parallel()
	const otherPolicy = `{"policyName":"static","defaultCpuSet":"0-63","checksum":1}`
	for version, corrupt := range map[string][]string{
		lab.DefaultKubernetes: {"cpu_manager_state", "memory_manager_state", "dra_manager_state", "allocated_pods_state", "actuated_pods_state"},
		lab.OldestKubernetes:  {"cpu_manager_state", "memory_manager_state"},
	} {
		t.Run(version, func(t *testing.T) {
			n := newNode(t, lab.NodeSpec{Layout: lab.Kubeadm, Kubernetes: version})
			n.amend(patientSystemd)
			n.Sh("systemctl stop kubelet")
			for _, name := range corrupt {
				n.WriteFile("/var/lib/kubelet/"+name, "\x00\x00\x00")
			}
			n.WriteFile("/var/lib/kubelet/cpu_manager_state", otherPolicy)
			// Kubelet lives with these, so they are not the agent's to touch.
			harmless := []string{"device-plugins/kubelet_internal_checkpoint", "graceful_node_shutdown_state", "dra_health_state"}
			for _, name := range harmless {
				n.WriteFile("/var/lib/kubelet/"+name, "{")
			}
			n.Sh("systemctl start kubelet")

			for _, name := range corrupt {
				n.WaitEvent(api.CodeCheckpointMoved, name+".rejected")
			}
			n.healed("rejects its checkpoint")
			n.neverRestartedBySystemd()
			if got := n.ReadFile("/var/lib/kubelet/cpu_manager_state.rejected"); got != otherPolicy {
				t.Errorf("the copy holds %q", got)
			}
			if moved := strings.Fields(n.Sh("find /var/lib/kubelet -name '*.rejected'")); len(moved) != len(corrupt) {
				t.Errorf("moved aside: %v", moved)
			}
		})
	}
}

func TestAFrozenKubeletIsRestarted(t *testing.T) {
	n := newNode(t, lab.NodeSpec{}, "--unresponsive-after=8s")

	n.run("when a signal has suspended it", func(_ *testing.T, n *node) {
		n.Sh("systemctl kill -s STOP kubelet")
		n.blocked(api.CodeUnresponsive, "suspended")
		n.healed("suspended")
	})

	n.run("when its healthz falls silent", func(_ *testing.T, n *node) {
		// Connections are still accepted, as the kernel does for a deadlocked process.
		const rule = "OUTPUT -o lo -p tcp --sport 10248 --tcp-flags PSH PSH -j DROP"
		n.diagnosed("", "", "") // by now the agent has had its first answer
		n.Sh("iptables -I " + rule)
		n.blocked(api.CodeUnresponsive, "does not answer")
		n.agentSays("queued a restart of kubelet.service")
		n.diagnosed("", api.CodeUnresponsive, kubelet)
		n.Sh("iptables -D " + rule)
		n.healed("does not answer")
	})
}

func TestKubeletIsNotRestartedBecauseTheAPIServerIsAway(t *testing.T) {
	n := newNode(t, lab.NodeSpec{}, "--unresponsive-after=8s")
	before := n.Property(kubelet, "InvocationID")
	n.Sh("iptables -I OUTPUT -p tcp --dport 443 -j DROP")
	labtest.Consistently(t, 22*time.Second, "the same kubelet", func() error { // two probes and the deadline
		if n.Property(kubelet, "InvocationID") != before || strings.Contains(n.log("kubelet-agent"), string(api.CodeUnresponsive)) {
			return errors.New("it was restarted, or called unresponsive")
		}
		return nil
	})
}

func TestACauseThatIsNotTheAgentsToFixIsNamed(t *testing.T) {
	n := newNode(t, lab.NodeSpec{Layout: lab.Kubeadm})

	n.run("when swap is on", func(_ *testing.T, n *node) {
		// Swap is the host's, so kubelet is only shown a /proc/swaps that has some.
		n.WriteFile("/run/x-swaps", "Filename Type Size Used Priority\n/swapfile file 1048572 0 -2\n")
		n.amend(patientSystemd + "Environment=KUBELET_EXTRA_ARGS=--fail-swap-on=true\nEnvironmentFile=\nEnvironmentFile=/var/lib/kubelet/kubeadm-flags.env\n")
		n.Sh("mount --bind /run/x-swaps /proc/swaps")
		n.restart(kubelet)
		n.blocked(api.CodeSwapEnabled, "swapoff -a")
		n.diagnosed("swap", api.CodeSwapEnabled, kubelet)
		n.neverActed()
		n.Sh("umount /proc/swaps")
		n.amend(patientSystemd)
		n.healed("swap")
	})

	n.run("when kubelet cannot write to its disk", func(_ *testing.T, n *node) {
		n.amend(patientSystemd + "ReadOnlyPaths=/var/lib/kubelet\n")
		n.restart(kubelet)
		n.blocked(api.CodeDiskFull, "read-only file system")
		n.neverActed()
		n.amend(patientSystemd)
		n.healed("cannot write")
	})

	n.run("when a runtime that kubelet does not require is not running", func(_ *testing.T, n *node) {
		n.amend(patientSystemd)
		n.Sh("systemctl stop containerd")
		n.restart(kubelet)
		n.blocked(api.CodeRuntimeUnavailable, "systemctl start containerd.service")
		n.diagnosed("runtime-not-required", api.CodeRuntimeUnavailable, runtime)
		n.leftAlone(runtime)
		n.Sh("systemctl start containerd")
		n.healed("containerd.service, which is")
		n.neverRestartedBySystemd()
	})

	n.run("when the client certificate has expired", func(t *testing.T, n *node) {
		n.amend(patientSystemd)
		n.RenewClientCert(lab.Validity{From: time.Now().Add(-48 * time.Hour), Until: time.Now().Add(-time.Hour)})
		// The agent has no credentials either, so the node itself is the only place to look.
		n.Sh("systemctl restart kubelet-agent")
		n.agentSays("kubelet is running, but kubelet.service has a client certificate that expired")
		n.restart(kubelet)
		n.agentSays("kubelet is down: kubelet.service has an expired client certificate")
		if d := n.diagnosed("certificate", api.CodeCertificateExpired, kubelet); !strings.Contains(d.NextStep, "kubectl get csr") {
			t.Errorf("the next step is %q", d.NextStep)
		}
		n.neverActed()
		n.RenewClientCert(lab.Validity{From: time.Now().Add(-time.Hour), Until: time.Now().Add(48 * time.Hour)})
		n.Sh("systemctl restart kubelet")
		n.WaitEvent(api.CodeCertificateExpired)
	})
}
