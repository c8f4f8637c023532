// Package resource holds the types of KubeletConfigs, LiveKubeletConfigs and
// pools, and parses them from the JSON that the API server stores. It judges
// only what an object means. How a file was written is left to package manifest,
// and kubelet's own fields are left to package kubeletconfig.
//
// The agent uses it too, so it imports neither controller-runtime, a clientset
// nor OpenShift's types.
package resource

import (
	"github.com/kubelet-agent/kubelet-agent/api"
	"github.com/kubelet-agent/kubelet-agent/internal/mco"
)

// The kinds that this package parses.
const (
	KindKubeletConfig     = "KubeletConfig"
	KindLiveKubeletConfig = "LiveKubeletConfig"
	KindPool              = "MachineConfigPool"
)

const openShiftVersion = mco.Group + "/v1"

var apiVersions = map[string]string{
	KindKubeletConfig:     openShiftVersion,
	KindLiveKubeletConfig: api.Group + "/v1",
	KindPool:              openShiftVersion,
}

const maxSpecBytes = 1 << 20 // a revision has to fit in a ConfigMap

// Options say how to parse an object.
type Options struct {
	// OpenShift applies the rules that hold beside the Machine Config Operator.
	OpenShift bool
	// AllProblems keeps every problem, for a caller that filters them and then
	// calls [kubeletconfig.Problems.Truncate] itself.
	AllProblems bool
}
