package controller

import (
	"context"
	"errors"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/tools/leaderelection/resourcelock"
)

var (
	errLeaseWentBack = errors.New("the leader's Lease has gone back in time, as it does when etcd is restored")
	errLeaseDeleted  = errors.New("the leader's Lease is gone, perhaps because etcd was restored")
	errLeaseUnseen   = errors.New("the leader's Lease was out of reach for long enough to hide a restore of etcd")
)

// restoreGuard is a leader election lock that notices a restore of etcd.
//
// A restore takes resource versions and generations back, and then uses them
// again. A watch that resumes from a later version stays silent, and whatever
// the controller remembers looks newer than the truth. No error says so, and
// the only complete fix is to start over.
//
// The Lease shows a restore at no extra cost, since every replica reads or
// writes it every few seconds. A replica that finds an old Lease never writes
// it again, and a fresh replica waits for leaseDuration before it does. So
// every replica either sees the old Lease too, or has not seen any for that long.
type restoreGuard struct {
	resourcelock.Interface

	// last is the Lease as it was at lastSeen. Only the elector uses them.
	last     resourcelock.LeaderElectionRecord
	lastSeen time.Time

	// tripped ends when the controller must start over, and its cause says why.
	tripped context.Context
	trip    context.CancelCauseFunc
}

func newRestoreGuard(lock resourcelock.Interface) *restoreGuard {
	g := &restoreGuard{Interface: lock}
	g.tripped, g.trip = context.WithCancelCause(context.Background())
	return g
}

// wait returns errStartOver once etcd may have been restored, or nil when ctx ends.
func (g *restoreGuard) wait(ctx context.Context) error {
	select {
	case <-g.tripped.Done():
		return fmt.Errorf("%w; %w", context.Cause(g.tripped), errStartOver)
	case <-ctx.Done():
		return nil
	}
}

func (g *restoreGuard) Get(ctx context.Context) (*resourcelock.LeaderElectionRecord, []byte, error) {
	record, raw, err := g.Interface.Get(ctx)
	switch {
	case g.lastSeen.IsZero():
	case apierrors.IsNotFound(err):
		g.trip(errLeaseDeleted)
	case err != nil:
	case precedes(*record, g.last):
		g.trip(errLeaseWentBack)
	case time.Since(g.lastSeen) >= leaseDuration:
		g.trip(errLeaseUnseen)
	}
	if why := context.Cause(g.tripped); why != nil {
		return nil, nil, why
	}
	if err == nil {
		g.last, g.lastSeen = *record, time.Now()
	}
	return record, raw, err
}

func (g *restoreGuard) Create(ctx context.Context, record resourcelock.LeaderElectionRecord) error {
	return g.write(ctx, g.Interface.Create, record)
}

func (g *restoreGuard) Update(ctx context.Context, record resourcelock.LeaderElectionRecord) error {
	return g.write(ctx, g.Interface.Update, record)
}

func (g *restoreGuard) write(ctx context.Context, send func(context.Context, resourcelock.LeaderElectionRecord) error, record resourcelock.LeaderElectionRecord) error {
	if why := context.Cause(g.tripped); why != nil {
		return why
	}
	err := send(ctx, record)
	if err == nil {
		g.last, g.lastSeen = record, time.Now()
	}
	return err
}

// precedes compares times only within one leader's term, because two leaders'
// clocks may differ. The API server stores whole microseconds.
func precedes(a, b resourcelock.LeaderElectionRecord) bool {
	if a.LeaderTransitions != b.LeaderTransitions {
		return a.LeaderTransitions < b.LeaderTransitions
	}
	return a.RenewTime.UnixMicro() < b.RenewTime.UnixMicro()
}
