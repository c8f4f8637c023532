package daemon

import (
	"context"
	"fmt"

	"go.uber.org/zap"

	"github.com/kubelet-agent/kubelet-agent/agent/internal/txn"
)

// transact lets the transaction decide, with all that it asks to know, and carries that out.
func (d *daemon) transact(ctx context.Context, s *txn.Snapshot) {
	next, todo := txn.Next(d.txn, *s)
	for s.Err == nil {
		var grown bool
		if grown, s.Err = d.observer.Answer(ctx, &s.Snapshot, next.Query); !grown && s.Err == nil && !d.answerOutlook(ctx, s, next.OutlookOf) {
			break
		}
		next, todo = txn.Next(d.txn, *s)
	}
	d.txn = next.After(todo, func(a txn.Action) error { return d.execute(ctx, *s, a) })

	err := d.txn.Status().Err
	if text := fmt.Sprint(err); text != d.loggedErr {
		if d.loggedErr = text; err != nil && ctx.Err() == nil {
			d.log.Warn("the agent is held up; trying again", zap.Error(err))
		}
	}
}

func (d *daemon) execute(ctx context.Context, s txn.Snapshot, action txn.Action) error {
	switch a := action.(type) {
	case txn.Report:
		d.record(a.Event)
	case txn.Log:
		d.log.Info(a.Line)
	case txn.Answer:
		d.ended = &a.Outcome
	default:
		return d.node.Apply(ctx, d.seen(s), action)
	}
	return nil
}
