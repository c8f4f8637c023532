package kubeletconfig

import "testing"

func TestSizingBesideKubeReservedGetsAWarningWithTheSum(t *testing.T) {
	const (
		sizing = "autoSizingReserved: true"
		cloud  = "kubeReserved: {cpu: 80m, memory: 1465Mi}"
	)
	expect(t, stack(t, sizing, inConfig(cloud)).Check(),
		"warning: spec.autoSizingReserved … a node with 64Gi and 16 CPUs reserves 4Gi + 1465Mi = 5561Mi of memory and 500m + 80m = 580m of cpu … is set by b")
	expect(t, stack(t, inConfig(cloud)).CheckOver(layerOf(t, "mco", sizing)), "warning: kubeReserved.memory … 5561Mi")
	expect(t, stack(t, sizing, inConfig(cloud+", systemReserved: {memory: 1Gi}")).Check(), "warning: reserves 500m + 80m = 580m of cpu")
	expect(t, stack(t, sizing, inConfig(cloud), "autoSizingReserved: false").Check())
	expect(t, stack(t, sizing, inConfig("kubeReserved: {pid: 100}")).Check())

	expect(t, Preflight(overlayOn(t, sizing, nodeWith(cloud)), machine), "warning: this node reserves 2Gi + 1465Mi = 3513Mi of memory and 500m + 80m")
	expect(t, Preflight(overlayOn(t, sizing, nodeWith("", "--kube-reserved=memory=1Gi")), machine), "warning: 2Gi + 1Gi = 3Gi of memory;")
	expect(t, Preflight(overlayOn(t, sizing, rhcos()), machine))
	expect(t, Preflight(overlayOn(t, inConfig("systemReserved: {memory: 1Gi}"), nodeWith(cloud)), machine))
}
