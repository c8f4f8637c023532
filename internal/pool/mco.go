package pool

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubelet-agent/kubelet-agent/api"
	"github.com/kubelet-agent/kubelet-agent/internal/kubeletconfig"
	"github.com/kubelet-agent/kubelet-agent/internal/resource"
)

// Operated reports whether the Machine Config Operator applies a config, and not kubelet-agent.
func (c Cluster) Operated(config resource.Config) bool {
	return c.BesideMCO && config.Kind == resource.KindKubeletConfig
}

// operated is what the Machine Config Operator makes of a pool's
// KubeletConfigs: the base that the live layers overlay. Standalone it is empty.
type operated struct {
	pool string
	// inForce holds the settings that reach the nodes, and own those of them
	// that come from a config which selects the pool itself.
	inForce, own kubeletconfig.Layer
	// warnings name the others, and whatever else the MCO ignores.
	warnings kubeletconfig.Problems
	// profile names the PerformanceProfile that tunes the pool, if one does,
	// and profileConfig the KubeletConfig that was generated from it.
	profile, profileConfig string
}

// file is one of those that the MCO writes for a KubeletConfig. It writes each
// whole, so the last config to write a file hides what the others put there.
type file int

const (
	configFile  file = iota // kubelet.conf, which every config writes
	sizingFile              // node-sizing-enabled.env
	loggingFile             // a drop-in of kubelet.service
)

func fileOf(s kubeletconfig.Setting) file {
	switch s.Path {
	case "logLevel":
		return loggingFile
	case "autoSizingReserved", "systemReserved.cpu", "systemReserved.memory", "systemReserved.ephemeral-storage":
		return sizingFile
	}
	return configFile
}

func newOperated(pool string, layers []Layer) operated {
	// The MCO knows no priority: within a pool it numbers configs as they arrive.
	layers = slices.SortedStableFunc(slices.Values(layers), func(a, b Layer) int {
		return cmp.Or(cmp.Compare(a.generation, b.generation), byAge(a.Config, b.Config))
	})
	o := operated{pool: pool}
	writer := map[file]Layer{}
	for _, l := range layers {
		writer[configFile] = l
		for _, s := range l.Config.Layer.Settings {
			writer[fileOf(s)] = l
		}
		isProfile := func(owner metav1.OwnerReference) bool { return owner.Kind == "PerformanceProfile" }
		if i := slices.IndexFunc(l.Config.OwnerReferences, isProfile); i >= 0 {
			o.profile, o.profileConfig = l.Config.OwnerReferences[i].Name, l.Config.Source()
		}
	}
	for _, l := range layers {
		o.add(l, writer)
	}
	o.warnOfLimits(layers)
	return o
}

// maxOperated is how many KubeletConfigs the MCO takes for one pool.
const maxOperated = 10

func (o *operated) warnOfLimits(layers []Layer) {
	own := 0
	for _, l := range layers {
		warn := func(path, message string) {
			o.warnings = append(o.warnings, kubeletconfig.Problem{
				Severity: kubeletconfig.Warning, Code: kubeletconfig.CodeUnsupportedByMCO,
				Source: l.Config.Source(), Path: path, Message: message,
				Hint: "use a LiveKubeletConfig, or put all the fields in one KubeletConfig",
			})
		}
		if l.Config.Priority != 0 {
			warn("metadata.annotations."+api.AnnotationPriority, "the Machine Config Operator ignores it, and lets the newest config win")
		}
		if l.From != o.pool {
			continue
		}
		if own++; own > maxOperated {
			warn(resource.SelectorPath, fmt.Sprintf("the Machine Config Operator takes only %d KubeletConfigs for pool %s", maxOperated, o.pool))
		}
	}
}

// add sorts a config's settings into those in force and those hidden. One that
// is repeated, or that an inheriting pool's config sets again, is neither: no author is surprised.
func (o *operated) add(l Layer, writer map[file]Layer) {
	hiddenBy := map[string][]kubeletconfig.Setting{}
	for _, s := range l.Config.Layer.Settings {
		last := writer[fileOf(s)]
		if last.Config == l.Config {
			o.inForce.Settings = append(o.inForce.Settings, s)
			if l.From == o.pool {
				o.own.Settings = append(o.own.Settings, s)
			}
			continue
		}
		again, setAgain := last.Config.Layer.Contests(s)
		if !setAgain || again.Value != s.Value && last.generation == l.generation {
			hiddenBy[last.Config.Source()] = append(hiddenBy[last.Config.Source()], s)
		}
	}
	for _, hider := range slices.Sorted(maps.Keys(hiddenBy)) {
		o.warnOfHidden(hiddenBy[hider], hider)
	}
}

