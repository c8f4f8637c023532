package rollout

import (
	"context"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubelet-agent/kubelet-agent/internal/pool/plan"
)

// lease reads a node's Lease. It returns nil for no node, and for a read that may succeed next time.
func (r *Roller) lease(ctx context.Context, node string) *plan.Lease {
	if node == "" {
		return nil
	}
	lease, err := r.options.Leases.Leases(corev1.NamespaceNodeLease).Get(ctx, node, metav1.GetOptions{})
	switch {
	case apierrors.IsNotFound(err) || apierrors.IsForbidden(err):
		return &plan.Lease{Missing: err.Error()}
	case err != nil:
		logr.FromContextOrDiscard(ctx).Error(err, "Waiting for a canary whose Lease is unknown")
		return nil
	case lease.Spec.RenewTime == nil:
		return &plan.Lease{}
	}
	return &plan.Lease{Renewed: lease.Spec.RenewTime.UTC()}
}
