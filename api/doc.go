// Package api holds the names and formats through which the agent, the
// controller, the plugin and other programs communicate: annotation keys, states,
// reason codes, the revision format and the LiveKubeletConfig resource.
//
// All of it is stable across releases. It imports nothing else of this module,
// and neither controller-runtime, a clientset nor OpenShift's types.
package api

// Namespace holds the product's workloads, revisions and rollout records.
const Namespace = "kubelet-agent"

// Group is the API group of LiveKubeletConfig, and the prefix of every
// annotation, label and taint.
const Group = "kubelet-agent.io"
