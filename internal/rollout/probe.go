package rollout

import (
	"context"
	"sync/atomic"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubelet-agent/kubelet-agent/internal/pool/plan"
	"github.com/kubelet-agent/kubelet-agent/internal/wake"
)

// reprobePause spaces the tries of a probe that could not be run.
const reprobePause = 5 * time.Second

// probeRunner runs a pool's one probe beside its syncs, which must not wait for a pod.
type probeRunner struct {
	run  func(context.Context, []metav1.OwnerReference, plan.Probe) plan.ProbeResult
	wake func(pool string)

	wanted plan.Probe
	cancel context.CancelFunc
	// latest is each probe's own, so that one which has been ended cannot speak for the next.
	latest *atomic.Pointer[plan.ProbeResult]
}

func (r *probeRunner) result() *plan.ProbeResult {
	if r.latest == nil {
		return nil
	}
	return r.latest.Load()
}

// follow makes wanted the probe that runs, if it is not nil.
func (r *probeRunner) follow(ctx context.Context, pool metav1.Object, wanted *plan.Probe) {
	if wanted != nil && *wanted == r.wanted {
		return
	}
	if r.stop(); wanted == nil || r.run == nil {
		return
	}
	ctx, r.cancel = context.WithCancel(ctx)
	r.wanted, r.latest = *wanted, new(atomic.Pointer[plan.ProbeResult])
	latest, owner, name := r.latest, OwnedBy(pool), pool.GetName()
	go func() {
		for {
			result := r.run(ctx, owner, *wanted)
			latest.Store(&result)
			if r.wake(name); result.Outcome != plan.NotRun || !wake.Sleep(ctx, reprobePause) {
				return
			}
		}
	}()
}

func (r *probeRunner) stop() {
	if r.cancel != nil {
		r.cancel()
	}
	r.wanted, r.cancel, r.latest = plan.Probe{}, nil, nil
}
