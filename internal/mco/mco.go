// Package mco holds the names of OpenShift's Machine Config Operator, for the code
// that must do without its types. It imports nothing.
package mco

// Group is the API group of its kinds, and the prefix of its annotations.
const Group = "machineconfiguration.openshift.io"

// OwnResource is served where the operator runs, and kubelet-agent never installs it.
const OwnResource = "controllerconfigs"

// The annotations of a Node in which the operator's daemon says what it is doing.
const (
	AnnotationState         = Group + "/state"
	AnnotationCurrentConfig = Group + "/currentConfig"
	AnnotationDesiredConfig = Group + "/desiredConfig"

	// StateDone is the state of a daemon that has nothing to do.
	StateDone = "Done"
)

const (
	// LabelRole is the label by which a machineConfigSelector names pools.
	LabelRole = Group + "/role"
	// LabelBuiltIn marks the pools master and worker.
	LabelBuiltIn = Group + "/mco-built-in"
	// LabelPoolPrefix and its name make the label by which configs select one of those.
	LabelPoolPrefix = "pools.operator." + Group + "/"
)
