package kubeletconfig

import (
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
)

func TestPreflightRefusesWithTheNumbers(t *testing.T) {
	const (
		grace  = `, evictionSoftGracePeriod: {nodefs.inodesFree: 1m}`
		static = `memoryManagerPolicy: Static, reservedMemory: `
	)
	for fields, want := range map[string]string{
		`maxPods: 500, systemReserved: {cpu: 3, memory: 4Gi}`:   "",
		`systemReserved: {memory: 32Gi}`:                        "error: systemReserved.memory: 32868Mi of memory … has 32Gi",
		`kubeReserved: {cpu: 3600m}`:                            "error: kubeReserved.cpu: 4100m of cpu … has 4",
		`kubeReserved: {memory: 8E}`:                            "error: of memory",
		`kubeReserved: {cpu: 8E}`:                               "error: of cpu",
		`systemReserved: {ephemeral-storage: 95Gi}`:             "error: ephemeral-storage … 100Gi",
		`systemReserved: {pid: 40000}`:                          "warning: 40000 of pid … 32768",
		`reservedSystemCPUs: 0-3`:                               "warning: leaves no cpu",
		`reservedSystemCPUs: 0-7`:                               "error: lacks CPUs 4-7 … are 0-3",
		`evictionHard: {memory.available: 9Gi}`:                 "error: already crossed: 8Gi of 32Gi",
		`evictionHard: {nodefs.available: 40%}`:                 "error: already crossed: 30Gi of 100Gi",
		`evictionHard: {nodefs.available: 100%}`:                "",
		`evictionSoft: {nodefs.inodesFree: 60%}` + grace:        "error: evictionSoft.nodefs.inodesFree … 500 of 1000",
		`maxPods: 600`:                                          "warning: 600 pods … 10.128.0.0/23 … 509",
		`maxPods: 600, podsPerCore: 10`:                         "",
		static + `[{numaNode: 0, limits: {memory: 1124Mi}}]`:    "",
		static + `[{numaNode: 0, limits: {memory: 1Gi}}]`:       "error: 1Gi, but must be 1124Mi",
		static + `[{numaNode: 1, limits: {memory: 1124Mi}}]`:    "error: no NUMA node 1",
		`enforceNodeAllocatable: [pods, kube-reserved]`:         "error: needs kubeReservedCgroup",
		`cpuCFSQuotaPeriod: 10ms`:                               "error: CustomCPUCFSQuotaPeriod",
		`memoryReservationPolicy: None`:                         "error: kubelet 1.34 would ignore it; it needs 1.36",
		`allowedUnsafeSysctls: [user.*]`:                        "error: 1.34 does not know user.*",
		`brandNew: true`:                                        "warning: not known to have it",
		`featureGates: {NoSuchGate: true}, cgroupRoot: /absent`: "",

		`cpuCFSQuotaPeriod: 10ms, featureGates: {CustomCPUCFSQuotaPeriod: true}`: "",
	} {
		t.Run(fields, func(t *testing.T) { expect(t, Preflight(overlayOn(t, inConfig(fields), rhcos()), machine), want) })
	}
}

func TestProtectedKernelDefaultsMustHoldNowAndAfterABoot(t *testing.T) {
	o := overlayOn(t, inConfig(`protectKernelDefaults: true`), rhcos())
	f := Facts{Sysctls: kernelDefaults, BootSysctls: kernelDefaults}
	expect(t, Preflight(o, f))
	f.BootSysctls = map[string]string{"kernel.panic": "0"}
	expect(t, Preflight(o, f), "error: kernel.panic will be 0 after the next boot … 10")
	f.Sysctls = map[string]string{"kernel.panic": "5"}
	expect(t, Preflight(o, f), "error: kernel.panic is 5 … 10")
}

func TestPreflightKnowsTheNodesSwapCgroupsAndFiles(t *testing.T) {
	o := overlayOn(t, inConfig(`failSwapOn: true, failCgroupV1: true, resolvConf: /a, imageServiceEndpoint: "unix:///b"`), nodeWith(`failSwapOn: false`))
	if got := o.Paths(); !slices.Equal(got, []string{"/b", "/a"}) {
		t.Errorf("got paths %q", got)
	}
	expect(t, Preflight(o, Facts{SwapOn: true, CgroupV1: true, MissingPaths: []string{"/b"}}),
		"error: imageServiceEndpoint: /b does not exist", "error: swap is on", "error: cgroup v1")
}

func TestAFaultOfTheBaseConfigIsNotBlamedOnTheRevision(t *testing.T) {
	full := machine
	full.SwapOn, full.NodeFS.FreeBytes = true, gibibyte
	for fields, want := range map[string]string{
		``:                                      "",
		`maxPods: 100`:                          "",
		`evictionHard: {nodefs.available: 5%}`:  "",
		`evictionHard: {nodefs.available: 20%}`: "error: already crossed",
	} {
		expect(t, Preflight(overlayOn(t, inConfig(fields), rhcos()), full), want)
	}
}

