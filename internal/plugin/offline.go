package plugin

import (
	"github.com/kubelet-agent/kubelet-agent/internal/kubeletconfig"
	"github.com/kubelet-agent/kubelet-agent/internal/manifest"
	"github.com/kubelet-agent/kubelet-agent/internal/pool"
	"github.com/kubelet-agent/kubelet-agent/internal/resource"
)

const (
	// maxWarnings bounds one config's warnings, of which each pool can add its own.
	maxWarnings = 100
	// maxPoolsListed bounds the pools whose labels a warning about a selector lists.
	maxPoolsListed = 10
)

// configReview is what the offline commands need of a [pool.Verdict]. A verdict lists
// every pool and every override, so verdicts take memory for pools times configs.
type configReview struct {
	// pools counts the pools that the config reaches, and lastPool names one of them.
	pools    int
	lastPool string
	problems kubeletconfig.Problems
	// unselected says why the config reaches no pool.
	unselected string

	seen map[kubeletconfig.Problem]bool
}

// reviewOffline reviews the configs with only one pool's rendering in memory at a
// time. It returns a review for each config's source.
func reviewOffline(files pool.Cluster) map[string]*configReview {
	reviews := make(map[string]*configReview, len(files.Configs))
	for _, config := range files.Configs {
		reviews[config.Source()] = &configReview{seen: map[kubeletconfig.Problem]bool{}}
	}
	for _, name := range namesOf(files.Pools) {
		rendering := files.Render(name)
		for _, p := range rendering.Problems {
			if r := reviews[p.Source]; r != nil {
				r.add(p)
			}
		}
		if files.BesideMCO { // the layers leave out the configs that the operator applies
			rendering = pool.Cluster{Pools: files.Pools, Configs: files.Configs}.Render(name)
		}
		for _, layer := range rendering.Layers {
			r := reviews[layer.Config.Source()]
			r.pools, r.lastPool = r.pools+1, name
		}
	}
	for _, config := range files.Configs {
		r := reviews[config.Source()]
		if r.pools == 0 {
			r.unselected = whyUnselected(config, files.Pools)
		}
		if r.pools == 0 || files.Operated(config) { // it is in no merge, but must keep kubelet's rules
			for _, p := range kubeletconfig.Merge(config.Layer).Check() {
				r.add(p)
			}
		}
	}
	return reviews
}

// add keeps a problem once, however many pools have it.
func (r *configReview) add(p kubeletconfig.Problem) {
	if !r.seen[p] && p.Severity == kubeletconfig.Warning && len(r.problems) >= maxWarnings {
		p = kubeletconfig.Problem{
			Severity: kubeletconfig.Warning, Code: kubeletconfig.CodeProblemsOmitted, Source: p.Source, Message: "more warnings are not shown",
		}
	}
	if !r.seen[p] {
		r.seen[p] = true
		r.problems = append(r.problems, p)
	}
}

func whyUnselected(config resource.Config, pools []resource.Pool) string {
	listed := pools[:min(len(pools), maxPoolsListed)]
	config.Layer = kubeletconfig.Layer{} // only its selector matters here
	why := pool.Cluster{Pools: listed, Configs: []resource.Config{config}}.Review()[0].Unselected
	if more := len(pools) - len(listed); more > 0 {
		why += "; and " + count(more, "more pool")
	}
	return why
}

// offline is the cluster that the files describe. The built-in pools are in it unless they say otherwise.
func offline(set manifest.Set, openShift bool) pool.Cluster {
	return pool.Cluster{Pools: applied(pool.Builtin(), set.Pools, applyPool), Configs: set.Configs, BesideMCO: openShift}
}

func unselected(config resource.Config, why string) resource.Finding {
	return config.Locate(kubeletconfig.Problem{
		Severity: kubeletconfig.Warning, Code: kubeletconfig.CodeNoPoolSelected,
		Source: config.Source(), Path: resource.SelectorPath, Message: why,
	})
}
