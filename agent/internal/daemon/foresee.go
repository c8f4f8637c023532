package daemon

import (
	"context"
	"errors"
	"fmt"
	"time"

	"go.uber.org/zap"
	corev1 "k8s.io/api/core/v1"

	"github.com/kubelet-agent/kubelet-agent/agent/internal/cluster"
	"github.com/kubelet-agent/kubelet-agent/agent/internal/forecast"
	"github.com/kubelet-agent/kubelet-agent/agent/internal/observe"
	"github.com/kubelet-agent/kubelet-agent/agent/internal/txn"
	"github.com/kubelet-agent/kubelet-agent/api"
	"github.com/kubelet-agent/kubelet-agent/internal/nodeplan"
	"github.com/kubelet-agent/kubelet-agent/internal/nodeview"
)

// Foresee says what the node would do with a revision, and changes nothing. It needs no daemon,
// so a question can neither delay a change nor show on the Node.
func Foresee(ctx context.Context, sources observe.Sources, q nodeplan.Question) (nodeplan.Answer, error) {
	revision, err := api.DecodeRevision(q.Name, q.Content)
	if err != nil {
		return nodeplan.Answer{}, err
	}
	record, err := ReadRecord(sources.FS)
	if err != nil {
		return nodeplan.Answer{}, err
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	client, woken := cluster.Start(ctx)
	o := observe.New(sources, client, zap.NewNop(), woken.Send)
	defer o.Close()

	f := foreseer{
		observer: o, record: record, entry: txn.Entry{Attempt: api.Attempt{Revision: q.Name}, Revision: revision}, disruption: q.Disruption,
		obstacles: func(next txn.Entry) []api.Finding {
			return forecast.Obstacles(ctx, sources.Systemd, Forecasted(record.Running()), Forecasted(next))
		},
	}
	for ctx.Err() == nil {
		s, err := o.Snapshot(ctx)
		switch {
		case err != nil:
			return nodeplan.Answer{}, err
		case s.Cluster.Err != nil:
			return nodeplan.Answer{}, fmt.Errorf("reading the node's pods: %w", s.Cluster.Err)
		case s.Pending:
		case !s.Kubelet().Up():
			return nodeplan.Answer{}, errors.New("kubelet is not running")
		case !s.Cluster.Reachable:
			followLikeKubelet(client, s)
		default:
			if answer, err := f.decide(ctx, txn.Snapshot{Snapshot: s}); err != nil || answer.Action != "" {
				return answer, err
			}
		}
		woken.Wait(ctx, time.Second)
	}
	return nodeplan.Answer{}, ctx.Err()
}

type foreseer struct {
	observer   *observe.Observer
	record     txn.Record
	entry      txn.Entry
	disruption api.Disruption
	obstacles  func(next txn.Entry) []api.Finding
}

// decide returns an answer with no action while the pods have yet to be read.
func (f foreseer) decide(ctx context.Context, s txn.Snapshot) (nodeplan.Answer, error) {
	for {
		found := txn.Foresee(f.record, s, f.entry, f.disruption)
		grown, err := f.observer.Answer(ctx, &s.Snapshot, found.Query)
		switch {
		case err != nil:
			return nodeplan.Answer{}, err
		case s.Config.Err != nil:
			return nodeplan.Answer{}, fmt.Errorf("reading the base config: %w", s.Config.Err)
		case grown:
		case found.OutlookOf != nil && s.Outlook == nil:
			s.Outlook = &txn.Outlook{}
			// A check takes a second of CPU, and the daemon has kept the Node true to its last.
			if nodeview.Condition(s.Cluster.Node, api.ConditionKubeletRestartAtRisk).Status != corev1.ConditionFalse {
				s.Outlook.Obstacles = f.obstacles(*found.OutlookOf)
			}
		default:
			return found.Answer, nil
		}
	}
}
