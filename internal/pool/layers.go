package pool

import (
	"cmp"
	"slices"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/kubelet-agent/kubelet-agent/internal/mco"
	"github.com/kubelet-agent/kubelet-agent/internal/resource"
)

// Layer is a config's place in one pool.
type Layer struct {
	Config *resource.Config
	// From is the pool that the config selects: this one, or one that it inherits from.
	From string

	// generation counts the pools that From inherits from, so a pool comes
	// after its parents whatever they are called. The pool's own is the highest.
	generation int
}

// layers returns the configs that reach a pool, weakest first. One that reaches
// it in several ways counts once, at its strongest.
func (c Cluster) layers(name string) []Layer {
	lineage := c.lineage(name)
	var layers []Layer
	for i := range c.Configs {
		config := &c.Configs[i]
		selector := compile(config.Selector)
		for _, a := range lineage {
			if selector.Matches(labels.Set(a.Labels)) || c.lostItsSelector(config) {
				layers = append(layers, Layer{Config: config, From: a.Name, generation: a.generation})
				break
			}
		}
	}
	slices.SortStableFunc(layers, weakestFirst)
	return layers
}

// allLayers takes every config for one of that pool's own.
func (c Cluster) allLayers(name string) []Layer {
	layers := make([]Layer, len(c.Configs))
	for i := range c.Configs {
		layers[i] = Layer{Config: &c.Configs[i], From: name}
	}
	slices.SortStableFunc(layers, weakestFirst)
	return layers
}

// lostItsSelector reports whether an edit has left a config's selector
// unreadable. The config may have been in force on any pool, and a slip must not
// take its fields off the nodes, so it reaches, and thereby freezes, them all.
func (c Cluster) lostItsSelector(config *resource.Config) bool {
	return !c.Operated(*config) && config.Generation > 1 && config.SelectorBroken
}

type ancestor struct {
	*resource.Pool
	generation int
}

// lineage returns a pool and then those that it inherits from, nearest first.
func (c Cluster) lineage(name string) []ancestor {
	i := slices.IndexFunc(c.Pools, func(p resource.Pool) bool { return p.Name == name })
	if i < 0 {
		return nil
	}
	lineage := []ancestor{{&c.Pools[i], len(c.Pools)}}
	for _, parent := range c.parents(&c.Pools[i]) {
		lineage = append(lineage, ancestor{parent, len(c.parents(parent))})
	}
	slices.SortFunc(lineage, func(a, b ancestor) int {
		return cmp.Or(cmp.Compare(b.generation, a.generation), cmp.Compare(a.Name, b.Name))
	})
	return lineage
}

// parents returns the other pools whose role p selects. As in OpenShift, their
// own parents do not come with them.
func (c Cluster) parents(p *resource.Pool) []*resource.Pool {
	selector := compile(p.MachineConfigSelector)
	var parents []*resource.Pool
	for i := range c.Pools {
		if other := &c.Pools[i]; other.Name != p.Name && selector.Matches(labels.Set{mco.LabelRole: other.Name}) {
			parents = append(parents, other)
		}
	}
	return parents
}

func weakestFirst(a, b Layer) int { return cmp.Or(byRank(a, b), byAge(a.Config, b.Config)) }

// byRank compares what an author states on purpose: the pool and the priority.
func byRank(a, b Layer) int {
	return cmp.Or(cmp.Compare(a.generation, b.generation), cmp.Compare(a.Config.Priority, b.Config.Priority))
}

// byAge puts the older first. Configs from files are yet to be created, so they
// come last, and a stable sort keeps them in their order.
func byAge(a, b *resource.Config) int {
	switch {
	case a.CreationTimestamp.IsZero() && b.CreationTimestamp.IsZero():
		return 0
	case a.CreationTimestamp.IsZero():
		return 1
	case b.CreationTimestamp.IsZero():
		return -1
	}
	return cmp.Or(a.CreationTimestamp.Compare(b.CreationTimestamp.Time), cmp.Compare(a.Name, b.Name), cmp.Compare(a.Kind, b.Kind))
}
