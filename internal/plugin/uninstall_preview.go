package plugin

import (
	"context"

	"github.com/kubelet-agent/kubelet-agent/internal/fleet"
	"github.com/kubelet-agent/kubelet-agent/internal/pool"
)

// uninstallPreview is what uninstall would do.
type uninstallPreview struct {
	preview
	// Agents counts the nodes from which the agent would be removed.
	Agents int `json:"agents"`
}

func (c *clients) previewUninstall(ctx context.Context, asker fleet.Client) (uninstallPreview, error) {
	present, err := c.present(ctx)
	if err != nil {
		return uninstallPreview{}, err
	}
	nodes, err := c.nodes(ctx)
	if err != nil {
		return uninstallPreview{}, err
	}
	return previewUninstall(present, nodes, c.planSources(ctx, asker))
}

// previewUninstall gives every node that has a revision the empty one.
func previewUninstall(present pool.Cluster, nodes []node, from planSources) (v uninstallPreview, err error) {
	membership, members := pool.NewMembership(present.Pools, present.BesideMCO), map[string][]node{}
	for _, n := range nodes {
		if n.HasAgent() {
			v.Agents++
		}
		switch pools := membership.Of(n.labels); {
		case !n.hasRevision():
		case len(pools) == 1:
			members[pools[0]] = append(members[pools[0]], n)
		default:
			v.Notes = append(v.Notes, withoutPool(n.name, "is", pools)+"; only --force would take its revision away")
		}
	}
	var assignments []assignment
	present.Configs = nil
	for _, p := range sortedByName(present.Pools) {
		if len(members[p.Name]) > 0 {
			assignments = append(assignments, assignment{p, present.Render(p.Name), members[p.Name]})
		}
	}
	v.Pools, err = changePools(assignments, from)
	return v, err
}

func (v uninstallPreview) print(p printer) {
	if v.empty() {
		p.linef(plain, "No node has a revision, so no kubelet would restart.")
	} else {
		v.preview.print(p)
		p.blank()
	}
	p.linef(plain, "The agent would be removed from %s. This was a dry run, and nothing has changed.", count(v.Agents, "node"))
}
