package controller

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/kubelet-agent/kubelet-agent/api"
	"github.com/kubelet-agent/kubelet-agent/internal/pool"
)

// storeRevision makes sure that the ConfigMap of a rendering exists, with that content.
func storeRevision(ctx context.Context, c client.Client, r pool.Rendering) error {
	var stored corev1.ConfigMap
	err := c.Get(ctx, client.ObjectKey{Namespace: api.Namespace, Name: r.Name}, &stored)
	if err == nil {
		if stored.Data[api.RevisionKey] == r.Content {
			return nil
		}
		// Agents would refuse it by its hash. It may be immutable, so it is made anew.
		log.FromContext(ctx).Info("replacing a revision whose content does not match its name", "revision", r.Name)
		err = c.Delete(ctx, &stored, client.Preconditions{UID: &stored.UID})
	}
	if client.IgnoreNotFound(err) == nil {
		err = c.Create(ctx, &corev1.ConfigMap{
			ObjectMeta: metav1.ObjectMeta{Namespace: api.Namespace, Name: r.Name, Labels: map[string]string{api.LabelPool: r.Pool}},
			Immutable:  new(true),
			Data:       map[string]string{api.RevisionKey: r.Content},
		})
	}
	if err == nil {
		log.FromContext(ctx).Info("stored a revision", "revision", r.Name)
	} else if !apierrors.IsAlreadyExists(err) {
		return fmt.Errorf("storing revision %s: %w", r.Name, err)
	}
	return nil
}
