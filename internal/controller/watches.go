package controller

import (
	"context"
	"maps"
	"sync/atomic"

	mcfgv1 "github.com/openshift/api/machineconfiguration/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/kubelet-agent/kubelet-agent/api"
	"github.com/kubelet-agent/kubelet-agent/internal/controller/catalog"
	"github.com/kubelet-agent/kubelet-agent/internal/pool"
	"github.com/kubelet-agent/kubelet-agent/internal/pool/record"
	"github.com/kubelet-agent/kubelet-agent/internal/rollout"
)

// concurrentPools keeps one large pool from holding up the others.
const concurrentPools = 4

// setUpPools says what wakes which pool.
func setUpPools(mgr manager.Manager, configs *catalog.Catalog, besideMCO bool, o options) error {
	p := &pools{client: mgr.GetClient(), catalog: configs, members: newMembers(), besideMCO: besideMCO}

	var started atomic.Pointer[queue]
	var err error
	p.roller, err = setUpRoller(mgr, o.probeImage, func(name string) {
		if q := started.Load(); q != nil { // before then, every pool is yet to be synced
			(*q).Add(requestFor(name))
		}
	})
	if err == nil {
		err = setUpJoinLimit(mgr, p.roller, besideMCO, o.newNodeTimeout)
	}
	if err != nil {
		return err
	}
	everyPool := handler.EnqueueRequestsFromMapFunc(p.everyPool)
	return builder.ControllerManagedBy(mgr).Named("pools").
		WithOptions(controller.Options{MaxConcurrentReconciles: concurrentPools, RateLimiter: retries()}).
		WatchesRawSource(source.Func(func(_ context.Context, q queue) error {
			started.Store(&q)
			q.Add(requestFor(pool.Master))
			q.Add(requestFor(pool.Worker))
			return nil
		})).
		For(&mcfgv1.MachineConfigPool{}).
		Watches(&mcfgv1.MachineConfigPool{}, everyPool, builder.WithPredicates(inputChanged)).
		Watches(catalog.Object(catalog.KubeletConfig), everyPool, builder.WithPredicates(inputChanged)).
		Watches(catalog.Object(catalog.LiveKubeletConfig), everyPool, builder.WithPredicates(inputChanged)).
		Watches(&corev1.ConfigMap{}, handler.EnqueueRequestsFromMapFunc(p.poolsOfConfigMap)).
		WatchesRawSource(source.Kind(mgr.GetCache(), &corev1.Node{}, p.nodeHandler())).
		Complete(p)
}

func (p *pools) everyPool(ctx context.Context, _ client.Object) []reconcile.Request {
	return p.poolsThat(ctx, func(*mcfgv1.MachineConfigPool) bool { return true })
}

func (p *pools) poolsThat(ctx context.Context, match func(*mcfgv1.MachineConfigPool) bool) (requests []reconcile.Request) {
	var list mcfgv1.MachineConfigPoolList
	if err := p.client.List(ctx, &list, client.UnsafeDisableDeepCopy); err != nil {
		log.FromContext(ctx).Error(err, "listing the pools to wake")
	}
	for i := range list.Items {
		if match(&list.Items[i]) {
			requests = append(requests, requestFor(list.Items[i].Name))
		}
	}
	return requests
}

func (p *pools) poolsOfConfigMap(ctx context.Context, o client.Object) []reconcile.Request {
	if o.GetName() == pool.UninstallConfigMap {
		return p.everyPool(ctx, o)
	}
	if name, isRecord := record.PoolOf(o.GetName()); isRecord {
		mayWaitForIt := func(other *mcfgv1.MachineConfigPool) bool { return other.Annotations[api.AnnotationAfter] != "" }
		return append(p.poolsThat(ctx, mayWaitForIt), requestFor(name))
	}
	if name, labelled := o.GetLabels()[api.LabelPool]; labelled {
		return []reconcile.Request{requestFor(name)}
	}
	return nil
}

// nodeHandler keeps the index of members. No pool is reconciled before it has seen every Node.
func (p *pools) nodeHandler() handler.TypedEventHandler[*corev1.Node, reconcile.Request] {
	add := func(q queue, names []string) {
		for _, name := range names {
			q.Add(requestFor(name))
		}
	}
	return handler.TypedFuncs[*corev1.Node, reconcile.Request]{
		CreateFunc: func(_ context.Context, e event.TypedCreateEvent[*corev1.Node], q queue) {
			add(q, p.members.set(e.Object))
		},
		UpdateFunc: func(_ context.Context, e event.TypedUpdateEvent[*corev1.Node], q queue) {
			names := p.members.set(e.ObjectNew)
			if !maps.Equal(e.ObjectOld.Labels, e.ObjectNew.Labels) || rollout.NodeChanged(e.ObjectOld, e.ObjectNew) {
				add(q, names)
			}
		},
		DeleteFunc: func(_ context.Context, e event.TypedDeleteEvent[*corev1.Node], q queue) {
			add(q, p.members.remove(e.Object.Name))
		},
	}
}
