// Package names holds the names of the product's objects in a cluster, on which
// deploy/ and the programs must agree. It imports nothing.
package names

const (
	// Agent names the DaemonSet, and the source of the agent's Events.
	Agent = "kubelet-agent"
	// Controller names the program, and its Deployment, service account and Lease.
	Controller = "kubelet-agent-controller"
	// ProbeNamespace holds the canaries' probe pods, and nothing else.
	ProbeNamespace = "kubelet-agent-probe"
	// Webhooks names both webhook configurations.
	Webhooks = "kubelet-agent"
	// WebhookService names the Service, and the Secret with its certificate.
	WebhookService = "kubelet-agent-webhook"
)
