package daemon

import (
	"context"
	"time"

	"github.com/kubelet-agent/kubelet-agent/agent/internal/txn"
)

// request is an admin's on its way to the loop. One of its channels gets one value.
type request struct {
	txn.Request
	refusal chan error
	outcome chan txn.Outcome
}

// serveApply waits for the outcome. If the caller leaves, the change goes on.
func (d *daemon) serveApply(ctx context.Context, wish txn.Request) (txn.Outcome, error) {
	r, requests := request{wish, make(chan error, 1), make(chan txn.Outcome, 1)}, d.requests
	for {
		select {
		case requests <- r:
			requests = nil
		case outcome := <-r.outcome:
			return outcome, nil
		case err := <-r.refusal:
			return txn.Outcome{}, err
		case <-ctx.Done():
			return txn.Outcome{}, ctx.Err()
		}
	}
}

func (d *daemon) submit(r request) {
	var err error
	if d.txn, err = d.txn.Submit(r.Request, time.Now()); err != nil {
		r.refusal <- err
		return
	}
	d.answer = r.outcome
}
