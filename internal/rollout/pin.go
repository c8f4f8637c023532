package rollout

import (
	"context"
	"errors"
	"fmt"

	"github.com/go-logr/logr"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubelet-agent/kubelet-agent/api"
	"github.com/kubelet-agent/kubelet-agent/internal/pool/plan"
	"github.com/kubelet-agent/kubelet-agent/internal/pool/record"
)

// pin returns the pool's pin, and removes one that the configs have ended.
func (r *Roller) pin(ctx context.Context, in plan.Input, uninstalling bool) (*record.Pin, error) {
	cm, err := r.cached.ConfigMap(ctx, record.PinName(in.Pool))
	if apierrors.IsNotFound(err) && in.Record != nil && in.Record.Status.Pinned != "" {
		// The plugin may have stored it a moment ago, together with this record.
		cm, err = r.core.ConfigMaps(api.Namespace).Get(ctx, record.PinName(in.Pool), metav1.GetOptions{})
	}
	if apierrors.IsNotFound(err) {
		return nil, nil
	} else if err != nil {
		return nil, fmt.Errorf("reading the pin of pool %s: %w", in.Pool, err)
	}
	pin, err := record.ReadPin(cm)
	if err != nil {
		return nil, errors.Join(err, errors.New("no node is changed until it is deleted, or the undo is repeated"))
	}
	if pin.Holds(in.Target) && !uninstalling {
		return pin, nil
	}
	logr.FromContextOrDiscard(ctx).Info("The configs have changed, which ends the undo", "pinned", pin.Revision, "target", in.Target)
	err = r.core.ConfigMaps(api.Namespace).Delete(ctx, cm.Name, metav1.DeleteOptions{Preconditions: &metav1.Preconditions{ResourceVersion: &cm.ResourceVersion}})
	if err != nil && !apierrors.IsNotFound(err) {
		return nil, fmt.Errorf("removing the pin of pool %s: %w", in.Pool, err)
	}
	return nil, nil
}
