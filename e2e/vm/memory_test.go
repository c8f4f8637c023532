package vm_test

import (
	"encoding/json"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubelet-agent/kubelet-agent/api"
	"github.com/kubelet-agent/kubelet-agent/e2e/labtest"
)

const reservation = "cpu: 700m, memory: 400Mi, pid: '2000'"

// enforced has kubelet limit system.slice to its reservation.
func enforced(reservation string) string {
	return "enforceNodeAllocatable: [pods, system-reserved], systemReservedCgroup: /system.slice, systemReserved: {" + reservation + "}"
}

// kills counts the processes that the kernel has ended for want of memory in this boot.
func (m machine) kills() string { return m.Sh("grep oom_kill /proc/vmstat") }

func (m machine) expectNoLimits(after string) {
	m.t.Helper()
	expect(m.t, "the limit on system.slice after "+after, m.SystemSliceLimits(), labtest.CgroupLimits{})
	expect(m.t, "its share of CPU and huge pages after "+after, m.Sh("cd /sys/fs/cgroup/system.slice; cat cpu.weight hugetlb.2MB.max"), "100\nmax")
}

func (m machine) tightLimitIsRefused() {
	invocation := m.Property("kubelet.service", "InvocationID")
	m.fails(enforced("memory: 32Mi"), api.CodePreflightFailed, "limit /system.slice to 32Mi")
	m.fails(enforced("pid: '30'"), api.CodePreflightFailed, "limit /system.slice to 30")
	expect(m.t, "kubelet's invocation", m.Property("kubelet.service", "InvocationID"), invocation)
	m.expectNoLimits("the refusals")
}

func (m machine) limitGoesWithItsRevision() {
	// A service fills 450 MiB, and holds them until the agent has taken a sample.
	fill := func() error {
		_, err := m.Try(`systemd-run --quiet --wait --collect -p OOMScoreAdjust=1000 sh -c 'dd if=/dev/zero bs=450M count=1 | { head -c 1; sleep 8; }' >/dev/null`)
		return err
	}

	// This kubelet limits system.slice, and then exits because the other cgroup is missing.
	m.fails("enforceNodeAllocatable: [pods, system-reserved, kube-reserved], systemReservedCgroup: /system.slice, systemReserved: {"+reservation+
		"}, kubeReservedCgroup: /missing.slice, kubeReserved: {cpu: 100m}", api.CodeRolledBack, "missing.slice")
	m.expectNoLimits("a rollback")

	m.rollOut(enforced(reservation))
	expect(m.t, "the enforced limits", m.SystemSliceLimits(), labtest.CgroupLimits{MemoryBytes: 400 << 20, Pids: 2000})
	before := m.kills()
	if err := fill(); err == nil || m.kills() == before {
		m.t.Fatalf("the kernel has not killed a service that passed the limit: %v", err)
	}

	m.rollOut(good)
	m.Sh("systemctl daemon-reload")
	m.expectNoLimits("a revert and a reload")
	before = m.kills()
	if err := fill(); err != nil || m.kills() != before {
		m.t.Fatalf("the same service was killed after the revert: %v", err)
	}
	expect(m.t, "the agent's restarts", m.Property("kubelet-agent.service", "NRestarts"), "0")

	var usage api.Usage
	if err := json.Unmarshal([]byte(m.Sh("kubelet-agent usage -o json")), &usage); err != nil {
		m.t.Fatal(err)
	}
	// The kernel and the daemons take 150 to 300 MiB beside it.
	if peak := usage.Periods[len(usage.Periods)-1].PeakMiB; peak < 450 || peak > 850 {
		m.t.Errorf("the agent has measured a peak of %d MiB outside pods", peak)
	}
}

func (m machine) squeezedPodsAreDrained() {
	pods := m.lab.Client.CoreV1().Pods(metav1.NamespaceDefault)
	// It requests nothing, and is Ready once it has filled 900 MiB.
	greedy := func(name string) *corev1.Pod {
		pod := labtest.Pod(name, m.Name)
		pod.Annotations = map[string]string{"cluster-autoscaler.kubernetes.io/safe-to-evict": "true"}
		pod.Spec.RestartPolicy = corev1.RestartPolicyNever
		c := &pod.Spec.Containers[0]
		c.Command = []string{"sh", "-c", "dd if=/dev/zero bs=900M count=1 | { head -c 1 >/dev/null; touch /full; sleep 1d; }"}
		c.ReadinessProbe = &corev1.Probe{TimeoutSeconds: 10, PeriodSeconds: 3, ProbeHandler: corev1.ProbeHandler{Exec: &corev1.ExecAction{Command: []string{"test", "-e", "/full"}}}}
		return pod
	}
	m.lab.RunPod(greedy("before"))
	before := m.kills()

	config := m.rollOut("systemReserved: {memory: 2200Mi}") // of the machine's 3 GiB
	expect(m.t, "the reserved memory", config.SystemReserved["memory"], "2200Mi")
	expect(m.t, "the kernel's count of kills", m.kills(), before)
	if _, err := pods.Get(m.t.Context(), "before", metav1.GetOptions{}); !apierrors.IsNotFound(err) {
		m.t.Errorf("the pod was not evicted: %v", err)
	}

	// This is what would have become of it.
	if _, err := pods.Create(m.t.Context(), greedy("after"), metav1.CreateOptions{}); err != nil {
		m.t.Fatal(err)
	}
	// If the pod fills its memory slowly, kubelet sees the limit coming and kills it before the kernel does.
	labtest.Eventually(m.t, "the same pod to be killed under the new limit", func() error {
		pod, err := pods.Get(m.t.Context(), "after", metav1.GetOptions{})
		if err == nil && m.kills() == before && !strings.Contains(pod.Status.Message, "low on resource: memory") {
			return fmt.Errorf("/proc/vmstat still has %q, and the pod is %s %s", before, pod.Status.Phase, pod.Status.Message)
		}
		return err
	})
	m.lab.Kubectl("delete", "pod", "after")
}

func (m machine) uninstalls() {
	m.rollOut(enforced(reservation))
	labtest.Plugin(m.t, "uninstall").Expect(0)
	expect(m.t, "the reserved memory", m.Configz().SystemReserved["memory"], "1Gi")
	m.expectNoLimits("an uninstall")
	expect(m.t, "an agent on the host", m.Exists("/usr/local/bin/kubelet-agent"), false)
}
