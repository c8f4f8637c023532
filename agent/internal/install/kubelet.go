package install

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"

	"github.com/kubelet-agent/kubelet-agent/agent/internal/host"
	"github.com/kubelet-agent/kubelet-agent/agent/internal/kubelet"
	"github.com/kubelet-agent/kubelet-agent/systemd"
)

// ErrNoKubeletUnit says that the host has no unit for the agent to look after.
var ErrNoKubeletUnit = errors.New("this host has no " + kubelet.Unit)

// Unsupported explains [ErrNoKubeletUnit] in a pod. Some kubelet has started the pod, so the unit
// cannot be merely late.
const Unsupported = "so its kubelet is started in another way, as by k3s, RKE2, k0s, MicroK8s or MicroShift. " +
	"kubelet-agent cannot heal or configure such a node; keep the DaemonSet off it"

// FindKubelet returns [ErrNoKubeletUnit] if the unit neither exists nor runs. One that is masked
// or broken passes: the agent is there to report it.
func (h Host) FindKubelet(ctx context.Context) error {
	unit, err := h.Systemd.Unit(ctx, kubelet.Unit)
	if err == nil && unit.LoadState == systemd.NotFound && unit.Down() {
		return ErrNoKubeletUnit
	}
	return err
}

// PodReadiness returns the check behind the pod's readiness probe. The agent must run, and must
// be able to serve the kubelet that probes.
func (h Host) PodReadiness() func(context.Context) error {
	// Once is enough. Later faults of the unit are for the agent to report, and must not hold
	// up the DaemonSet's rollout.
	var served atomic.Bool
	return func(ctx context.Context) error {
		if err := h.Ready(ctx); err != nil || served.Load() {
			return err
		}
		err := h.checkServed(ctx)
		served.Store(err == nil)
		return err
	}
}

func (h Host) checkServed(ctx context.Context) error {
	service, err := kubelet.ReadService(ctx, h.Systemd)
	if err != nil {
		return err
	}
	if service.Down() {
		return fmt.Errorf("%s is %s, so another kubelet runs this pod, and the agent can neither heal nor configure that one", kubelet.Unit, service.ActiveState)
	}
	if l := kubelet.ReadLayout(&host.Reader{FS: host.OS{}}, service, nil); l.Complete() && l.Kubeconfig == "" {
		return errors.New(kubelet.NoKubeconfig)
	}
	return nil
}
