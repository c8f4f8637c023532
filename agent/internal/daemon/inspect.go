package daemon

import (
	"context"
	"time"

	"go.uber.org/zap"

	"github.com/kubelet-agent/kubelet-agent/agent/internal/heal"
	"github.com/kubelet-agent/kubelet-agent/agent/internal/observe"
	"github.com/kubelet-agent/kubelet-agent/internal/wake"
)

// Inspect diagnoses the node once, as a step would, and changes nothing. It needs no daemon.
func Inspect(ctx context.Context, sources observe.Sources, policy heal.Policy) (observe.Snapshot, heal.Diagnosis, error) {
	woken := wake.NewSignal()
	o := observe.New(sources, nil, zap.NewNop(), woken.Send)
	defer o.Close()
	o.ProbeAtOnce()
	for {
		s, err := o.Snapshot(ctx)
		if err != nil {
			return s, heal.Diagnosis{}, err
		}
		if found := diagnose(o, &s, policy, func(heal.Diagnosis) bool { return true }); !s.Pending {
			return s, found, nil
		}
		select {
		case <-woken:
		case <-time.After(wake.Soonest(s.Recheck, time.Second)):
		case <-ctx.Done():
			return s, heal.Diagnosis{}, ctx.Err()
		}
	}
}
