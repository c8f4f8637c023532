package plugin

import (
	"slices"

	"github.com/kubelet-agent/kubelet-agent/internal/manifest"
	"github.com/kubelet-agent/kubelet-agent/internal/pool"
	"github.com/kubelet-agent/kubelet-agent/internal/resource"
)

// proposal is a cluster before and after some files are applied.
type proposal struct {
	before, after pool.Cluster
	// was and will hold the verdicts before and after, by source.
	was, will map[string]pool.Verdict
	files     []resource.Config
}

func propose(before pool.Cluster, set manifest.Set) proposal {
	after := pool.Cluster{
		Pools: applied(before.Pools, set.Pools, applyPool), Configs: applied(before.Configs, set.Configs, applyConfig),
		BesideMCO: before.BesideMCO,
	}
	return proposal{before: before, after: after, was: verdicts(before), will: verdicts(after), files: set.Configs}
}

func verdicts(c pool.Cluster) map[string]pool.Verdict {
	bySource := make(map[string]pool.Verdict, len(c.Configs))
	for i, verdict := range c.Review() {
		bySource[c.Configs[i].Source()] = verdict
	}
	return bySource
}

// findings are the problems between configs that the files have, or cause in others.
func (p proposal) findings() resource.Findings {
	var findings resource.Findings
	for _, config := range p.after.Configs {
		verdict, inFiles := p.will[config.Source()], config.Position.File != ""
		for _, problem := range verdict.Problems {
			if inFiles || !slices.Contains(p.was[config.Source()].Problems, problem) {
				findings = append(findings, config.Locate(problem))
			}
		}
		if inFiles && verdict.Pools == nil && config.Selector != nil {
			findings = append(findings, unselected(config, verdict.Unselected))
		}
	}
	return findings
}

func (p proposal) reaches(pool string) bool {
	return slices.ContainsFunc(p.files, func(c resource.Config) bool { return slices.Contains(p.will[c.Source()].Pools, pool) })
}
