package audit

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubelet-agent/kubelet-agent/api"
	"github.com/kubelet-agent/kubelet-agent/internal/kubeletconfig"
	"github.com/kubelet-agent/kubelet-agent/internal/pool"
	"github.com/kubelet-agent/kubelet-agent/internal/resource"
)

// draft is one pool's correcting config, as its values are gathered. The controller's own
// parser and merge judge each step, so nothing here repeats their rules.
type draft struct {
	// cluster is as it is before the config is applied, and before has its pools' renderings.
	cluster pool.Cluster
	before  map[string]pool.Rendering

	pool, name string
	selector   map[string]string
	priority   int
	values     kubeletconfig.Running
}

// newDraft starts from the values of an earlier fix, which applying this one would otherwise take back.
func newDraft(c pool.Cluster, name string) (*draft, error) {
	d := &draft{cluster: c, before: renderAll(c), pool: name, name: "audit-" + name, values: kubeletconfig.Running{}}
	present := d.before[name]
	if present.Err() != nil {
		return nil, errors.New("an invalid config has frozen the pool; see kubectl kubelet status")
	}
	var err error
	if d.selector, err = c.LabelsOfOnly(name); err != nil {
		return nil, err
	}
	for _, l := range present.Layers {
		if l.From == name && l.Config.Source() != d.source() {
			d.priority = max(d.priority, min(l.Config.Priority, math.MaxInt32-1)+1)
		}
	}
	for _, f := range present.Merged.Fields {
		if f.Source == d.source() && !kubeletconfig.IsSecret(f.Path) {
			d.values[f.Path] = f.Value
		}
	}
	if !slices.ContainsFunc(c.Configs, d.replaces) {
		return d, nil
	}
	after, err := d.try(d.values)
	if err != nil || !maps.EqualFunc(d.before, after, func(a, b pool.Rendering) bool { return a.Name == b.Name }) {
		return nil, fmt.Errorf("%s has been edited, and to replace it would undo that; give it another name", d.source())
	}
	return d, nil
}

func renderAll(c pool.Cluster) map[string]pool.Rendering {
	renderings := make(map[string]pool.Rendering, len(c.Pools))
	for _, p := range c.Pools {
		renderings[p.Name] = c.Render(p.Name)
	}
	return renderings
}

func (d *draft) source() string { return resource.KindLiveKubeletConfig + "/" + d.name }

func (d *draft) replaces(c resource.Config) bool { return c.Source() == d.source() }

// object is a LiveKubeletConfig, the one kind that needs no reboot in any cluster.
func (d *draft) object(values kubeletconfig.Running) *api.LiveKubeletConfig {
	return &api.LiveKubeletConfig{
		TypeMeta:   metav1.TypeMeta{APIVersion: api.Group + "/v1", Kind: resource.KindLiveKubeletConfig},
		ObjectMeta: metav1.ObjectMeta{Name: d.name, Annotations: map[string]string{api.AnnotationPriority: strconv.Itoa(d.priority)}},
		Spec:       api.ConfigSpec{MachineConfigPoolSelector: &metav1.LabelSelector{MatchLabels: d.selector}, KubeletConfig: values.Nested()},
	}
}

// applied returns the cluster with the config in it, and the config's own problems.
func (d *draft) applied(values kubeletconfig.Running) (pool.Cluster, kubeletconfig.Problems) {
	data, _ := json.Marshal(d.object(values)) // the values have been decoded, and no JSON would be a problem
	config, after := resource.ParseConfig(data, resource.Options{OpenShift: d.cluster.BesideMCO}), d.cluster
	after.Configs = slices.DeleteFunc(slices.Clone(after.Configs), d.replaces)
	if len(values) == 0 {
		return after, nil
	}
	after.Configs = append(after.Configs, config)
	return after, config.Problems
}

// try returns every pool's rendering with these values, or what the product has against them.
func (d *draft) try(values kubeletconfig.Running) (map[string]pool.Rendering, error) {
	cluster, problems := d.applied(values)
	after := renderAll(cluster)
	for _, name := range slices.Sorted(maps.Keys(after)) {
		for _, p := range after[name].Problems {
			stops := p.Severity == kubeletconfig.Error || p.Code == kubeletconfig.CodeRiskNotAccepted || p.Code == kubeletconfig.CodeAmbiguousOrder
			if stops && !slices.Contains(d.before[name].Problems, p) {
				problems = append(problems, p)
			}
		}
	}
	if len(problems) > 0 {
		return nil, fmt.Errorf("validate would object: %s", problems[0].Message)
	}
	return after, nil
}

// reach returns the pools, sorted, in which one more value would be in force: the draft's
// own, and those that inherit it.
func (d *draft) reach(field string, v kubeletconfig.Value) (pools []string, err error) {
	values := maps.Clone(d.values)
	values[field] = v
	after, err := d.try(values)
	if err != nil {
		return nil, err
	}
	for _, name := range slices.Sorted(maps.Keys(after)) {
		if settingOf(after[name], field).Source == d.source() {
			pools = append(pools, name)
		}
	}
	if !slices.Contains(pools, d.pool) {
		return nil, errors.New("the value would not be in force in the pool")
	}
	return pools, nil
}

// settingOf returns what a pool's configs set a field to, or the zero setting.
func settingOf(r pool.Rendering, field string) kubeletconfig.Setting {
	for _, f := range r.Merged.Fields {
		if f.Path == field || f.Path == "logLevel" && field == kubeletconfig.VerbosityPath {
			return f.Setting
		}
	}
	return kubeletconfig.Setting{}
}
