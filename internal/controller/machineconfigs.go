package controller

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubelet-agent/kubelet-agent/api"
	"github.com/kubelet-agent/kubelet-agent/internal/controller/catalog"
	"github.com/kubelet-agent/kubelet-agent/internal/kubeletconfig"
	"github.com/kubelet-agent/kubelet-agent/internal/mco"
	"github.com/kubelet-agent/kubelet-agent/internal/pool"
)

// machineConfigNames names the MachineConfigs of the KubeletConfigs that select
// a pool itself, by their source. The numbers follow the order of the layers,
// so the highest is the strongest.
func machineConfigNames(r pool.Rendering) map[string]string {
	names := map[string]string{}
	for _, l := range r.Layers {
		if l.From == r.Pool && l.Config.Kind == catalog.KubeletConfig.Kind {
			name := "99-" + r.Pool + "-generated-kubelet"
			if len(names) > 0 {
				name = fmt.Sprintf("%s-%d", name, len(names))
			}
			names[l.Config.Source()] = name
		}
	}
	return names
}

// showMachineConfigs keeps one MachineConfig for each KubeletConfig and pool
// that it selects. Those of a frozen pool stay as they are, like its nodes.
func (c configs) showMachineConfigs(ctx context.Context, snapshot *catalog.Snapshot) error {
	wanted, frozen, err := wantedMachineConfigs(snapshot)
	if err != nil {
		return err
	}
	existing, err := catalog.List(ctx, c.cache, catalog.MachineConfig)
	if err != nil {
		return err
	}
	var errs []error
	note := func(doing string, o client.Object, err error) {
		if err = ignoreStale(err); err != nil {
			errs = append(errs, fmt.Errorf("%s MachineConfig %s: %w", doing, o.GetName(), err))
		}
	}
	for i := range existing {
		have := &existing[i]
		if want := wanted[have.GetName()]; want != nil {
			delete(wanted, have.GetName())
			if updated := withView(have, want); !equality.Semantic.DeepEqual(updated, have) {
				note("updating", have, c.client.Update(ctx, updated))
			}
		} else if name, managed := have.GetLabels()[api.LabelPool]; managed && !frozen.Has(name) {
			note("deleting", have, c.client.Delete(ctx, have.DeepCopy()))
		}
	}
	for _, want := range wanted {
		note("creating", want, c.client.Create(ctx, want))
	}
	return errors.Join(errs...)
}

func wantedMachineConfigs(snapshot *catalog.Snapshot) (wanted map[string]*unstructured.Unstructured, frozen sets.Set[string], err error) {
	uids := make(map[string]types.UID, len(snapshot.Configs))
	for i, config := range snapshot.Configs {
		uids[config.Source()] = snapshot.ConfigObjects[i].GetUID()
	}
	wanted, frozen = map[string]*unstructured.Unstructured{}, sets.New[string]()
	for _, p := range snapshot.Pools {
		r := snapshot.Render(p.Name)
		if r.Err() != nil {
			frozen.Insert(p.Name)
			continue
		}
		names := machineConfigNames(r)
		for _, l := range r.Layers {
			name, shown := names[l.Config.Source()]
			if !shown {
				continue
			}
			if wanted[name], err = machineConfig(name, l, uids[l.Config.Source()]); err != nil {
				return nil, nil, fmt.Errorf("making MachineConfig %s: %w", name, err)
			}
		}
	}
	return wanted, frozen, nil
}

// machineConfig shows a layer's fields in the clear, beside an empty Ignition
// config: nothing applies it, so it claims to write no file.
func machineConfig(name string, l pool.Layer, owner types.UID) (*unstructured.Unstructured, error) {
	type spec struct {
		Config json.RawMessage `json:"config"`
		api.Revision
	}
	data, err := json.Marshal(struct {
		metav1.TypeMeta
		Metadata metav1.ObjectMeta `json:"metadata"`
		Spec     spec              `json:"spec"`
	}{
		TypeMeta: metav1.TypeMeta{APIVersion: catalog.MachineConfig.GroupVersion().String(), Kind: catalog.MachineConfig.Kind},
		Metadata: metav1.ObjectMeta{
			Name:   name,
			Labels: map[string]string{mco.LabelRole: l.From, api.LabelPool: l.From},
			OwnerReferences: []metav1.OwnerReference{{
				APIVersion: catalog.KubeletConfig.GroupVersion().String(), Kind: l.Config.Kind, Name: l.Config.Name,
				UID: owner, Controller: new(true),
			}},
		},
		Spec: spec{json.RawMessage(`{"ignition":{"version":"3.2.0"}}`), kubeletconfig.Merge(l.Config.Layer).Revision()},
	})
	if err != nil {
		return nil, err
	}
	o := new(unstructured.Unstructured)
	return o, o.UnmarshalJSON(data)
}

// withView returns a copy of have with what the controller sets taken from want.
func withView(have, want *unstructured.Unstructured) *unstructured.Unstructured {
	o := have.DeepCopy()
	o.SetLabels(labels.Merge(have.GetLabels(), want.GetLabels()))
	o.SetOwnerReferences(want.GetOwnerReferences())
	o.Object["spec"] = want.Object["spec"]
	return o
}
