package lifecycle_test

import (
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/kubelet-agent/kubelet-agent/e2e/labtest"
	"github.com/kubelet-agent/kubelet-agent/internal/dev/lab"
)

const unlockUsr = "mount -o remount,rw,bind /usr\n"

func readyForRPMs(t *testing.T, node *labtest.Node) {
	t.Helper()
	top := t.TempDir()
	run(t, exec.Command("rpmbuild", "-bb", "--define", "_topdir "+top, "--define", "_dbpath "+top+"/db", "testdata/base-system.spec"))
	node.CopyFile(filepath.Join(top, "RPMS/noarch/base-system-1-1.noarch.rpm"), "/var/tmp/base-system.rpm")
	node.Sh(unlockUsr + "rpm --install /var/tmp/base-system.rpm")
}

// This test is not parallel, so it ends before any DaemonSet comes to the lab.
func TestTheRPMWithNoController(t *testing.T) {
	l := labtest.Get(t)
	a, node := newAdmin(t, l), l.AddNode(lab.NodeSpec{Name: "packaged"})
	readyForRPMs(t, node)
	bare, untouched := footprint(node), disturbanceOf(t, node)
	const reinstall = unlockUsr + "rpm --install /var/tmp/kubelet-agent-*.rpm"

	step(t, "installing it disturbs nothing", func(t *testing.T) {
		a.followOn(t, node, "Install the RPM", "*.rpm")
		wantEqual(t, "the running agent", releaseVersion, runningVersion(node))
		wantEqual(t, "the node", untouched, disturbanceOf(t, node))
	})

	step(t, "it applies a file, and heals a boot with that in force", func(t *testing.T) {
		_, config, _ := strings.Cut(commands(t, "Make a first change"), "<<EOF\n")
		config, _, _ = strings.Cut(config, "EOF\n")
		node.WriteFile("/var/tmp/config.yaml", config)
		node.Sh("kubelet-agent apply -f /var/tmp/config.yaml")
		wantReservation(t, node, "1000m", "1Gi")
		bootIntoAFailedDependency(t, node)
		wantReservation(t, node, "1000m", "1Gi")
	})
	configured := disturbanceOf(t, node)

	step(t, "an installed agent that dies after it was ready is replaced by the RPM's", func(t *testing.T) {
		node.CopyFile(buildAgent(t, "v1.2.0", "broken.go"), "/var/tmp/broken")
		node.WriteFile("/etc/kubelet-agent/env", "BREAK_AFTER=2s\n")
		_, err := node.Try("/var/tmp/broken install")
		node.Sh("rm /etc/kubelet-agent/env")
		if err == nil || !strings.Contains(err.Error(), "the old one is back in service") {
			t.Errorf("install said: %v", err)
		}
		wantEqual(t, "the running agent", releaseVersion, runningVersion(node))
		wantEqual(t, "the node", configured, disturbanceOf(t, node))
	})

	step(t, "an installed agent takes over, and the RPM goes and comes without touching it", func(t *testing.T) {
		node.CopyFile(buildAgent(t, "v1.1.0"), "/var/tmp/newer")
		node.Sh("/var/tmp/newer install; rpm --verify kubelet-agent")
		agent := node.Property(agentUnit, "InvocationID")
		node.Sh(unlockUsr + "rpm --erase kubelet-agent; systemctl is-enabled " + agentUnit)
		node.Sh(reinstall)
		wantEqual(t, "the running agent", "v1.1.0", runningVersion(node))
		wantEqual(t, "the agent's process", agent, node.Property(agentUnit, "InvocationID"))
		wantEqual(t, "the node", configured, disturbanceOf(t, node))

		// Back to the RPM alone, with the revision still in force.
		node.Sh("rm /usr/local/bin/kubelet-agent /etc/systemd/system/" + agentUnit + "; systemctl reenable " + agentUnit)
	})

	step(t, "upgrading it restarts the agent and not kubelet", func(t *testing.T) {
		out := t.TempDir()
		pack := exec.Command("go", "run", "./internal/dev/dist", "--rpm-only", "--version=v1.0.1", "--programs="+programs, "--out="+out, platform)
		pack.Dir = checkout
		node.CopyFile(run(t, pack), "/var/tmp/next.rpm")
		node.Sh("rpm --upgrade /var/tmp/next.rpm")
		wantEqual(t, "the running program", "/usr/bin/kubelet-agent", node.Sh("readlink /proc/"+node.Property(agentUnit, "MainPID")+"/exe"))
		wantEqual(t, "kubelet's process", configured.Kubelet, node.Property("kubelet.service", "InvocationID"))
	})

	step(t, "erasing it leaves kubelet on its base config", func(t *testing.T) {
		node.Sh(commands(t, "Erase the RPM"))
		wantEqual(t, "kubelet's config", untouched.Config, configOf(t, node))
		wantEqual(t, "the node's files", bare, footprint(node))
	})
}
