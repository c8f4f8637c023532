package rollout

import (
	"context"
	"errors"
	"maps"
	"time"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/kubelet-agent/kubelet-agent/api"
	"github.com/kubelet-agent/kubelet-agent/internal/kubeletconfig"
	"github.com/kubelet-agent/kubelet-agent/internal/pool/history"
	"github.com/kubelet-agent/kubelet-agent/internal/pool/plan"
	"github.com/kubelet-agent/kubelet-agent/internal/pool/record"
)

// historyRetry spaces the tries of a history that cannot be written. No rollout waits for it.
const historyRetry = 5 * time.Second

// historyWriter keeps a pool's history in step with its record.
type historyWriter struct {
	api      corev1client.ConfigMapInterface
	revision func(context.Context, string) (api.Revision, error)
	// written sums up what the stored history rests on, so that most syncs need not read it.
	written historyBasis
}

type historyBasis struct {
	inputs, pinned string
	progress       history.Progress
}

// update returns when to try again, or zero.
func (w *historyWriter) update(ctx context.Context, pool Pool, in plan.Input, rec *record.Record) time.Duration {
	basis := historyBasis{pool.Inputs, rec.Status.Pinned, history.ProgressOf(rec)}
	if basis == w.written || rec.Target == "" {
		return 0
	}
	switch err := w.write(ctx, pool, in, basis.progress); {
	case record.Overtaken(err):
		return afterConflict
	case err != nil:
		logr.FromContextOrDiscard(ctx).Error(err, "The pool's history is out of date")
		return historyRetry
	}
	w.written = basis
	return 0
}

func (w *historyWriter) write(ctx context.Context, pool Pool, in plan.Input, progress history.Progress) error {
	cm, err := w.get(ctx, history.Name(in.Pool))
	if err != nil {
		return err
	}
	h, err := history.Read(cm)
	if errors.Is(err, record.ErrNewer) {
		return err
	} else if err != nil {
		logr.FromContextOrDiscard(ctx).Error(err, "Beginning a damaged history anew")
	}
	moment := history.Moment{
		Time: in.Now, Progress: progress, Pin: in.Pin,
		Changes: func(from, to string) []kubeletconfig.Change { return w.changes(ctx, from, to) },
		Deletions: func() history.Deletions {
			cm, _ := w.get(ctx, history.DeletionsName) // the deletion is noted all the same, with no name
			deletions, _ := history.ReadDeletions(cm)
			return deletions
		},
	}
	if in.Target != "" { // refused configs have changed nothing yet
		moment.Origins = &pool.Origins
	}
	before := cm.Data
	if err := h.With(moment).Write(cm); err != nil || maps.Equal(before, cm.Data) {
		return err
	}
	cm.OwnerReferences = OwnedBy(pool.Object)
	_, err = record.Put(ctx, w.api, cm)
	return err
}

// get returns an empty ConfigMap for one that does not exist, and also with an error.
func (w *historyWriter) get(ctx context.Context, name string) (*corev1.ConfigMap, error) {
	cm, err := w.api.Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		cm = &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: name}}
	}
	if apierrors.IsNotFound(err) {
		err = nil
	}
	return cm, err
}

// changes returns none if a revision cannot be read.
func (w *historyWriter) changes(ctx context.Context, from, to string) []kubeletconfig.Change {
	before, errBefore := w.revision(ctx, from)
	after, errAfter := w.revision(ctx, to)
	changes, err := kubeletconfig.DiffRevisions(before, after, kubeletconfig.Size{})
	if err := errors.Join(errBefore, errAfter, err); err != nil {
		logr.FromContextOrDiscard(ctx).Error(err, "The pool's history will not say which fields have changed")
		return nil
	}
	return changes
}
