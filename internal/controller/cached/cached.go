// Package cached gives a rollout the controller's caches to read from.
//
// Of this module it imports only api.
package cached

import (
	"context"

	mcfgv1 "github.com/openshift/api/machineconfiguration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubelet-agent/kubelet-agent/api"
)

// Cluster is a rollout.Cluster. The client's cache must hold Nodes and the namespace's ConfigMaps.
type Cluster struct{ Client client.Client }

// ConfigMap returns one of the namespace's ConfigMaps.
func (c Cluster) ConfigMap(ctx context.Context, name string) (*corev1.ConfigMap, error) {
	cm := &corev1.ConfigMap{}
	return cm, c.Client.Get(ctx, client.ObjectKey{Namespace: api.Namespace, Name: name}, cm)
}

// ConfigMaps returns all of them. They are shared, and must not be changed.
func (c Cluster) ConfigMaps(ctx context.Context) ([]corev1.ConfigMap, error) {
	var list corev1.ConfigMapList
	err := c.Client.List(ctx, &list, client.InNamespace(api.Namespace), client.UnsafeDisableDeepCopy)
	return list.Items, err
}

// Node returns one Node.
func (c Cluster) Node(ctx context.Context, name string) (*corev1.Node, error) {
	node := &corev1.Node{}
	return node, c.Client.Get(ctx, client.ObjectKey{Name: name}, node)
}

// HasSeveralNodes reports whether an evicted pod would have somewhere to go.
func (c Cluster) HasSeveralNodes(ctx context.Context) (bool, error) {
	var list corev1.NodeList
	err := c.Client.List(ctx, &list, client.Limit(2), client.UnsafeDisableDeepCopy)
	return len(list.Items) > 1, err
}

// PatchPoolStatus sends a merge patch, and returns the pool as it then is.
func (c Cluster) PatchPoolStatus(ctx context.Context, name string, patch []byte) (*mcfgv1.MachineConfigPool, error) {
	pool := &mcfgv1.MachineConfigPool{ObjectMeta: metav1.ObjectMeta{Name: name}}
	return pool, c.Client.Status().Patch(ctx, pool, client.RawPatch(types.MergePatchType, patch))
}
