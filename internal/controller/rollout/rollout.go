// Package rollout carries out the plans of package plan: it keeps each pool's
// record, patches Nodes, drains them, and publishes pool status and metrics. It
// decides nothing about timing or order itself.
//
// Package controller calls it, and it imports nothing of that package.
package rollout

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	mcfgv1 "github.com/openshift/api/machineconfiguration/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/events"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/metrics"

	"github.com/kubelet-agent/kubelet-agent/api"
	"github.com/kubelet-agent/kubelet-agent/internal/names"
	"github.com/kubelet-agent/kubelet-agent/internal/pool/plan"
	"github.com/kubelet-agent/kubelet-agent/internal/pool/record"
	"github.com/kubelet-agent/kubelet-agent/internal/wake"
)

const (
	// statusInterval spaces the writes that only move a count or a message.
	statusInterval = time.Second
	// afterConflict lets the cache catch up with whoever wrote first.
	afterConflict = 20 * time.Millisecond
	// syncTimeout keeps one request that hangs from holding a pool for ever.
	syncTimeout = time.Minute
	// parallelism bounds one pool's requests in flight.
	parallelism = 16
)

// Pool is a pool as package controller has resolved it. Nothing in it is changed.
type Pool struct {
	Object *mcfgv1.MachineConfigPool
	// Target names the pool's revision, whose ConfigMap exists. It is empty if
	// the pool's configs do not render, and RenderError then says why.
	Target, RenderError string
	// Sources are what the target was rendered from, for the pool's status.
	Sources []corev1.ObjectReference
	// Inputs is [record.Inputs] of the objects that the rendering saw.
	Inputs string
	// Nodes are the members. Contested nodes are in this custom pool and another.
	Nodes, Contested []*corev1.Node
	BesideMCO        bool
}

// Roller rolls revisions out. Different pools may be synced at once, but one
// pool only by one caller at a time.
type Roller struct {
	// cached reads from the manager's cache, and core never does.
	cached   client.Client
	core     corev1client.CoreV1Interface
	events   events.EventRecorder
	blockers *blockers

	mu    sync.Mutex
	pools map[string]*poolState
}

// poolState saves a sync the work that the last one did, and hides the cache's
// delay in showing the controller's writes. Losing it costs only time.
type poolState struct {
	store  store
	nodes  nodeSet
	pods   podCache
	status statusWriter
	// snapshot is the only field that others read.
	snapshot atomic.Pointer[snapshot]
}

// New adds the drain controller to the manager, whose cache must hold Nodes and
// the namespace's ConfigMaps, and registers the metrics. resync asks for a sync.
func New(mgr manager.Manager, resync func(pool string)) (*Roller, error) {
	config := rest.CopyConfig(mgr.GetConfig())
	config.ContentType = runtime.ContentTypeProtobuf
	config.QPS = -1 // the budget and parallelism set the pace, and the API server has its own fairness
	core, err := corev1client.NewForConfigAndClient(config, mgr.GetHTTPClient())
	if err != nil {
		return nil, fmt.Errorf("making the rollout's client: %w", err)
	}
	r := &Roller{
		cached:   mgr.GetClient(),
		core:     core,
		events:   mgr.GetEventRecorder(names.Controller),
		blockers: &blockers{wake: resync, byNode: map[string]blocker{}},
		pools:    map[string]*poolState{},
	}
	d := &drainer{cached: r.cached, core: core, events: r.events, blockers: r.blockers}
	if err := d.register(mgr); err != nil {
		return nil, fmt.Errorf("adding the drain controller: %w", err)
	}
	if err := metrics.Registry.Register(collector{r}); err != nil {
		return nil, fmt.Errorf("registering the rollout's metrics: %w", err)
	}
	return r, nil
}

// Sync takes the next step of a pool's rollout. It returns the time after which
// it wants to be called again even if nothing changes, or zero.
func (r *Roller) Sync(ctx context.Context, pool Pool) (time.Duration, error) {
	ctx, cancel := context.WithTimeout(ctx, syncTimeout)
	defer cancel()
	s := r.state(pool.Object.Name)

	in, err := r.observe(ctx, s, pool)
	if err != nil {
		return 0, err
	}
	if behind, err := s.nodes.behind(ctx, in.Record); behind || err != nil {
		return afterConflict, err
	}
	next := plan.Next(in)
	if err := s.pods.baseline(ctx, next); err != nil {
		return 0, err
	}
	storeAfter, err := s.store.save(ctx, pool.Object, next)
	if apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) {
		return afterConflict, nil
	}
	if err != nil {
		return 0, err
	}
	patchAfter, patchErr := s.nodes.patch(ctx, next.Patches, in.Settings.Disruption)

	r.announce(ctx, pool.Object, in.Record, next.Record)
	s.snapshot.Store(newSnapshot(next.Record, in.Nodes))
	statusAfter, statusErr := s.status.publish(ctx, pool, next)
	return wake.Soonest(next.After, storeAfter, patchAfter, statusAfter), errors.Join(patchErr, statusErr)
}

func (r *Roller) observe(ctx context.Context, s *poolState, pool Pool) (plan.Input, error) {
	rec, err := s.store.load(ctx)
	if err != nil {
		return plan.Input{}, err
	}
	object := pool.Object
	settings := plan.ReadSettings(object.Annotations, object.Spec.MaxUnavailable)
	settings.Paused = object.Spec.Paused
	settings.MCOUpdating = pool.BesideMCO && object.Spec.Configuration.Name != object.Status.Configuration.Name
	in := plan.Input{
		Pool:          object.Name,
		Now:           time.Now(),
		Record:        rec,
		Target:        pool.Target,
		RenderError:   pool.RenderError,
		Inputs:        pool.Inputs,
		Settings:      settings,
		Nodes:         s.nodes.update(pool),
		DrainBlockers: r.blockers.ofPool(object.Name),
	}
	in.Pods = s.pods.observe(ctx, in)
	return in, nil
}

// Forget removes the record of a pool that has been deleted.
func (r *Roller) Forget(ctx context.Context, pool string) error {
	r.mu.Lock()
	delete(r.pools, pool)
	r.mu.Unlock()
	key := client.ObjectKey{Namespace: api.Namespace, Name: record.Name(pool)}
	err := r.cached.Get(ctx, key, &corev1.ConfigMap{})
	if err == nil {
		err = r.core.ConfigMaps(key.Namespace).Delete(ctx, key.Name, metav1.DeleteOptions{})
	}
	if client.IgnoreNotFound(err) != nil {
		return fmt.Errorf("deleting ConfigMap %s: %w", key.Name, err)
	}
	return nil
}

func (r *Roller) state(pool string) *poolState {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.pools[pool] == nil {
		r.pools[pool] = &poolState{
			store:  store{cached: r.cached, api: r.core.ConfigMaps(api.Namespace), name: record.Name(pool)},
			nodes:  nodeSet{cached: r.cached, api: r.core.Nodes()},
			pods:   podCache{api: r.core.Pods(metav1.NamespaceAll)},
			status: statusWriter{client: r.cached},
		}
	}
	return r.pools[pool]
}
