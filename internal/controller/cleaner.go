package controller

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	mcfgv1 "github.com/openshift/api/machineconfiguration/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/kubelet-agent/kubelet-agent/api"
	"github.com/kubelet-agent/kubelet-agent/internal/pool/record"
)

const (
	// keptRevisions is how many of a pool's newest revisions stay, though nothing names them.
	keptRevisions = 10
	// cleanInterval catches the revisions that the last node has left. It reads only caches.
	cleanInterval = time.Minute
	// cleanDelay lets a pool's record come to name the revision that was just made for it.
	cleanDelay = 2 * time.Second
)

// cleaner deletes the revisions that nobody needs. Should it take one just as
// that becomes a target again, the deletion wakes the pool, which stores it anew.
type cleaner struct{ client client.Client }

func setUpCleaner(mgr manager.Manager) error {
	return builder.ControllerManagedBy(mgr).Named("revisions").
		WithOptions(controller.Options{RateLimiter: retries()}).
		Watches(&corev1.ConfigMap{}, wakeAfter(cleanDelay), builder.WithPredicates(predicate.NewPredicateFuncs(isRevision))).
		Watches(&mcfgv1.MachineConfigPool{}, wakeAfter(cleanDelay), builder.WithPredicates(inputChanged)).
		Complete(cleaner{mgr.GetClient()})
}

func isRevision(o client.Object) bool {
	name, labelled := o.GetLabels()[api.LabelPool]
	return labelled && strings.HasPrefix(o.GetName(), "rendered-"+name+"-")
}

func (c cleaner) Reconcile(ctx context.Context, _ reconcile.Request) (reconcile.Result, error) {
	var (
		configMaps corev1.ConfigMapList
		nodes      corev1.NodeList
		pools      mcfgv1.MachineConfigPoolList
	)
	for _, list := range []client.ObjectList{&configMaps, &nodes, &pools} {
		if err := c.client.List(ctx, list, client.UnsafeDisableDeepCopy); err != nil {
			return reconcile.Result{}, err
		}
	}
	var errs []error
	for _, revision := range unneeded(configMaps.Items, nodes.Items, pools.Items) {
		err := c.client.Delete(ctx, revision, client.Preconditions{UID: &revision.UID})
		if err == nil {
			log.FromContext(ctx).Info("deleted an old revision", "revision", revision.Name)
		} else if !apierrors.IsNotFound(err) {
			errs = append(errs, fmt.Errorf("deleting revision %s: %w", revision.Name, err))
		}
	}
	if errs != nil {
		return reconcile.Result{}, errors.Join(errs...)
	}
	return reconcile.Result{RequeueAfter: cleanInterval}, nil
}

// unneeded picks the revisions that no node or pool names, and that are not
// among the newest of a pool that still exists.
func unneeded(configMaps []corev1.ConfigMap, nodes []corev1.Node, pools []mcfgv1.MachineConfigPool) []*corev1.ConfigMap {
	named, toKeep := sets.New[string](), map[string]int{}
	for i := range nodes {
		named.Insert(nodes[i].Annotations[api.AnnotationDesiredConfig], nodes[i].Annotations[api.AnnotationCurrentConfig])
	}
	for i := range pools {
		named.Insert(pools[i].Status.Configuration.Name)
		toKeep[pools[i].Name] = keptRevisions
	}
	var revisions []*corev1.ConfigMap
	for i := range configMaps {
		cm := &configMaps[i]
		if isRevision(cm) {
			revisions = append(revisions, cm)
		} else if name, isRecord := record.PoolOf(cm.Name); isRecord {
			if r, err := record.Read(cm); err == nil {
				named.Insert(r.Revisions()...)
			} else {
				toKeep[name] = len(configMaps) // it might name any of them
			}
		}
	}
	slices.SortFunc(revisions, newestFirst)
	return slices.DeleteFunc(revisions, func(cm *corev1.ConfigMap) bool {
		name := cm.Labels[api.LabelPool]
		toKeep[name]--
		return toKeep[name] >= 0 || named.Has(cm.Name)
	})
}

// newestFirst orders those of one second by resource version, which for an immutable object is that of its creation.
func newestFirst(a, b *corev1.ConfigMap) int {
	return cmp.Or(
		b.CreationTimestamp.Compare(a.CreationTimestamp.Time),
		cmp.Compare(len(b.ResourceVersion), len(a.ResourceVersion)),
		cmp.Compare(b.ResourceVersion, a.ResourceVersion),
	)
}
