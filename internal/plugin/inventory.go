package plugin

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/kubelet-agent/kubelet-agent/api"
	"github.com/kubelet-agent/kubelet-agent/internal/mco"
	"github.com/kubelet-agent/kubelet-agent/internal/pool"
	"github.com/kubelet-agent/kubelet-agent/internal/pool/record"
	"github.com/kubelet-agent/kubelet-agent/internal/resource"
)

var (
	machineConfiguration = schema.GroupVersion{Group: mco.Group, Version: "v1"}

	poolResource       = machineConfiguration.WithResource("machineconfigpools")
	configResource     = machineConfiguration.WithResource("kubeletconfigs")
	liveConfigResource = schema.GroupVersionResource{Group: api.Group, Version: "v1", Resource: "livekubeletconfigs"}

	errNotInstalled = errors.New("kubelet-agent is not installed in this cluster")
)

// inventory is all of a cluster's pools and configs, as the API server gave them.
type inventory []unstructured.Unstructured

func (c *clients) list(ctx context.Context, resources ...schema.GroupVersionResource) (inventory, error) {
	var all inventory
	for _, gvr := range resources {
		list, err := c.dynamic.Resource(gvr).List(ctx, metav1.ListOptions{})
		if apierrors.IsNotFound(err) {
			return nil, fmt.Errorf("%w: it has no %s", errNotInstalled, gvr.GroupResource())
		} else if err != nil {
			return nil, fmt.Errorf("listing %s: %w", gvr.Resource, err)
		}
		all = append(all, list.Items...)
	}
	return all, nil
}

func (c *clients) inventory(ctx context.Context) (inventory, error) {
	return c.list(ctx, poolResource, configResource, liveConfigResource)
}

// digest is what a pool's record holds once the controller has seen these objects.
func (all inventory) digest() string {
	objects := make([]metav1.Object, len(all))
	for i := range all {
		objects[i] = &all[i]
	}
	return record.Inputs(objects)
}

func (all inventory) poolNames() []string {
	var names []string
	for _, o := range all {
		if o.GetKind() == resource.KindPool {
			names = append(names, o.GetName())
		}
	}
	return names
}

func (all inventory) parse(besideMCO bool) (pool.Cluster, error) {
	parsed := pool.Cluster{BesideMCO: besideMCO}
	for _, o := range all {
		data, err := o.MarshalJSON()
		switch {
		case err != nil:
			return parsed, fmt.Errorf("reading %s %s: %w", o.GetKind(), o.GetName(), err)
		case o.GetKind() == resource.KindPool:
			parsed.Pools = append(parsed.Pools, resource.ParsePool(data, resource.Options{}))
		case o.GetDeletionTimestamp() == nil:
			parsed.Configs = append(parsed.Configs, resource.ParseConfig(data, resource.Options{OpenShift: besideMCO}))
		}
	}
	return parsed, nil
}

// besideMCO asks discovery, which is open to every user, whether the Machine
// Config Operator's own resource is served.
func (c *clients) besideMCO(ctx context.Context) (bool, error) {
	var served metav1.APIResourceList
	err := c.core.Discovery().RESTClient().Get().AbsPath("/apis", machineConfiguration.String()).Do(ctx).Into(&served)
	if apierrors.IsNotFound(err) {
		return false, fmt.Errorf("%w: it does not serve %s", errNotInstalled, machineConfiguration)
	} else if err != nil {
		return false, fmt.Errorf("asking what kind of cluster this is: %w", err)
	}
	return slices.ContainsFunc(served.APIResources, func(r metav1.APIResource) bool { return r.Name == mco.OwnResource }), nil
}

// present returns the cluster's pools and configs as the controller reads them.
func (c *clients) present(ctx context.Context) (pool.Cluster, error) {
	besideMCO, err := c.besideMCO(ctx)
	if err != nil {
		return pool.Cluster{}, err
	}
	all, err := c.inventory(ctx)
	if err != nil {
		return pool.Cluster{}, err
	}
	return all.parse(besideMCO)
}

func namesOf(pools []resource.Pool) []string {
	names := make([]string, len(pools))
	for i, p := range pools {
		names[i] = p.Name
	}
	slices.Sort(names)
	return names
}

func sortedByName(pools []resource.Pool) []resource.Pool {
	return slices.SortedFunc(slices.Values(pools), func(a, b resource.Pool) int { return strings.Compare(a.Name, b.Name) })
}

func requirePool(name string, pools []string) error {
	switch {
	case slices.Contains(pools, name):
		return nil
	case len(pools) == 0:
		return errors.New("there are no pools: " + controllerHint)
	}
	return fmt.Errorf("there is no pool %q; the pools are %s", name, strings.Join(pools, ", "))
}

const controllerHint = "see that the controller runs, with kubectl -n " + api.Namespace + " get pods"
