package kubeletconfig

import "testing"

func TestRulesBetweenFieldsHoldForTheMergedResult(t *testing.T) {
	const (
		reserving = `systemReserved: {memory: 512Mi}, kubeReserved: {memory: 512Mi}, evictionHard: {memory.available: 100Mi}, `
		static    = `memoryManagerPolicy: Static, reservedMemory: [{numaNode: 0, limits: {memory: 100Mi}}]`
	)
	for fields, want := range map[string]string{
		`imageGCLowThresholdPercent: 90`:                                              "error: (90) must be below … (85)",
		`imageGCHighThresholdPercent: 80`:                                             "error: kubeletConfig.imageGCHighThresholdPercent: … (80)",
		`imageGCHighThresholdPercent: 2, imageGCLowThresholdPercent: 0`:               "",
		`imageMaximumGCAge: 1m`:                                                       "error: must be above imageMinimumGCAge (2m0s)",
		`evictionSoft: {memory.available: 1Gi}`:                                       "error: evictionSoft.memory.available: … no grace period",
		`evictionSoft: {memory.available: 0%}`:                                        "",
		`maxParallelImagePulls: 5`:                                                    "",
		`maxParallelImagePulls: 5, serializeImagePulls: true`:                         "error: serializeImagePulls",
		`shutdownGracePeriodCriticalPods: 10s`:                                        "error: must fit in",
		`enforceNodeAllocatable: [pods, none]`:                                        "error: none cannot stand",
		`enforceNodeAllocatable: [pods, pods]`:                                        "error: twice",
		`reservedSystemCPUs: "0", systemReservedCgroup: /system.slice`:                "error: cannot stand with reservedSystemCPUs",
		`cpuManagerPolicyOptions: {full-pcpus-only: true}`:                            "error: set cpuManagerPolicy: static",
		`cpuManagerPolicy: static, systemReserved: {cpu: 0}, kubeReserved: {cpu: 0m}`: "error: needs a CPU reservation",
		`memoryManagerPolicy: Static`:                                                 "error: needs reservedMemory",
		reserving + static:                                                            "error: reservedMemory: … 100Mi, but must be 1124Mi",
		`readOnlyPort: 10250`:                                                         "error: both 10250",
		`tlsCipherSuites: [AES128-SHA], tlsMinVersion: VersionTLS12`:                  "error: HTTP/2",

		// Each of these depends on what installers put in a node's base config.
		static:                     "",
		`cpuManagerPolicy: static`: "",
		`enforceNodeAllocatable: [pods, system-reserved]`: "",
		`systemCgroups: /system.slice`:                    "",
		`systemReserved: {memory: 100Ti}`:                 "",
		`tlsCertFile: /etc/cert`:                          "",
	} {
		t.Run(fields, func(t *testing.T) { expect(t, stack(t, inConfig(fields)).Check(), want) })
	}
}

func TestOneLayerCanFixOrBreakAnother(t *testing.T) {
	low := inConfig(`imageGCLowThresholdPercent: 90`)
	expect(t, stack(t, low, inConfig(`imageGCHighThresholdPercent: 95`)).Check())

	problems := stack(t, low, inConfig(`imageGCHighThresholdPercent: 88`)).Check()
	expect(t, problems, "error: imageGCHighThresholdPercent is set by b")
	if problems[0].Source != "a" {
		t.Errorf("blamed %q", problems[0].Source)
	}
}

func TestARefusedFieldBringsNoFalseProblemWithIt(t *testing.T) {
	layer, problems := ParseSpec(toJSON(t, inConfig(`imageGCHighThresholdPercent: 95%, imageGCLowThresholdPercent: 90, `+
		`evictionSoft: {memory.available: 1Gi}, evictionSoftGracePeriod: {memory.available: 30}, readOnlyPort: 10250`)), Options{})
	expect(t, problems, "error: evictionSoftGracePeriod", "error: imageGCHighThresholdPercent")
	expect(t, Merge(layer).Check(), "error: readOnlyPort")
}

func TestWhatIsKnownToLieBeneathCountsButIsNotBlamed(t *testing.T) {
	own := layerOf(t, "own", inConfig(`cpuManagerPolicy: static, imageGCLowThresholdPercent: 84, readOnlyPort: 10250`))
	expect(t, stack(t, inConfig(`cpuManagerPolicyOptions: {full-pcpus-only: true}`)).CheckOver(own))
	expect(t, stack(t, inConfig(`imageGCHighThresholdPercent: 82`)).CheckOver(own), "error: kubeletConfig.imageGCHighThresholdPercent: … (84)")
}

func TestReservedCPUsMayLieOverReservedCgroups(t *testing.T) {
	own := layerOf(t, "own", inConfig(`systemReservedCgroup: /system.slice, enforceNodeAllocatable: [pods, system-reserved]`))
	expect(t, stack(t, inConfig(`reservedSystemCPUs: 0-1`)).CheckOver(own))
	expect(t, stack(t, inConfig(`reservedSystemCPUs: 0-1, kubeReservedCgroup: /kube.slice`)).CheckOver(own), "error: kubeReservedCgroup cannot stand")
}
