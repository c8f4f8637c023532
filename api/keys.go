package api

// Annotations on a Node. Each has one writer.
const (
	// AnnotationDesiredConfig names the revision that the node should run. The
	// controller writes it in one patch with the attempt and the disruption.
	AnnotationDesiredConfig = Group + "/desiredConfig"
	// AnnotationAttempt is a number that each retry and each new target raises.
	AnnotationAttempt = Group + "/attempt"
	// AnnotationDisruption holds a [Disruption]. An admin sets it on a pool, and
	// the controller passes it on to the pool's Nodes.
	AnnotationDisruption = Group + "/disruption"
	// AnnotationUndo repeats the desired [Attempt] if an undo asks for it.
	AnnotationUndo = Group + "/undo"
	// AnnotationMarks lists the other annotations that the controller has set on the Node for the
	// length of a change, so that it removes those and nothing of an admin's.
	AnnotationMarks = Group + "/marks"

	// AnnotationCurrentConfig names the revision in force. The agent writes it.
	AnnotationCurrentConfig = Group + "/currentConfig"
	// AnnotationBootID is the boot in which the agent last reported. A Node
	// without it has no agent.
	AnnotationBootID = Group + "/bootID"
	// AnnotationFailedConfig is the [Attempt] that the agent refused or rolled back.
	AnnotationFailedConfig = Group + "/failedConfig"
	// AnnotationState holds a [State], for people. The agent writes it.
	AnnotationState = Group + "/state"
	// AnnotationReason holds a [Reason], and is absent when nothing is wrong.
	AnnotationReason = Group + "/reason"
	// AnnotationReservationExceeded is "memory" while the node uses more of that outside
	// its pods than kubelet reserves. The agent writes it.
	AnnotationReservationExceeded = Group + "/reservationExceeded"

	// AnnotationDesiredDrain holds the agent's [DrainRequest].
	AnnotationDesiredDrain = Group + "/desiredDrain"
	// AnnotationLastAppliedDrain repeats the [DrainRequest] once the controller
	// has carried it out.
	AnnotationLastAppliedDrain = Group + "/lastAppliedDrain"

	// AnnotationHold, set by an admin to any value, makes the agent only report.
	AnnotationHold = Group + "/hold"

	// AnnotationLogLevel holds a [LogLevelRequest]. An admin writes it, with the plugin.
	AnnotationLogLevel = Group + "/log-level"
	// AnnotationLogLevelStatus holds a [LogLevelStatus]. The agent writes it.
	AnnotationLogLevelStatus = Group + "/logLevelStatus"
)

// Annotations on a MachineConfigPool, besides [AnnotationDisruption].
const (
	// AnnotationSoak is the duration for which a canary must stay healthy.
	AnnotationSoak = Group + "/soak"
	// AnnotationMaxUnavailable takes the place of the pool's spec.maxUnavailable.
	AnnotationMaxUnavailable = Group + "/max-unavailable"
	// AnnotationNewNodes, set to "wait", gives each node that joins [TaintUnconfigured].
	AnnotationNewNodes = Group + "/new-nodes"
	// AnnotationCordon, set to "true", makes a drain cordon the node too.
	AnnotationCordon = Group + "/cordon"
	// AnnotationAfter lists, with commas between, the pools that must be updated before this one begins a change.
	AnnotationAfter = Group + "/after"
	// AnnotationWindow is a cron schedule, which may begin with CRON_TZ=. Each of its times opens
	// a window of AnnotationWindowDuration, and no node is started outside one.
	AnnotationWindow         = Group + "/window"
	AnnotationWindowDuration = Group + "/window-duration"
)

// Annotations on a KubeletConfig or LiveKubeletConfig.
const (
	// AnnotationPriority orders a pool's configs: the higher number wins.
	AnnotationPriority = Group + "/priority"
	// AnnotationAllowUnknownFields admits the fields of a newer kubelet.
	AnnotationAllowUnknownFields = Group + "/allow-unknown-fields"
	// AnnotationAcceptRisk lists, with commas between, the fields whose known risk the
	// config's author means.
	AnnotationAcceptRisk = Group + "/accept-risk"
	// AnnotationChangedBy names the user who last changed the object.
	AnnotationChangedBy = Group + "/changed-by"
)

// LabelPool names, on the ConfigMap of a revision or of an undo's pin, the pool that it is for.
const LabelPool = Group + "/pool"

// TaintDraining keeps new pods off a node from its drain until its change has
// been committed or rolled back. Its effect is NoSchedule.
const TaintDraining = Group + "/draining"

// TaintCordoned says that a Node's cordon is a drain's, and is to be lifted with it. It is a
// taint because a node can write its own annotations. Its effect is PreferNoSchedule.
const TaintCordoned = Group + "/cordoned"

// The startup taints keep pods off a joining node until it runs its pool's proved
// revision. The controller removes both, whoever has set them.
const (
	// TaintUnconfigured is the one that the webhook sets, with the effect NoSchedule.
	TaintUnconfigured = Group + "/unconfigured"
	// TaintAutoscalerStartup is for installers. The cluster autoscaler knows it by its prefix.
	TaintAutoscalerStartup = "startup-taint.cluster-autoscaler.kubernetes.io/kubelet-agent"
)

const (
	// ConditionKubeletStartBlocked is the Node condition that is True while
	// kubelet is down. Its reason is a [Code], and its message the diagnosis.
	ConditionKubeletStartBlocked = "KubeletStartBlocked"
	// ConditionKubeletAgentDegraded is kubelet-agent's condition on a pool whose status
	// belongs to the Machine Config Operator.
	ConditionKubeletAgentDegraded = "KubeletAgentDegraded"
)
