package wake

import (
	"context"
	"testing"
	"testing/synctest"
	"time"
)

func TestManySignalsCountAsOne(t *testing.T) {
	signal := NewSignal()
	signal.Send()
	signal.Send()
	if len(signal) != 1 {
		t.Errorf("%d signals are waiting", len(signal))
	}
}

func TestATaskHasItsResultByTheTimeItWakes(t *testing.T) {
	release, woken := make(chan struct{}), NewSignal()
	task := After(func() int { <-release; return 7 }, woken.Send)
	if _, done := task.Result(); done {
		t.Error("it is done before its work is")
	}
	close(release)
	<-woken
	if value, done := task.Result(); !done || value != 7 {
		t.Errorf("got %d, %t", value, done)
	}
}

func TestASleepEndsWithItsContext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		if short, long := Sleep(ctx, time.Second), Sleep(ctx, time.Hour); !short || long {
			t.Errorf("slept to the end: a second, %t; an hour, %t", short, long)
		}
	})
}

func TestZeroIsNeverTheFirst(t *testing.T) {
	if got := Soonest(0, time.Minute, time.Second, 0); got != time.Second || Soonest(0, 0) != 0 {
		t.Errorf("the soonest is %v", got)
	}
	var never time.Time
	now := time.Now()
	if got := Earliest(never, now.Add(time.Second), now, never); !got.Equal(now) || !Earliest(never).IsZero() {
		t.Errorf("the earliest is %v", got)
	}
}
