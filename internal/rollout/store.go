package rollout

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/go-logr/logr"
	mcfgv1 "github.com/openshift/api/machineconfiguration/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/resourceversion"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/kubelet-agent/kubelet-agent/internal/pool/plan"
	"github.com/kubelet-agent/kubelet-agent/internal/pool/record"
	"github.com/kubelet-agent/kubelet-agent/internal/resource"
)

// store keeps one pool's record in its ConfigMap.
type store struct {
	cached Cluster
	api    corev1client.ConfigMapInterface
	name   string

	// record is the latest that has been read or written, and meta its
	// ConfigMap's, which is empty if there is none.
	record *record.Record
	meta   metav1.ObjectMeta
	// lost is set while the ConfigMap is missing or cannot be read. It is then
	// put back from memory, so that no slot or proof is forgotten.
	lost    bool
	written time.Time
}

// load returns the pool's record, or nil if it has none.
func (s *store) load(ctx context.Context) (*record.Record, error) {
	cm, err := cachedOrLive(ctx, s.cached, s.api, s.name)
	switch {
	case apierrors.IsNotFound(err):
		s.meta, s.lost = metav1.ObjectMeta{}, true
		return s.record, nil
	case err != nil:
		return nil, fmt.Errorf("getting ConfigMap %s: %w", s.name, err)
	case !newer(cm.ResourceVersion, s.meta.ResourceVersion):
		return s.record, nil
	}
	rec, err := record.Read(cm)
	if errors.Is(err, record.ErrNewer) {
		return nil, err
	}
	s.meta, s.lost = cm.ObjectMeta, err != nil
	if err != nil {
		logr.FromContextOrDiscard(ctx).Error(err, "Replacing a damaged rollout record")
	} else {
		s.record = rec
	}
	return s.record, nil
}

// save stores the plan's record, unless that can wait for the time that it returns.
func (s *store) save(ctx context.Context, pool *mcfgv1.MachineConfigPool, next plan.Plan) (time.Duration, error) {
	if !s.urgent(next) {
		if s.record.Status.Equal(next.Record.Status) {
			return 0, nil
		}
		if wait := statusInterval - time.Since(s.written); wait > 0 {
			return wait, nil
		}
	}
	cm := &corev1.ConfigMap{ObjectMeta: s.meta}
	cm.Name, cm.ManagedFields = s.name, nil
	cm.OwnerReferences = OwnedBy(pool)
	err := next.Record.Write(cm)
	if err != nil {
		return 0, err
	}
	if cm, err = record.Put(ctx, s.api, cm); err != nil {
		return 0, err
	}
	s.record, s.meta, s.lost, s.written = next.Record, cm.ObjectMeta, false, time.Now()
	return 0, nil
}

// cachedOrLive asks the API server for a ConfigMap that the cache lacks, since the cache may only be behind.
func cachedOrLive(ctx context.Context, cached Cluster, live corev1client.ConfigMapInterface, name string) (*corev1.ConfigMap, error) {
	cm, err := cached.ConfigMap(ctx, name)
	if apierrors.IsNotFound(err) {
		return live.Get(ctx, name, metav1.GetOptions{})
	}
	return cm, err
}

// OwnedBy has an object deleted with its pool.
func OwnedBy(pool metav1.Object) []metav1.OwnerReference {
	return []metav1.OwnerReference{{APIVersion: mcfgv1.GroupVersion.String(), Kind: resource.KindPool, Name: pool.GetName(), UID: pool.GetUID()}}
}

// urgent reports whether the record must be written now. That is so before any
// holder is patched, even if nothing in it has changed: only a write that
// succeeds shows that the slot is still there.
func (s *store) urgent(next plan.Plan) bool {
	if s.record == nil || s.lost || !s.record.SameProgress(next.Record) {
		return true
	}
	was, is := s.record.Status, next.Record.Status
	return was.Phase != is.Phase || was.Inputs != is.Inputs || was.Pinned != is.Pinned ||
		slices.ContainsFunc(next.Patches, func(p plan.Patch) bool {
			_, holds := next.Record.Slots[p.Node]
			return holds
		})
}

// newer reports whether a is a later resource version than b, which may be empty.
// Versions go back only when etcd is restored, and the controller then starts over.
func newer(a, b string) bool {
	order, err := resourceversion.CompareResourceVersion(a, b)
	return order > 0 || err != nil && a != b
}
