package daemon

import (
	"context"
	"time"

	"go.uber.org/zap"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/kubelet-agent/kubelet-agent/agent/internal/cluster"
	"github.com/kubelet-agent/kubelet-agent/agent/internal/heal"
	"github.com/kubelet-agent/kubelet-agent/agent/internal/observe"
	"github.com/kubelet-agent/kubelet-agent/agent/internal/verdict"
	"github.com/kubelet-agent/kubelet-agent/internal/nodeview"
	"github.com/kubelet-agent/kubelet-agent/internal/wake"
)

// firstHeartbeat is how long a kubelet that has just started is given for one.
const firstHeartbeat = 20 * time.Second

// Inspection is what one look at the node has found.
type Inspection struct {
	observe.Snapshot
	Diagnosis heal.Diagnosis
	// Trouble is looked for only if the diagnosis has nothing against kubelet.
	Trouble nodeview.Trouble
}

// Inspect judges the node once, as a step would, and changes nothing. It needs no daemon.
func Inspect(ctx context.Context, sources observe.Sources, policy heal.Policy) (Inspection, error) {
	bootID, err := readBootID()
	if err != nil {
		return Inspection{}, err
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	client, woken := cluster.Start(ctx)
	o := observe.New(sources, nil, zap.NewNop(), woken.Send)
	defer o.Close()
	o.ProbeAtOnce()

	for ctx.Err() == nil {
		s, err := o.Snapshot(ctx)
		if err != nil {
			return Inspection{}, err
		}
		if s.Kubelet().Up() {
			o.AddRuntime(ctx, &s) // one look cannot see the socket vanish
		}
		found := diagnose(ctx, o, &s, policy, func(heal.Diagnosis) bool { return true })
		switch unproven := observe.ProvingTime - s.Now.Sub(s.Kubelet().ActiveEnter); {
		case s.Pending:
		case found.State != heal.Running || found.Code != "":
			return Inspection{Snapshot: s, Diagnosis: found}, nil
		case unproven > 0: // in a crash loop kubelet runs too, for a moment at a time
			s.Recheck = wake.Soonest(s.Recheck, unproven)
		default:
			if trouble, final := askCluster(ctx, client, o, &s, bootID); final {
				return Inspection{s, found, trouble}, nil
			}
		}
		woken.Wait(ctx, wake.Soonest(s.Recheck, time.Second))
	}
	return Inspection{}, ctx.Err()
}

// askCluster judges a node whose kubelet runs. A Node stays Ready for most of a minute after
// kubelet has fallen silent, so the Lease must show that this run of kubelet gets through.
func askCluster(ctx context.Context, client *cluster.Client, o *observe.Observer, s *observe.Snapshot, bootID string) (trouble nodeview.Trouble, final bool) {
	facts := verdict.Facts{Target: followLikeKubelet(client, *s), BootID: bootID}
	if s.Cluster = client.View(); !s.Cluster.Tried() {
		return trouble, false
	}
	if s.Cluster.Reachable && s.Cluster.Node != nil {
		lease, err := client.Lease(ctx)
		if err != nil && !apierrors.IsNotFound(err) {
			s.Cluster.Reachable, s.Cluster.Err = false, err
		}
		age := s.Now.Sub(s.Kubelet().ActiveEnter)
		facts.LeaseOverdue = lease.Overdue(s.Time) || lease.Renewed.Before(s.Time.Add(-age))
		if facts.LeaseOverdue && age < firstHeartbeat {
			return trouble, false
		}
	}
	return troubleOf(o, *s, facts)
}