func TestAnOlderKubeletHasItsOwnDefaultsAndFields(t *testing.T) {
	own := rhcos()
	own.Version = "Kubernetes v1.25.4+77bec7a\n"
	o := overlayOn(t, inConfig(`kubeAPIQPS: 50, podLogsDir: /var/log/pods, evictionHard: {memory.available: 100Mi}`), own)
	if got := showChanges(Diff(o.Base, o.Effective)); got != "kubeAPIQPS:5>50 podLogsDir:>/var/log/pods" {
		t.Errorf("got %s", got)
	}
	if strings.Contains(string(o.Merged), "imagefs.inodesFree") {
		t.Errorf("the copy has a threshold that the node had not:\n%s", o.Merged)
	}
	expect(t, Preflight(o, machine), "error: podLogsDir: kubelet 1.25 would ignore it")
}

func TestOnlySomeChangesDisturbPods(t *testing.T) {
	for fields, want := range map[string]Impact{
		`imageGCHighThresholdPercent: 90, cpuManagerPolicy: none, evictionHard: {imagefs.available: 1%}`: {},

		`maxPods: 5, kubeReserved: {cpu: 1}`: {MayDrain: []string{"kubeReserved.cpu", "maxPods"}},
		`topologyManagerPolicy: restricted`:  {Drain: []string{"topologyManagerPolicy"}},
		`memoryManagerPolicy: Static`:        {Drain: []string{"memoryManagerPolicy"}, Checkpoints: []string{"memory_manager_state"}},
		`cpuManagerPolicy: static, reservedSystemCPUs: "0"`: {
			Drain: []string{"cpuManagerPolicy", "reservedSystemCPUs"}, Checkpoints: []string{"cpu_manager_state"},
		},
	} {
		o := overlayOn(t, inConfig(fields), rhcos())
		if d := cmp.Diff(want, ImpactOf(Diff(o.Base, o.Effective))) + cmp.Diff(want, ImpactOf(Diff(o.Effective, o.Base))); d != "" {
			t.Errorf("%s:\n%s", fields, d)
		}
	}
}

func TestPodsAreDisplacedOnlyWhenTheyNoLongerFit(t *testing.T) {
	own := nodeWith(`allowedUnsafeSysctls: [kernel.msg*]`)
	pods := Workload{
		Pods: 20, Sysctls: []string{"kernel/msgmax", "net.ipv4.tcp_syncookies"},
		Requests: corev1.ResourceList{"cpu": resource.MustParse("2500m"), "memory": resource.MustParse("16Gi")},
	}
	for fields, want := range map[string]string{
		`maxPods: 20, systemReserved: {cpu: 1500m}, allowedUnsafeSysctls: [kernel.msgmax]`: "",

		`maxPods: 19`:                            "20 pods run, and the limit will be 19",
		`podsPerCore: 2`:                         "20 pods run, and the limit will be 8",
		`reservedSystemCPUs: 0-1`:                "pods request 2500m of cpu, and 2 will be allocatable",
		`evictionHard: {memory.available: 20Gi}`: "pods request 16Gi of memory, and 12Gi will be allocatable",
		`allowedUnsafeSysctls: []`:               "a pod sets the sysctl kernel/msgmax, which will not be allowed",
	} {
		o := overlayOn(t, inConfig(fields), own)
		if got := strings.Join(Displaces(o.Base, o.Effective, machine, pods), "; "); got != want {
			t.Errorf("%s: got %q, want %q", fields, got, want)
		}
		if got := Displaces(o.Effective, o.Effective, machine, pods); got != nil {
			t.Errorf("%s: no change displaces pods: %q", fields, got)
		}
	}
}

func TestAThresholdCrossedUnderTheRunningRevisionBlocksOnlyAStricterOne(t *testing.T) {
	f := machine // 30% of its disk is free
	f.Running = overlayOn(t, inConfig(`evictionHard: {nodefs.available: 40%}`), rhcos()).Effective
	for value, want := range map[string]string{"40%": "", "35%": "", "45%": "error: already crossed"} {
		expect(t, Preflight(overlayOn(t, inConfig(`maxPods: 9, evictionHard: {nodefs.available: `+value+`}`), rhcos()), f), want)
	}
}

func TestUnderTheStaticPolicyAnotherReservedCPUNeedsADrain(t *testing.T) {
	for _, c := range []struct {
		own, cpu string
		drain    bool
	}{
		{`cpuManagerPolicy: static`, "1100m", true},
		{`cpuManagerPolicy: static`, "1", false},
		{`cpuManagerPolicy: static, reservedSystemCPUs: "0"`, "2", false},
		{`cpuManagerPolicy: none`, "2", false},
	} {
		o := overlayOn(t, inConfig(`systemReserved: {cpu: `+c.cpu+`}`), nodeWith(c.own, "--system-reserved=cpu=500m"))
		impact := ImpactBetween(o.Base, o.Effective)
		if (impact.Drain != nil) != c.drain || slices.Contains(impact.Checkpoints, cpuCheckpoint) != c.drain {
			t.Errorf("%s, from 500m to %s: got %+v", c.own, c.cpu, impact)
		}
	}
}
