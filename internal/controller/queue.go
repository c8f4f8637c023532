package controller

import (
	"context"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/kubelet-agent/kubelet-agent/internal/pool/record"
)

// This file holds what the reconcilers share: their requests, retries and event handlers.

type queue = workqueue.TypedRateLimitingInterface[reconcile.Request]

func requestFor(name string) reconcile.Request {
	return reconcile.Request{NamespacedName: client.ObjectKey{Name: name}}
}

// retries backs off to ten seconds, not to the usual quarter of an hour, so that work resumes soon after an outage.
func retries() workqueue.TypedRateLimiter[reconcile.Request] {
	return workqueue.NewTypedItemExponentialFailureRateLimiter[reconcile.Request](5*time.Millisecond, 10*time.Second)
}

// inputChanged passes over updates that cannot change a rendering, such as those of a status.
var inputChanged = predicate.Funcs{UpdateFunc: func(e event.UpdateEvent) bool {
	return record.Inputs([]metav1.Object{e.ObjectOld}) != record.Inputs([]metav1.Object{e.ObjectNew})
}}

// wakeAfter is for reconcilers that look at everything at once: a burst of events wakes them once.
func wakeAfter(delay time.Duration) handler.EventHandler {
	return requestAfter(requestFor("all"), delay)
}

func requestAfter(request reconcile.Request, delay time.Duration) handler.EventHandler {
	add := func(q queue) { q.AddAfter(request, delay) }
	return handler.Funcs{
		CreateFunc: func(_ context.Context, _ event.CreateEvent, q queue) { add(q) },
		UpdateFunc: func(_ context.Context, _ event.UpdateEvent, q queue) { add(q) },
		DeleteFunc: func(_ context.Context, _ event.DeleteEvent, q queue) { add(q) },
	}
}
