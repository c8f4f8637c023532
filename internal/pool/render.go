package pool

import (
	"errors"
	"fmt"
	"strings"

	"github.com/kubelet-agent/kubelet-agent/api"
	"github.com/kubelet-agent/kubelet-agent/internal/kubeletconfig"
)

// Rendering is what a pool's configs come to.
type Rendering struct {
	Pool string
	// Name and Content are those of the revision's ConfigMap. Both are empty,
	// as is Revision, if there is an error: the pool is frozen.
	Name, Content string
	Revision      api.Revision
	// Layers are the configs that kubelet-agent applies, weakest first.
	Layers []Layer
	// Merged tells which config decides each field, and what that overrode.
	Merged kubeletconfig.Merged
	// Operated is what the Machine Config Operator has in force underneath.
	Operated kubeletconfig.Layer
	// Risks are those of Merged that can come true in this cluster, accepted or not.
	Risks []kubeletconfig.Risk
	// Problems are those that arise between configs. Each config holds its own.
	Problems kubeletconfig.Problems

	// operated are the configs that the Machine Config Operator applies.
	operated []Layer
	// yielded are the live fields that gave way to one of those.
	yielded []Override
	err     error
}

// Err says why the pool is frozen, naming the configs at fault, or is nil.
func (r Rendering) Err() error { return r.err }

// Render returns a pool's revision. A pool that no config reaches has the empty one.
func (c Cluster) Render(pool string) Rendering { return c.render(pool, c.layers(pool)) }

// RenderTogether renders all the configs as the layers of one pool with that
// name, whatever they select.
func (c Cluster) RenderTogether(pool string) Rendering { return c.render(pool, c.allLayers(pool)) }

func (c Cluster) render(pool string, layers []Layer) Rendering {
	r := Rendering{Pool: pool}
	for _, l := range layers {
		if c.Operated(*l.Config) {
			r.operated = append(r.operated, l)
		} else {
			r.Layers = append(r.Layers, l)
		}
	}
	base := newOperated(pool, r.operated)
	r.Operated = base.inForce
	stack := make([]kubeletconfig.Layer, len(r.Layers))
	for i, l := range r.Layers {
		stack[i] = r.overlay(base, l)
	}
	r.Merged = kubeletconfig.Merge(stack...)
	r.Risks = r.Merged.Risks(kubeletconfig.Options{BesideMCO: c.BesideMCO})
	r.Problems = append(r.Problems, r.Merged.CheckOver(base.inForce)...)
	r.Problems = append(r.Problems, r.ties()...)
	r.Problems = append(r.Problems, r.riskWarnings(c.BesideMCO)...)
	r.Problems = append(r.Problems, base.shared(r.Merged)...)
	r.Problems = append(r.Problems, base.warnings...)

	if r.err = r.faults(); r.err == nil {
		r.Revision = r.Merged.Revision()
		r.Name, r.Content, r.err = r.Revision.Encode(pool)
	}
	return r
}

// faults joins the errors of the layers, and those between them, in one line.
func (r Rendering) faults() error {
	var faults []string
	for _, l := range r.Layers {
		if err := l.Config.Problems.Err(); err != nil {
			faults = append(faults, fmt.Sprintf("%s: %v", l.Config.Source(), err))
		}
	}
	for _, p := range r.Problems.Errors() {
		faults = append(faults, fmt.Sprintf("%s: %v", p.Source, p))
	}
	if faults == nil {
		return nil
	}
	return errors.New(strings.Join(faults, ". "))
}

// ties warns where nothing but age or file order decides between two values,
// because a cluster rebuilt from the same files may decide otherwise.
func (r Rendering) ties() kubeletconfig.Problems {
	layerOf := make(map[string]Layer, len(r.Layers))
	for _, l := range r.Layers {
		layerOf[l.Config.Source()] = l
	}
	const hint = "set the annotation " + api.AnnotationPriority + " on the one that should win"
	var warnings kubeletconfig.Problems
	for _, field := range r.Merged.Fields {
		winner, told := layerOf[field.Source], false
		for _, lost := range field.Overrode {
			loser := layerOf[lost.Source]
			if lost.Value == field.Value || lost.Source == field.Source || byRank(winner, loser) != 0 {
				continue
			}
			why := whyLater(winner, loser)
			if !told {
				told = true
				warnings = append(warnings, field.Problem(kubeletconfig.Warning, kubeletconfig.CodeAmbiguousOrder,
					fmt.Sprintf("%s overrides %s of %s only because this config %s", field.Value, lost.Value, lost.Source, why), hint))
			}
			warnings = append(warnings, lost.Problem(kubeletconfig.Warning, kubeletconfig.CodeAmbiguousOrder,
				fmt.Sprintf("%s is overridden by %s of %s only because that config %s", lost.Value, field.Value, field.Source, why), hint))
		}
	}
	return warnings
}

func whyLater(winner, loser Layer) string {
	switch w, l := winner.Config.CreationTimestamp, loser.Config.CreationTimestamp; {
	case l.IsZero():
		return "comes later in the order of the files"
	case w.Equal(&l):
		return "is of the same age and sorts later by name"
	default:
		return "is newer"
	}
}
