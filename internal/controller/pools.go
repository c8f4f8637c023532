package controller

import (
	"context"
	"fmt"
	"sync"

	mcfgv1 "github.com/openshift/api/machineconfiguration/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/kubelet-agent/kubelet-agent/api"
	"github.com/kubelet-agent/kubelet-agent/internal/controller/catalog"
	"github.com/kubelet-agent/kubelet-agent/internal/pool"
	"github.com/kubelet-agent/kubelet-agent/internal/rollout"
)

// pools reconciles one pool at a time: it renders the pool, stores the revision
// and moves the rollout on. This is the path from a changed config to its
// canary, so whatever can wait is left to the other reconcilers.
type pools struct {
	client    client.Client
	catalog   *catalog.Catalog
	members   *members
	roller    *rollout.Roller
	besideMCO bool

	mu         sync.Mutex
	inputs     string // what renderings were made from
	renderings map[string]rendered
}

type rendered struct {
	pool.Rendering
	described    rollout.Rendered
	sources      []corev1.ObjectReference
	uninstalling bool
}

func (p *pools) Reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	snapshot, rendering, err := p.render(ctx, request.Name)
	if err != nil {
		return reconcile.Result{}, err
	}
	object := snapshot.PoolObjects[request.Name]
	if object == nil {
		return reconcile.Result{}, p.absent(ctx, request.Name)
	}

	input := rollout.Pool{
		Object: object, Rendered: rendering.described, Sources: rendering.sources,
		Inputs: snapshot.Inputs, BesideMCO: p.besideMCO, Uninstalling: rendering.uninstalling,
	}
	input.Nodes, input.Contested = p.members.of(request.Name)
	if input.RenderError = bounded(input.RenderError); input.Target != "" {
		if err := storeRevision(ctx, p.client, rendering.Rendering); err != nil {
			return reconcile.Result{}, err
		}
	}
	next, err := p.roller.Sync(ctx, input)
	if err != nil {
		return reconcile.Result{}, err
	}
	return reconcile.Result{RequeueAfter: next}, nil
}

// render reads the catalog under the lock, so that the index of members never
// goes back to older pools.
func (p *pools) render(ctx context.Context, name string) (*catalog.Snapshot, rendered, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	snapshot, err := p.catalog.Read(ctx)
	if err != nil {
		return nil, rendered{}, err
	}
	if snapshot.Inputs != p.inputs {
		p.inputs, p.renderings = snapshot.Inputs, map[string]rendered{}
		p.members.use(snapshot.Cluster)
	}

	err = p.client.Get(ctx, client.ObjectKey{Namespace: api.Namespace, Name: pool.UninstallConfigMap}, &corev1.ConfigMap{})
	if !apierrors.IsNotFound(err) {
		empty := pool.Cluster{}.Render(name)
		return snapshot, rendered{Rendering: empty, described: rollout.Describe(snapshot.Cluster, empty), uninstalling: true}, err
	}
	rendering, known := p.renderings[name]
	if !known {
		rendering.Rendering = snapshot.Render(name)
		rendering.described, rendering.sources = rollout.Describe(snapshot.Cluster, rendering.Rendering), sources(snapshot.Cluster, rendering.Rendering)
		p.renderings[name] = rendering
	}
	return snapshot, rendering, nil
}

// absent deals with a pool that does not exist: one of the two that a
// standalone cluster must have is created, and any other is forgotten.
func (p *pools) absent(ctx context.Context, name string) error {
	for _, builtin := range pool.Builtin() {
		if builtin.Name != name || p.besideMCO {
			continue
		}
		err := p.client.Create(ctx, &mcfgv1.MachineConfigPool{
			ObjectMeta: builtin.ObjectMeta,
			Spec:       mcfgv1.MachineConfigPoolSpec{NodeSelector: builtin.NodeSelector, MachineConfigSelector: builtin.MachineConfigSelector},
		})
		if err == nil {
			log.FromContext(ctx).Info("created the pool")
		} else if !apierrors.IsAlreadyExists(err) {
			return fmt.Errorf("creating pool %s: %w", name, err)
		}
		return nil
	}
	return p.roller.Forget(ctx, name)
}

// sources fills a pool's status.configuration.source: the MachineConfig that
// shows a config where there is one, as in OpenShift, and else the config itself.
func sources(c pool.Cluster, r pool.Rendering) []corev1.ObjectReference {
	var references []corev1.ObjectReference
	names := map[string]map[string]string{r.Pool: machineConfigNames(r)}
	for _, l := range r.Layers {
		if names[l.From] == nil {
			names[l.From] = machineConfigNames(c.Render(l.From))
		}
		kind, name := catalog.LiveKubeletConfig, l.Config.Name
		if machineConfig, shown := names[l.From][l.Config.Source()]; shown {
			kind, name = catalog.MachineConfig, machineConfig
		}
		references = append(references, corev1.ObjectReference{APIVersion: kind.GroupVersion().String(), Kind: kind.Kind, Name: name})
	}
	return references
}
