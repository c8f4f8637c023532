package plugin

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/kubelet-agent/kubelet-agent/api"
	"github.com/kubelet-agent/kubelet-agent/internal/kubeletconfig"
	"github.com/kubelet-agent/kubelet-agent/internal/pool"
	"github.com/kubelet-agent/kubelet-agent/internal/resource"
)

// preview is what a proposal would do.
type preview struct {
	Pools []poolChange `json:"pools"`
	// Operator has the KubeletConfigs that the Machine Config Operator would apply.
	Operator []operatorChange `json:"operator,omitempty"`
	// Deleted names the configs that would go.
	Deleted []string `json:"deleted,omitempty"`
	Notes   []string `json:"notes,omitempty"`
}

func (v preview) empty() bool { return len(v.Pools)+len(v.Operator)+len(v.Deleted)+len(v.Notes) == 0 }

type poolChange struct {
	Name     string   `json:"name"`
	Revision string   `json:"revision"`
	Groups   []group  `json:"groups"`
	Notes    []string `json:"notes,omitempty"`
}

type fieldChange struct {
	kubeletconfig.Change
	Source string `json:"source,omitempty"`
	fieldFacts
}

type operatorChange struct {
	Config  string        `json:"config"`
	Pools   []string      `json:"pools"`
	Changes []fieldChange `json:"changes"`
}

// computed is the source of a reservation that each node works out.
const computed = "computed by autoSizingReserved"

// refused reports whether a node has said that it would refuse its revision.
func (v preview) refused() bool { return slices.ContainsFunc(v.Pools, poolChange.refused) }

func (c poolChange) refused() bool {
	return slices.ContainsFunc(c.Groups, func(g group) bool { return g.Disruption == disruptionRefuse })
}

func (p proposal) preview(nodes []node, from planSources) (v preview, err error) {
	var assignments []assignment
	before, after := pool.NewMembership(p.before.Pools, p.before.BesideMCO), pool.NewMembership(p.after.Pools, p.after.BesideMCO)
	staying, joining := map[string][]node{}, map[string][]node{}
	for _, n := range nodes {
		to := after.Of(n.labels)
		switch same := slices.Equal(before.Of(n.labels), to); {
		case len(to) == 1 && same:
			staying[to[0]] = append(staying[to[0]], n)
		case len(to) == 1:
			joining[to[0]] = append(joining[to[0]], n)
		case !same:
			v.Notes = append(v.Notes, fmt.Sprintf("%s; it would be left as it is", withoutPool(n.name, "would be", to)))
		}
	}
	for _, each := range sortedByName(p.after.Pools) {
		old, next := p.before.Render(each.Name), p.after.Render(each.Name)
		if next.Err() != nil {
			if p.reaches(each.Name) || len(joining[each.Name]) > 0 {
				return v, fmt.Errorf("pool %s would be frozen at its last good revision: %w", each.Name, next.Err())
			}
			continue
		}
		affected := joining[each.Name]
		if old.Name != next.Name {
			affected = slices.Concat(staying[each.Name], affected)
		} else if len(affected) == 0 {
			continue
		}
		assignments = append(assignments, assignment{each, next, affected})
	}
	if v.Pools, err = changePools(assignments, from); err != nil {
		return v, err
	}
	for _, config := range p.deleted {
		v.Deleted = append(v.Deleted, config.Source())
	}
	v.Operator, err = p.operatorChanges()
	return v, err
}

// withoutPool describes a node that no pool has, or that several contest.
func withoutPool(node, is string, pools []string) string {
	if len(pools) == 0 {
		return fmt.Sprintf("node %s %s in no pool", node, is)
	}
	return fmt.Sprintf("node %s %s in the custom pools %s, and so a member of none", node, is, strings.Join(pools, " and "))
}

func withSources(changes []kubeletconfig.Change, merged kubeletconfig.Merged) []fieldChange {
	sources := map[string]string{}
	if merged.Revision().AutoSizingReserved {
		sources["systemReserved.cpu"], sources["systemReserved.memory"] = computed, computed
	}
	for _, field := range merged.Fields {
		sources[field.Path] = field.Source
	}
	if source, set := sources["logLevel"]; set {
		sources[kubeletconfig.VerbosityPath] = source
	}
	sourced := make([]fieldChange, len(changes))
	for i, change := range changes {
		sourced[i].Change = change.Redacted()
		if change.New != "" {
			sourced[i].Source = sources[change.Path]
		}
	}
	return sourced
}

// obstacles says what would keep the change from the nodes.
func obstacles(p resource.Pool, nodes []node) (notes []string) {
	if len(nodes) == 0 {
		notes = append(notes, "the pool has no nodes")
	}
	if p.Paused {
		notes = append(notes, "the pool is paused, so nothing happens until spec.paused is cleared")
	}
	notes = append(notes, scheduleNotes(p)...)
	stuck := map[string][]string{}
	for _, n := range nodes {
		var why string
		switch {
		case n.Held:
			why = "held"
		case !n.HasAgent():
			why = "without an agent"
		case n.Reason.Code == api.CodeObserveOnly:
			why = "with --observe-only"
		default:
			continue
		}
		stuck[why] = append(stuck[why], n.name)
	}
	for _, why := range slices.Sorted(maps.Keys(stuck)) {
		notes = append(notes, fmt.Sprintf("%s, and so unchanged for now: %s", why, some(stuck[why])))
	}
	return notes
}

// operatorChanges compares each KubeletConfig that is applied or deleted with its present self.
func (p proposal) operatorChanges() (changes []operatorChange, err error) {
	present := map[string]kubeletconfig.Layer{}
	for _, config := range p.before.Configs {
		present[config.Source()] = config.Layer
	}
	for i, config := range slices.Concat(p.files, p.deleted) {
		source := config.Source()
		pools := slices.Compact(slices.Sorted(slices.Values(slices.Concat(p.was[source].Pools, p.will[source].Pools))))
		if !p.after.Operated(config) || len(pools) == 0 {
			continue
		}
		next := kubeletconfig.Merge()
		if i < len(p.files) {
			next = kubeletconfig.Merge(config.Layer)
		}
		fields, err := kubeletconfig.DiffRevisions(kubeletconfig.Merge(present[source]).Revision(), next.Revision(), kubeletconfig.Size{})
		if err != nil {
			return nil, fmt.Errorf("%s: %w", source, err)
		}
		if len(fields) > 0 || !slices.Equal(p.was[source].Pools, p.will[source].Pools) {
			changes = append(changes, operatorChange{Config: source, Pools: pools, Changes: withSources(fields, next)})
		}
	}
	return changes, nil
}