// warnOfHidden tells both configs.
func (o *operated) warnOfHidden(settings []kubeletconfig.Setting, hider string) {
	const (
		why  = "because the Machine Config Operator does not merge KubeletConfigs"
		hint = "put all the fields in one, or use LiveKubeletConfigs, which merge"
	)
	paths := make([]string, len(settings))
	for i, s := range settings {
		paths[i] = s.Path
	}
	first, fields, rest := settings[0], strings.Join(paths, ", "), ""
	if len(paths) > 1 {
		rest = ", along with " + strings.Join(paths[1:], ", ")
	}
	o.warnings = append(o.warnings,
		first.Problem(kubeletconfig.Warning, kubeletconfig.CodeHiddenByMCO,
			fmt.Sprintf("in pool %s this is hidden by %s%s, %s", o.pool, hider, rest, why), hint),
		kubeletconfig.Problem{
			Severity: kubeletconfig.Warning, Code: kubeletconfig.CodeHiddenByMCO, Source: hider, Path: "spec", Hint: hint,
			Message: fmt.Sprintf("in pool %s this config hides %s of %s, %s", o.pool, fields, first.Source, why),
		})
}

// overlay returns the part of a layer that may overlay the operated configs, and
// notes what became of the rest. What a pool only inherits yields, so that one
// tuned pool does not bar a change for all other workers; what is aimed at the
// pool itself wins, or is refused.
func (r *Rendering) overlay(o operated, l Layer) kubeletconfig.Layer {
	inherited := l.From != r.Pool
	yield := func(s kubeletconfig.Setting, to string) {
		r.yielded = append(r.yielded, Override{Setting: s, Pool: r.Pool, By: to})
		r.Problems = append(r.Problems, s.Problem(kubeletconfig.Warning, kubeletconfig.CodeOverridden,
			fmt.Sprintf("pool %s only inherits this, so there it yields to %s", r.Pool, to), ""))
	}
	return l.Config.Layer.Without(func(s kubeletconfig.Setting) bool {
		rival, contested := o.own.Contests(s)
		switch tuned := o.profile != "" && s.Tuned(); {
		case tuned && inherited:
			yield(s, o.profileConfig)
		case tuned:
			r.Problems = append(r.Problems, s.Problem(kubeletconfig.Error, kubeletconfig.CodeOwnedByProfile,
				fmt.Sprintf("PerformanceProfile %s tunes the CPUs, memory, topology and reservations of pool %s", o.profile, r.Pool),
				"change the profile instead"))
		case contested && inherited:
			yield(s, rival.Source)
			r.Problems = append(r.Problems, rival.Problem(kubeletconfig.Warning, kubeletconfig.CodeOverridden,
				fmt.Sprintf("%s sets this too, but pool %s only inherits that, so this value is in force", s.Source, r.Pool), ""))
		default:
			return false
		}
		return true
	})
}

// shared warns both sides where a live field overlays one of the MCO's.
func (o operated) shared(live kubeletconfig.Merged) kubeletconfig.Problems {
	const hint = "set it in only one of them"
	var warnings kubeletconfig.Problems
	for _, field := range live.Fields {
		if field.Path == "autoSizingReserved" && field.Value == "false" {
			continue // this only cancels a weaker live layer, and never reaches a node
		}
		if under, contested := o.inForce.Contests(field.Setting); contested {
			warnings = append(warnings,
				field.Problem(kubeletconfig.Warning, kubeletconfig.CodeOverridden,
					fmt.Sprintf("%s sets this too; in pool %s this live value is in force", under.Source, o.pool), hint),
				under.Problem(kubeletconfig.Warning, kubeletconfig.CodeOverridden,
					fmt.Sprintf("%s sets this too; in pool %s its live value is in force, not this one", field.Source, o.pool), hint))
		}
	}
	return warnings
}
