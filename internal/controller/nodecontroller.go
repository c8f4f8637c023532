package controller

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
)

// nodeStep returns the time after which it wants to be called again even if the Node does not change, or zero.
type nodeStep func(context.Context, *corev1.Node) (time.Duration, error)

// setUpNodeController calls step with each cached Node that it concerns, apart from the pools' syncs.
func setUpNodeController(mgr manager.Manager, name string, concerns func(*corev1.Node) bool, step nodeStep) error {
	return builder.ControllerManagedBy(mgr).Named(name).
		For(&corev1.Node{}, builder.WithPredicates(predicate.NewPredicateFuncs(func(o client.Object) bool { return concerns(o.(*corev1.Node)) }))).
		WithOptions(controller.Options{RateLimiter: retries()}).
		Complete(reconcile.Func(func(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
			var node corev1.Node
			if err := mgr.GetCache().Get(ctx, request.NamespacedName, &node); err != nil {
				return reconcile.Result{}, client.IgnoreNotFound(err)
			}
			after, err := step(ctx, &node)
			return reconcile.Result{RequeueAfter: after}, err
		}))
}
