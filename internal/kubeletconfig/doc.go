// Package kubeletconfig holds all that the agent, the controller and
// the plugin know about kubelet's configuration. All of it is pure.
//
// In the cluster, [ParseSpec] reads a resource into a sparse [Layer], and
// [Merge] stacks a pool's layers into a revision. On a node, [NewOverlay] puts that
// revision over the node's base config, [Preflight] checks the result against
// the machine, and [Diff], [ImpactOf] and [Displaces] tell what the change costs.
// One table has a [Row] for every field, and [RisksOf] finds the values that it
// knows to do harm.
//
// It imports kubelet's types, but neither controller-runtime, a clientset nor
// OpenShift's types.
package kubeletconfig
