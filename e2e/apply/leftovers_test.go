package apply_test

import (
	"fmt"
	"testing"

	"github.com/kubelet-agent/kubelet-agent/api"
	"github.com/kubelet-agent/kubelet-agent/e2e/labtest"
	"github.com/kubelet-agent/kubelet-agent/internal/dev/lab"
)

// enforced returns a revision that has kubelet enforce a reservation on system.slice.
func enforced(reservation string) string {
	return "kubeletConfig: {maxPods: 100, enforceNodeAllocatable: [pods, system-reserved], systemReservedCgroup: /system.slice, " +
		"systemReserved: {" + reservation + "}}"
}

func withEachCgroupDriver(t *testing.T, test func(*testing.T, *node)) {
	t.Parallel()
	for _, driver := range []lab.CgroupDriver{lab.SystemdDriver, lab.CgroupfsDriver} {
		t.Run(string(driver), func(t *testing.T) {
			t.Parallel()
			n := bareNode(t, lab.NodeSpec{Layout: lab.RHCOS422, CgroupDriver: driver})
			n.PrepareSystemSlice()
			n.install()
			test(t, n)
		})
	}
}

// sliceSettings is what the kernel and systemd hold for system.slice.
type sliceSettings struct {
	Limits     labtest.CgroupLimits
	CPUWeight  string
	Properties string
}

func (n *node) systemSlice() sliceSettings {
	n.t.Helper()
	return sliceSettings{
		Limits: n.SystemSliceLimits(),
		// systemd removes the slice from a controller that it has no use for, which leaves the default weight.
		CPUWeight: n.Sh(`cd /sys/fs/cgroup
			if [ -d cpu ]; then cat cpu/system.slice/cpu.shares || echo 1024; else cat system.slice/cpu.weight || echo 100; fi`),
		Properties: n.Sh("systemctl show system.slice -p TasksMax,MemoryLimit,MemoryMax,MemoryMin,CPUShares,CPUWeight,AllowedCPUs"),
	}
}

func TestReservationBelowWhatItsCgroupUsesIsRefused(t *testing.T) {
	withEachCgroupDriver(t, func(t *testing.T, n *node) {
		invocation, before := n.invocation(), n.systemSlice()
		for _, reservation := range []string{"pid: '10'", "memory: 8Mi"} {
			n.ask(enforced(reservation))
			n.WaitState("the refusal of "+reservation, func(s api.NodeState) bool {
				if n.invocation() != invocation {
					t.Fatalf("kubelet was restarted for %s", reservation)
				}
				return s.HasFailed()
			})
			n.fails(api.CodePreflightFailed, "system.slice")
		}
		expect(t, "kubelet's invocation", n.invocation(), invocation)
		expect(t, "system.slice", n.systemSlice(), before)
	})
}

func TestCgroupLimitsGoWithTheirRevision(t *testing.T) {
	const reservation = "cpu: 700m, memory: 1536Mi, pid: '2000'"
	withEachCgroupDriver(t, func(t *testing.T, n *node) {
		n.shortenRestartDelay()
		n.Sh("systemctl set-property --runtime system.slice TasksMax=3000") // An admin's own limit must come back.
		before := n.systemSlice()
		enforce := func() {
			t.Helper()
			n.apply(enforced(reservation))
			expect(t, "the enforced limits", n.SystemSliceLimits(), labtest.CgroupLimits{MemoryBytes: 1536 << 20, Pids: 2000})
		}
		restored := func(after string) {
			t.Helper()
			expect(t, "maxPods after "+after, n.Configz().MaxPods, 250)
			expect(t, "system.slice after "+after, n.systemSlice(), before)
			n.Sh("systemctl daemon-reload")
			expect(t, "system.slice after "+after+" and a reload", n.systemSlice(), before)
		}

		// This kubelet limits system.slice, and then exits because the other cgroup is missing.
		n.ask("kubeletConfig: {enforceNodeAllocatable: [pods, system-reserved, kube-reserved], systemReservedCgroup: /system.slice, " +
			"systemReserved: {" + reservation + "}, kubeReservedCgroup: /missing.slice, kubeReserved: {cpu: 100m}}")
		n.fails(api.CodeRolledBack, "missing.slice")
		restored("a rollback")

		enforce()
		n.apply(enforced("cpu: 700m, memory: 1280Mi"))
		expect(t, "the limits once the pid reservation is dropped", n.SystemSliceLimits(), labtest.CgroupLimits{MemoryBytes: 1280 << 20, Pids: 3000})
		n.apply(empty)
		restored("a revert")

		enforce()
		n.reject(100)
		n.Sh("systemctl restart --no-block kubelet")
		n.fallsBack()
		restored("a fallback")

		n.Sh("rm /run/reject")
		enforce()
		n.Sh("kubelet-agent uninstall")
		restored("an uninstall")
	})
}

