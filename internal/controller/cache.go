package controller

import (
	"context"
	"fmt"
	"time"

	mcfgv1 "github.com/openshift/api/machineconfiguration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubelet-agent/kubelet-agent/api"
	"github.com/kubelet-agent/kubelet-agent/internal/controller/catalog"
	"github.com/kubelet-agent/kubelet-agent/internal/controller/webhook"
	"github.com/kubelet-agent/kubelet-agent/internal/rollout"
)

// nodesPerPage bounds the untrimmed Nodes in memory to about 10 MB.
const nodesPerPage = 250

// cacheOptions keep in memory only what is read: no other namespace, and a small part of each Node.
func cacheOptions() cache.Options {
	byObject := webhook.CachedObjects()
	byObject[&corev1.Node{}] = cache.ByObject{Transform: func(object any) (any, error) {
		if node, ok := object.(*corev1.Node); ok {
			return rollout.TrimNode(node), nil
		}
		return object, nil
	}}
	return cache.Options{
		DefaultNamespaces: map[string]cache.Config{api.Namespace: {}},
		DefaultTransform:  cache.TransformStripManagedFields(),
		ByObject:          byObject,
		NewInformer:       newInformer,
	}
}

// warmCaches has a standby fill its caches too, so that it can lead at once.
func warmCaches(ctx context.Context, c cache.Cache) error {
	for _, o := range []client.Object{
		&corev1.Node{}, &corev1.ConfigMap{}, &mcfgv1.MachineConfigPool{},
		catalog.Object(catalog.KubeletConfig), catalog.Object(catalog.LiveKubeletConfig),
	} {
		if _, err := c.GetInformer(ctx, o); err != nil {
			return fmt.Errorf("caching %T: %w", o, err)
		}
	}
	return nil
}

func newInformer(lw toolscache.ListerWatcher, o runtime.Object, resync time.Duration, indexers toolscache.Indexers) toolscache.SharedIndexInformer {
	if _, isNode := o.(*corev1.Node); isNode {
		lw = trimEachPage(toolscache.ToListerWatcherWithContext(lw))
	}
	return toolscache.NewSharedIndexInformer(lw, o, resync, indexers)
}

// trimEachPage is for API servers that cannot stream a list. There an informer
// would hold every Node whole before it trims the first, which at 5,000 Nodes
// takes several times the memory that the controller otherwise needs.
func trimEachPage(lw toolscache.ListerWatcherWithContext) *toolscache.ListWatch {
	return &toolscache.ListWatch{
		WatchFuncWithContext: lw.WatchWithContext,
		ListWithContextFunc: func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
			// Given a resource version, the server may ignore the limit.
			options.ResourceVersion, options.ResourceVersionMatch, options.Limit = "", "", nodesPerPage
			list, err := lw.ListWithContext(ctx, options)
			page, ok := list.(*corev1.NodeList)
			if err != nil || !ok {
				return list, err
			}
			for i := range page.Items {
				page.Items[i] = *rollout.TrimNode(&page.Items[i])
			}
			return page, nil
		},
	}
}
