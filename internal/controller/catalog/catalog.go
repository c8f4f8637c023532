// Package catalog reads the cluster's pools and configs into the form that
// package pool renders, for the reconcilers and for the webhook alike.
package catalog

import (
	"context"
	"fmt"
	"sync"

	mcfgv1 "github.com/openshift/api/machineconfiguration/v1"
	"golang.org/x/sync/errgroup"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubelet-agent/kubelet-agent/api"
	"github.com/kubelet-agent/kubelet-agent/internal/pool"
	"github.com/kubelet-agent/kubelet-agent/internal/pool/record"
	"github.com/kubelet-agent/kubelet-agent/internal/resource"
)

// The kinds that the controller reads. Configs are read unstructured, because
// a Go type would lose the misspelt field that has to be reported.
var (
	KubeletConfig     = mcfgv1.GroupVersion.WithKind(resource.KindKubeletConfig)
	LiveKubeletConfig = schema.GroupVersionKind{Group: api.Group, Version: "v1", Kind: resource.KindLiveKubeletConfig}
	MachineConfigPool = mcfgv1.GroupVersion.WithKind(resource.KindPool)
	MachineConfig     = mcfgv1.GroupVersion.WithKind("MachineConfig")
)

// Object returns an empty object of that kind.
func Object(kind schema.GroupVersionKind) *unstructured.Unstructured {
	o := new(unstructured.Unstructured)
	o.SetGroupVersionKind(kind)
	return o
}

// List returns the objects of one kind. A cache shares them: do not change them.
func List(ctx context.Context, reader client.Reader, kind schema.GroupVersionKind) ([]unstructured.Unstructured, error) {
	var list unstructured.UnstructuredList
	list.SetGroupVersionKind(kind.GroupVersion().WithKind(kind.Kind + "List"))
	if err := reader.List(ctx, &list, client.UnsafeDisableDeepCopy); err != nil {
		return nil, fmt.Errorf("listing %ss: %w", kind.Kind, err)
	}
	return list.Items, nil
}

// Pools returns the pools alone. A cache shares them: do not change them.
func Pools(ctx context.Context, reader client.Reader) ([]resource.Pool, error) {
	objects, err := listPools(ctx, reader)
	if err != nil {
		return nil, err
	}
	pools := make([]resource.Pool, len(objects))
	for i := range objects {
		pools[i] = poolOf(&objects[i])
	}
	return pools, nil
}

func listPools(ctx context.Context, reader client.Reader) ([]mcfgv1.MachineConfigPool, error) {
	var list mcfgv1.MachineConfigPoolList
	if err := reader.List(ctx, &list, client.UnsafeDisableDeepCopy); err != nil {
		return nil, fmt.Errorf("listing MachineConfigPools: %w", err)
	}
	return list.Items, nil
}

func poolOf(p *mcfgv1.MachineConfigPool) resource.Pool {
	return resource.Pool{ObjectMeta: p.ObjectMeta, NodeSelector: p.Spec.NodeSelector, MachineConfigSelector: p.Spec.MachineConfigSelector}
}

// Snapshot is the pools and configs at one moment. It is read-only.
type Snapshot struct {
	pool.Cluster
	// Inputs changes whenever a rendering might.
	Inputs string
	// ConfigObjects holds the object behind each of Configs, in their order.
	ConfigObjects []*unstructured.Unstructured
	// PoolObjects holds the object behind each of Pools, by name.
	PoolObjects map[string]*mcfgv1.MachineConfigPool
}

// Catalog takes snapshots, and parses each config only once for each change to it.
type Catalog struct {
	reader    client.Reader
	besideMCO bool

	mu     sync.Mutex
	parsed map[string]resource.Config // by the digest of the object
}

// New returns a Catalog that reads from a cache, or from the API server.
func New(reader client.Reader, besideMCO bool) *Catalog {
	return &Catalog{reader: reader, besideMCO: besideMCO}
}

// Read takes a snapshot. A config that is being deleted counts as gone, so that
// nobody's finalizer can keep its fields on the nodes.
func (c *Catalog) Read(ctx context.Context) (*Snapshot, error) {
	s := &Snapshot{Cluster: pool.Cluster{BesideMCO: c.besideMCO}, PoolObjects: map[string]*mcfgv1.MachineConfigPool{}}
	var inputs []metav1.Object

	// At once, since for the webhook each is a request that a user waits for.
	var (
		lists        errgroup.Group
		pools        []mcfgv1.MachineConfigPool
		theirs, live []unstructured.Unstructured
	)
	lists.Go(func() (err error) { theirs, err = List(ctx, c.reader, KubeletConfig); return err })
	lists.Go(func() (err error) { live, err = List(ctx, c.reader, LiveKubeletConfig); return err })
	lists.Go(func() (err error) { pools, err = listPools(ctx, c.reader); return err })
	if err := lists.Wait(); err != nil {
		return nil, err
	}
	for i := range pools {
		p := &pools[i]
		inputs = append(inputs, p)
		s.PoolObjects[p.Name] = p
		s.Pools = append(s.Pools, poolOf(p))
	}
	for _, configs := range [][]unstructured.Unstructured{theirs, live} {
		for i := range configs {
			inputs = append(inputs, &configs[i])
			if configs[i].GetDeletionTimestamp() == nil {
				s.ConfigObjects = append(s.ConfigObjects, &configs[i])
			}
		}
	}
	s.Inputs = record.Inputs(inputs)

	var err error
	s.Configs, err = c.parse(s.ConfigObjects)
	return s, err
}

func (c *Catalog) parse(objects []*unstructured.Unstructured) ([]resource.Config, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	configs := make([]resource.Config, len(objects))
	parsed := make(map[string]resource.Config, len(objects))
	for i, o := range objects {
		digest := record.Inputs([]metav1.Object{o})
		config, known := c.parsed[digest]
		if !known {
			data, err := o.MarshalJSON()
			if err != nil {
				return nil, fmt.Errorf("encoding %s %s: %w", o.GetKind(), o.GetName(), err)
			}
			config = resource.ParseConfig(data, resource.Options{OpenShift: c.besideMCO})
		}
		configs[i], parsed[digest] = config, config
	}
	c.parsed = parsed
	return configs, nil
}
