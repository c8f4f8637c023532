package controller

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/leaderelection/resourcelock"
)

// storedLease is a Lease that a test can change behind the guard's back.
type storedLease struct {
	resourcelock.Interface
	record resourcelock.LeaderElectionRecord
	err    error
}

func (s *storedLease) Get(context.Context) (*resourcelock.LeaderElectionRecord, []byte, error) {
	if s.err != nil {
		return nil, nil, s.err
	}
	return new(s.record), nil, nil
}

func (s *storedLease) Update(_ context.Context, record resourcelock.LeaderElectionRecord) error {
	record.RenewTime.Time = record.RenewTime.Truncate(time.Microsecond)
	s.record = record
	return nil
}

func TestReplicaStartsOverOnlyIfEtcdMayHaveBeenRestored(t *testing.T) {
	renewal := func(term int, offset time.Duration) resourcelock.LeaderElectionRecord {
		return resourcelock.LeaderElectionRecord{LeaderTransitions: term, RenewTime: metav1.NewTime(time.Now().Add(offset))}
	}
	for name, c := range map[string]struct {
		change func(*storedLease)
		want   error
	}{
		"nothing changes":              {func(*storedLease) {}, nil},
		"it is renewed":                {func(s *storedLease) { s.record = renewal(3, time.Second) }, nil},
		"a new leader's clock is slow": {func(s *storedLease) { s.record = renewal(4, -time.Hour) }, nil},
		"a short outage":               {func(*storedLease) { time.Sleep(leaseRenewDeadline) }, nil},
		"an outage that goes on":       {func(s *storedLease) { time.Sleep(time.Hour); s.err = errors.New("refused") }, nil},
		"a long outage":                {func(*storedLease) { time.Sleep(leaseDuration) }, errLeaseUnseen},
		"an earlier renewal is back":   {func(s *storedLease) { s.record = renewal(3, -leaseRetryPeriod) }, errLeaseWentBack},
		"an earlier leader is back":    {func(s *storedLease) { s.record = renewal(2, time.Hour) }, errLeaseWentBack},
		"the backup has no Lease":      {func(s *storedLease) { s.err = apierrors.NewNotFound(coordinationv1.Resource("leases"), "") }, errLeaseDeleted},
	} {
		for _, role := range []string{"leader", "standby"} {
			t.Run(name+"/"+role, func(t *testing.T) {
				synctest.Test(t, func(t *testing.T) {
					lease := &storedLease{record: renewal(3, 0)}
					guard := newRestoreGuard(lease)
					if role == "leader" {
						_ = guard.Update(t.Context(), renewal(3, time.Nanosecond))
					} else {
						_, _, _ = guard.Get(t.Context())
					}
					c.change(lease)
					_, _, _ = guard.Get(t.Context())

					ctx, cancel := context.WithTimeout(t.Context(), time.Second)
					defer cancel()
					if err := guard.wait(ctx); !errors.Is(err, c.want) || errors.Is(err, errStartOver) != (c.want != nil) {
						t.Errorf("got %v, want %v", err, c.want)
					}
					// The other replicas must find the Lease as this one found it.
					_ = guard.Update(t.Context(), renewal(9, 0))
					if written := lease.record.LeaderTransitions == 9; written != (c.want == nil) {
						t.Errorf("the Lease was written: %t", written)
					}
				})
			})
		}
	}
}