func TestAgentRemovesALimitUnderWhichNoServiceCanFork(t *testing.T) {
	const limit = 200
	n := start(t, lab.RHCOS422)
	n.PrepareSystemSlice()
	n.shortenRestartDelay()
	before := n.systemSlice()
	n.apply(enforced(fmt.Sprintf("pid: '%d'", limit)))

	// The shell exits with 2 when it can start no more, and the sleepers stay.
	n.WriteFile("/run/fill", fmt.Sprintf("#!/bin/sh\nfor i in $(seq %d); do sleep 600 & done\n", limit))
	n.Sh(`systemctl stop kubelet-agent
		systemd-run --quiet --unit=fill -p Type=oneshot -p RemainAfterExit=yes -p SuccessExitStatus=2 /run/fill`)
	expect(t, "the exit status of the filler", n.Property("fill.service", "ExecMainStatus"), "2")
	n.Sh("systemctl start kubelet-agent")

	n.apply(empty)
	expect(t, "system.slice", n.systemSlice(), before)
	expect(t, "restarts of the agent", n.Property("kubelet-agent.service", "NRestarts"), "0")
	n.lab.RunPod(n.pod("new"))
}

func TestLogindsInhibitDelayGoesWithItsRevision(t *testing.T) {
	const delay = "busctl get-property org.freedesktop.login1 /org/freedesktop/login1 org.freedesktop.login1.Manager InhibitDelayMaxUSec"
	n := start(t, lab.Kubeadm)
	before := n.Sh(delay)

	n.apply("kubeletConfig: {shutdownGracePeriod: 60s}")
	n.until(delay + " | grep -qx 't 60000000'")
	// Kubelet raises the delay, and never lowers it.
	n.apply("kubeletConfig: {shutdownGracePeriod: 30s}")
	n.until("systemd-inhibit --list | grep -q kubelet")

	n.apply(empty)
	if left := n.Sh("find /etc/systemd -path '*/logind.conf.d/*'"); left != "" {
		t.Fatalf("%s is left", left)
	}
	n.until(delay + " | grep -qx '" + before + "'")
}

func TestShutdownPeriodThatLogindOverrulesGetsAWarningWithKubeletsError(t *testing.T) {
	n := start(t, lab.RHCOS422)
	n.Sh(`mkdir -p /etc/systemd/logind.conf.d; printf '[Login]\nInhibitDelayMaxSec=30\n' >/etc/systemd/logind.conf.d/zz-packaged.conf; systemctl restart systemd-logind`)
	n.apply("kubeletConfig: {shutdownGracePeriod: 60s}")
	n.WaitEvent(api.CodePreflightWarning, "will not wait for pods", "Failed to start node shutdown manager")
	expect(t, "kubelet's inhibitors", n.Sh("systemd-inhibit --list | grep -c kubelet || true"), "0")
}

func TestNoDropInIsLeftInAConfigDirThatKubeletNoLongerReads(t *testing.T) {
	const otherDir = "/etc/kubelet.d"
	n := start(t, lab.RHCOS422)
	base := n.Configz()
	move := func(from, to string) {
		n.Sh(fmt.Sprintf("mkdir -p %[2]s; sed -i s,%[1]s,%[2]s, /etc/systemd/system/kubelet.service; systemctl daemon-reload; systemctl restart kubelet", from, to))
	}

	n.apply(numbered(100, ""))
	move(configDir, otherDir)
	expect(t, "the revision in force after the move", n.running(), 100)
	n.apply(empty)
	const find = "find " + configDir + " " + otherDir + " -mindepth 1"
	expect(t, "drop-ins left", n.Sh(find+" -name '*.conf'"), "")
	n.until(`test -z "$(` + find + `)"`) // the backup for a rollback goes after the commit

	move(otherDir, configDir)
	n.succeeds()
	expect(t, "maxPods after the move back", n.Configz().MaxPods, base.MaxPods)
}
