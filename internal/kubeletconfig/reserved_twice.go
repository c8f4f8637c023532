package kubeletconfig

import (
	"fmt"
	"strings"

	kubeletv1beta1 "k8s.io/kubelet/config/v1beta1"
)

// exampleSize gives a warning its sum where no node is at hand.
var exampleSize = Size{MemoryBytes: 64 * gibibyte, CPUs: 16}

// reservedTwice warns where autoSizingReserved adds to kubeReserved. Its formula is meant to
// cover kubelet and the runtime too, for which a cloud's kubeReserved already provides.
// stated is what the configs set, and where names the node of that size.
func reservedTwice(stated Layer, c *kubeletv1beta1.KubeletConfiguration, size Size, where string) (violation, bool) {
	if _, sizes := stated.first(Setting.sizes); !sizes {
		return violation{}, false
	}
	cpu, memory := size.Reserved()
	computed := map[string]string{cpuResource.name: cpu, memoryResource.name: memory}
	fields := []string{keyAutoSizing}
	var sums []string
	for _, r := range []nodeResource{memoryResource, cpuResource} {
		system, kube := r.value(computed[r.name]), r.value(c.KubeReserved[r.name])
		if kube == 0 || stated.sets("systemReserved."+r.name) || r.name == cpuResource.name && c.ReservedSystemCPUs != "" {
			continue
		}
		fields = append(fields, "kubeReserved."+r.name)
		sums = append(sums, fmt.Sprintf("%s + %s = %s of %s", r.show(system), r.show(kube), r.show(system+kube), r.name))
	}
	found := warn(CodeReservedTwice, "the computed reservation adds to kubeReserved, so %s reserves %s", where, strings.Join(sums, " and ")).
		withHint("use only one of autoSizingReserved and kubeReserved, or measure with kubectl kubelet recommend")
	return violation{finding: found, fields: fields}, sums != nil
}
