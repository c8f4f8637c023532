package plugin

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/kubelet-agent/kubelet-agent/api"
	"github.com/kubelet-agent/kubelet-agent/internal/kubeletconfig"
	"github.com/kubelet-agent/kubelet-agent/internal/pool"
	"github.com/kubelet-agent/kubelet-agent/internal/pool/plan"
	"github.com/kubelet-agent/kubelet-agent/internal/resource"
)

// preview is what applying some files would do.
type preview struct {
	Pools []poolChange `json:"pools"`
	// Operator has the KubeletConfigs that the Machine Config Operator would apply.
	Operator []operatorChange `json:"operator,omitempty"`
	Notes    []string         `json:"notes,omitempty"`
}

func (v preview) empty() bool { return len(v.Pools)+len(v.Operator)+len(v.Notes) == 0 }

type poolChange struct {
	Name     string   `json:"name"`
	Revision string   `json:"revision"`
	Groups   []group  `json:"groups"`
	Notes    []string `json:"notes,omitempty"`
}

// group is the nodes of a pool that would go through the same change.
type group struct {
	Nodes      []string      `json:"nodes"`
	Changes    []fieldChange `json:"changes"`
	Disruption disruption    `json:"disruption"`
	// Because names what calls for a drain.
	Because []string `json:"because,omitempty"`
}

type fieldChange struct {
	kubeletconfig.Change
	Source string `json:"source,omitempty"`
	fieldFacts
}

// sameChanges compares two groups of one pool, in which the rest follows from the change.
func sameChanges(a, b []fieldChange) bool {
	return slices.EqualFunc(a, b, func(a, b fieldChange) bool { return a.Change == b.Change })
}

type operatorChange struct {
	Config  string        `json:"config"`
	Pools   []string      `json:"pools"`
	Changes []fieldChange `json:"changes"`
}

type disruption string

const (
	disruptionNone     disruption = "none"
	disruptionRestart  disruption = "restart"
	disruptionMayDrain disruption = "mayDrain"
	disruptionDrain    disruption = "drain"
)

// computed is the source of a reservation that each node works out.
const computed = "computed by autoSizingReserved"

// verbosity is the field of kubelet's that a spec's logLevel becomes.
const verbosity = "logging.verbosity"

const readinessNote = "before Kubernetes 1.35, a restart of kubelet makes pods with readiness probes unready for a moment"

type revisionReader func(name string) (api.Revision, error)

func (p proposal) preview(nodes []node, read revisionReader) (v preview, err error) {
	before, after := pool.NewMembership(p.before.Pools, p.before.BesideMCO), pool.NewMembership(p.after.Pools, p.after.BesideMCO)
	staying, joining := map[string][]node{}, map[string][]node{}
	for _, n := range nodes {
		from, to := before.Of(n.labels), after.Of(n.labels)
		switch same := slices.Equal(from, to); {
		case len(to) == 1 && same:
			staying[to[0]] = append(staying[to[0]], n)
		case len(to) == 1:
			joining[to[0]] = append(joining[to[0]], n)
		case !same:
			v.Notes = append(v.Notes, fmt.Sprintf("%s; it would be left as it is", withoutPool(n.name, "would be", to)))
		}
	}
	for _, each := range slices.SortedFunc(slices.Values(p.after.Pools), func(a, b resource.Pool) int { return strings.Compare(a.Name, b.Name) }) {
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
		change, err := changePool(each, next, affected, read)
		if err != nil {
			return v, err
		}
		v.Pools = append(v.Pools, change)
	}
	v.Pools = orEmpty(v.Pools)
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

func changePool(p resource.Pool, next pool.Rendering, nodes []node, read revisionReader) (poolChange, error) {
	type kind struct {
		revision string
		size     kubeletconfig.Size
	}
	change := poolChange{Name: p.Name, Revision: next.Name, Groups: []group{}, Notes: obstacles(p, nodes)}
	groupOf := map[kind]int{}
	for _, n := range nodes {
		i, known := groupOf[kind{n.Current, n.size}]
		if !known {
			current, err := read(n.Current)
			if err != nil {
				return change, fmt.Errorf("node %s: %w", n.name, err)
			}
			g, err := newGroup(p, current, next, n.size)
			if err != nil {
				return change, fmt.Errorf("node %s: %w", n.name, err)
			}
			if i = slices.IndexFunc(change.Groups, func(other group) bool { return sameChanges(other.Changes, g.Changes) }); i < 0 {
				i, change.Groups = len(change.Groups), append(change.Groups, g)
			}
			groupOf[kind{n.Current, n.size}] = i
		}
		change.Groups[i].Nodes = append(change.Groups[i].Nodes, n.name)
	}
	if slices.ContainsFunc(change.Groups, func(g group) bool { return g.Disruption != disruptionNone }) {
		change.Notes = append(change.Notes, readinessNote)
	}
	return change, nil
}

func newGroup(p resource.Pool, current api.Revision, next pool.Rendering, size kubeletconfig.Size) (group, error) {
	changes, err := kubeletconfig.DiffRevisions(current, next.Revision, size)
	g := group{Changes: withSources(changes, next.Merged)}
	factsOf := factsIn(next)
	for i := range g.Changes {
		g.Changes[i].fieldFacts = factsOf(g.Changes[i].Path)
	}
	switch impact := kubeletconfig.ImpactOf(changes); {
	case len(changes) == 0:
		g.Disruption = disruptionNone
	case len(impact.Drain) > 0:
		g.Disruption, g.Because = disruptionDrain, impact.Drain
	case plan.ReadSettings(p.Annotations, nil).Disruption == api.DisruptionDrain:
		g.Disruption, g.Because = disruptionDrain, []string{api.AnnotationDisruption}
	case len(impact.MayDrain) > 0:
		g.Disruption, g.Because = disruptionMayDrain, impact.MayDrain
	default:
		g.Disruption = disruptionRestart
	}
	return g, err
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
		sources[verbosity] = source
	}
	sourced := make([]fieldChange, len(changes))
	for i, change := range changes {
		sourced[i].Change = change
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
	stuck := map[string][]string{}
	for _, n := range nodes {
		if n.Held {
			stuck["held"] = append(stuck["held"], n.name)
		} else if !n.HasAgent() {
			stuck["without an agent"] = append(stuck["without an agent"], n.name)
		}
	}
	for _, why := range slices.Sorted(maps.Keys(stuck)) {
		notes = append(notes, fmt.Sprintf("%s, and so unchanged for now: %s", why, some(stuck[why])))
	}
	return notes
}

// operatorChanges compares each KubeletConfig of the files with its present self.
func (p proposal) operatorChanges() (changes []operatorChange, err error) {
	present := map[string]kubeletconfig.Layer{}
	for _, config := range p.before.Configs {
		present[config.Source()] = config.Layer
	}
	for _, config := range p.files {
		source := config.Source()
		pools := slices.Compact(slices.Sorted(slices.Values(slices.Concat(p.was[source].Pools, p.will[source].Pools))))
		if !p.after.Operated(config) || len(pools) == 0 {
			continue
		}
		next := kubeletconfig.Merge(config.Layer)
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
