package plugin

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/retry"

	"github.com/kubelet-agent/kubelet-agent/api"
	"github.com/kubelet-agent/kubelet-agent/internal/pool/history"
	"github.com/kubelet-agent/kubelet-agent/internal/pool/record"
	"github.com/kubelet-agent/kubelet-agent/internal/rollout"
)

// readStored reads one of a pool's ConfigMaps, and returns the zero T if that does not exist.
func readStored[T any](ctx context.Context, c *clients, name, what string, read func(*corev1.ConfigMap) (T, error)) (none T, _ error) {
	cm, err := c.core.CoreV1().ConfigMaps(api.Namespace).Get(ctx, name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return none, nil
	} else if err != nil {
		return none, fmt.Errorf("reading %s: %w", what, err)
	}
	return read(cm)
}

// record returns nil for a pool that the controller has not yet seen.
func (c *clients) record(ctx context.Context, pool string) (*record.Record, error) {
	return readStored(ctx, c, record.Name(pool), "the rollout of pool "+pool, record.Read)
}

// pin returns nil for a pool that no undo has pinned.
func (c *clients) pin(ctx context.Context, pool string) (*record.Pin, error) {
	return readStored(ctx, c, record.PinName(pool), "the pin of pool "+pool, record.ReadPin)
}

// revision returns the empty revision for no name.
func (c *clients) revision(ctx context.Context, name string) (api.Revision, error) {
	if name == "" || api.IsEmptyRevisionName(name) {
		return api.Revision{}, nil
	}
	cm, err := c.core.CoreV1().ConfigMaps(api.Namespace).Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		return api.Revision{}, fmt.Errorf("reading revision %s: %w", name, err)
	}
	return api.DecodeRevision(name, cm.Data[api.RevisionKey])
}

func (c *clients) history(ctx context.Context, pool string) (history.History, error) {
	return readStored(ctx, c, history.Name(pool), "the history of pool "+pool, history.Read)
}

// editRecord stores a pool's record if edit says that it has changed it. After a conflict it calls edit again.
func (c *clients) editRecord(ctx context.Context, pool string, edit func(*record.Record) (bool, error)) error {
	configMaps := c.core.CoreV1().ConfigMaps(api.Namespace)
	return retry.RetryOnConflict(retry.DefaultBackoff, func() error {
		cm, err := configMaps.Get(ctx, record.Name(pool), metav1.GetOptions{})
		if apierrors.IsNotFound(err) {
			return fmt.Errorf("it has had no rollout: %s", controllerHint)
		} else if err != nil {
			return err
		}
		rec, err := record.Read(cm)
		if err != nil {
			return err
		}
		if changed, err := edit(rec); !changed || err != nil {
			return err
		}
		if err = rec.Write(cm); err == nil {
			_, err = configMaps.Update(ctx, cm, metav1.UpdateOptions{})
		}
		return err
	})
}

func (c *clients) storePin(ctx context.Context, pool metav1.Object, pin record.Pin) error {
	configMaps := c.core.CoreV1().ConfigMaps(api.Namespace)
	cm, err := configMaps.Get(ctx, record.PinName(pool.GetName()), metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		cm = &corev1.ConfigMap{}
	} else if err != nil {
		return err
	}
	if earlier, err := record.ReadPin(cm); err == nil {
		pin.Undone = slices.Concat(pin.Undone, earlier.Undone)
	}
	pin.Undone = slices.DeleteFunc(slices.Compact(slices.Sorted(slices.Values(pin.Undone))), func(name string) bool { return name == "" || name == pin.Revision })
	cm.OwnerReferences = rollout.OwnedBy(pool)
	if err = pin.Write(cm, pool.GetName()); err == nil {
		_, err = record.Put(ctx, configMaps, cm)
	}
	return err
}
