package webhook

import (
	"context"
	"errors"
	"sync"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/json"
	"k8s.io/client-go/util/retry"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"github.com/kubelet-agent/kubelet-agent/api"
	"github.com/kubelet-agent/kubelet-agent/internal/pool/history"
	"github.com/kubelet-agent/kubelet-agent/internal/pool/record"
)

// deletionNoter notes who deletes a config, for the pools' histories. It denies nothing.
type deletionNoter struct {
	reader client.Reader
	writer client.Writer
	// mu keeps the deletions of one command from overtaking each other.
	mu sync.Mutex
}

func (n *deletionNoter) Handle(ctx context.Context, request admission.Request) admission.Response {
	var config metav1.PartialObjectMetadata
	err := json.Unmarshal(request.OldObject.Raw, &config)
	// A config counts as gone from the first request, whoever then removes its finalizers.
	if err == nil && config.DeletionTimestamp == nil && !ptr.Deref(request.DryRun, false) {
		n.mu.Lock()
		defer n.mu.Unlock()
		err = retry.OnError(retry.DefaultRetry, record.Overtaken, func() error {
			return n.note(ctx, history.Deletion{UID: config.UID, By: request.UserInfo.Username})
		})
	}
	if err != nil {
		log.FromContext(ctx).Error(err, "The history will not say who deleted a config", "config", request.Name)
	}
	return admission.Allowed("")
}

func (n *deletionNoter) note(ctx context.Context, deletion history.Deletion) error {
	cm := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: api.Namespace, Name: history.DeletionsName}}
	if err := n.reader.Get(ctx, client.ObjectKeyFromObject(cm), cm); client.IgnoreNotFound(err) != nil {
		return err
	}
	deletions, err := history.ReadDeletions(cm)
	if errors.Is(err, record.ErrNewer) { // what is missing or damaged is begun anew
		return err
	}
	if err := append(deletions, deletion).Write(cm); err != nil {
		return err
	}
	if cm.ResourceVersion == "" {
		return n.writer.Create(ctx, cm)
	}
	return n.writer.Update(ctx, cm)
}
