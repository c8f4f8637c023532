package controller

import (
	"os"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/uuid"
	coordinationv1client "k8s.io/client-go/kubernetes/typed/coordination/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/events"
	"k8s.io/client-go/tools/leaderelection/resourcelock"

	"github.com/kubelet-agent/kubelet-agent/api"
	"github.com/kubelet-agent/kubelet-agent/internal/names"
)

// A leader that stops gives up its Lease, and a standby takes it at its next
// try. Only after a crash must the Lease run out.
const (
	leaseDuration      = 15 * time.Second
	leaseRenewDeadline = 10 * time.Second
	leaseRetryPeriod   = 2 * time.Second
)

// electionEvents gives a lock, which knows only the old Events API, a recorder of the new one.
type electionEvents struct{ events.EventRecorder }

func (e electionEvents) Eventf(lease runtime.Object, kind, reason, format string, args ...any) {
	e.EventRecorder.Eventf(lease, nil, kind, reason, "Elect", format, args...)
}

// newLeaseLock returns the lock that controller-runtime would make for itself.
func newLeaseLock(config *rest.Config) (*resourcelock.LeaseLock, error) {
	host, err := os.Hostname()
	if err != nil {
		return nil, err
	}
	config = rest.AddUserAgent(rest.CopyConfig(config), "leader-election")
	config.Timeout = leaseRenewDeadline / 2 // one request that hangs must not cost the Lease
	leases, err := coordinationv1client.NewForConfig(config)
	if err != nil {
		return nil, err
	}
	return &resourcelock.LeaseLock{
		LeaseMeta:  metav1.ObjectMeta{Namespace: api.Namespace, Name: names.Controller},
		Client:     leases,
		LockConfig: resourcelock.ResourceLockConfig{Identity: host + "_" + string(uuid.NewUUID())},
	}, nil
}
