package probe

import (
	"context"
	"time"

	"github.com/go-logr/logr"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubelet-agent/kubelet-agent/internal/names"
	"github.com/kubelet-agent/kubelet-agent/internal/wake"
)

const (
	nameLabel     = "app.kubernetes.io/name"
	sweepInterval = time.Minute
)

// remove deletes a pod at once, also when its probe has been called off or its node is dead.
func (p *Prober) remove(ctx context.Context, name string) {
	defer p.live.Delete(name)
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), requestTimeout)
	defer cancel()
	err := p.Client.CoreV1().Pods(names.ProbeNamespace).Delete(ctx, name, *metav1.NewDeleteOptions(0))
	if err != nil && !apierrors.IsNotFound(err) {
		logr.FromContextOrDiscard(ctx).Error(err, "Leaving a probe pod for the next sweep", "pod", name)
	}
}

// Sweep removes the pods that a crash or an outage has left behind, until ctx ends. Only
// the leader may run it.
func (p *Prober) Sweep(ctx context.Context) error {
	for {
		list, err := p.Client.CoreV1().Pods(names.ProbeNamespace).List(ctx,
			metav1.ListOptions{LabelSelector: nameLabel + "=" + names.ProbeNamespace, ResourceVersion: "0"})
		for i := 0; err == nil && i < len(list.Items); i++ {
			if _, inUse := p.live.Load(list.Items[i].Name); !inUse {
				p.remove(ctx, list.Items[i].Name)
			}
		}
		if !wake.Sleep(ctx, sweepInterval) {
			return nil
		}
	}
}
