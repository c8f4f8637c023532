package api

// Check names one of the things that a canary must still do with a revision.
type Check string

// The checks.
const (
	// CheckNewPod passes when a probe pod starts on the node, with a pod network, and can fork.
	CheckNewPod Check = "new pod"
	// CheckLogs passes when the probe's log can be read through the API server.
	CheckLogs Check = "logs"
	// CheckHeartbeat passes when the Node stays Ready through two renewals of its Lease.
	CheckHeartbeat Check = "heartbeat"
	// CheckPods passes when each pod that was Ready on the node, and is still meant to run there, is Ready.
	CheckPods Check = "pods"
)
