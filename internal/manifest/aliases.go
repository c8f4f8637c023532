package manifest

import "github.com/kubelet-agent/kubelet-agent/internal/resource"

// The agent's apply command uses these types of package resource by these names.
type (
	// Config is [resource.Config].
	Config = resource.Config
	// Position is [resource.Position].
	Position = resource.Position
	// Finding is [resource.Finding].
	Finding = resource.Finding
	// Findings is [resource.Findings].
	Findings = resource.Findings
)

// Printable is [resource.Printable].
func Printable(s string) string { return resource.Printable(s) }
