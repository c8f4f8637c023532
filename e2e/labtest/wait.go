package labtest

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/kubelet-agent/kubelet-agent/internal/dev/lab"
)

// Patience is how long [Eventually] waits: enough for a busy machine.
const Patience = 2 * time.Minute

// Eventually repeats check until it passes, and ends the test with its last
// error if it has not within [Patience].
func Eventually(t testing.TB, what string, check func() error) {
	t.Helper()
	EventuallyWithin(t, Patience, what, check)
}

// EventuallyWithin is [Eventually] for what is meant to take long.
func EventuallyWithin(t testing.TB, limit time.Duration, what string, check func() error) {
	t.Helper()
	for began := time.Now(); ; time.Sleep(lab.PollInterval(time.Since(began))) {
		err := check()
		if err == nil {
			return
		}
		if time.Since(began) > limit {
			t.Fatalf("waited %v for %s: %v", limit, what, err)
		}
	}
}

// Consistently ends the test if check fails at any time in the period.
func Consistently(t testing.TB, period time.Duration, what string, check func() error) {
	t.Helper()
	const interval = 250 * time.Millisecond
	for began := time.Now(); ; time.Sleep(interval) {
		if err := check(); err != nil {
			t.Fatalf("%s held for only %v: %v", what, time.Since(began).Round(time.Millisecond), err)
		}
		if time.Since(began) > period {
			return
		}
	}
}

// Says reports the phrases that text lacks.
func Says(text string, phrases ...string) error {
	var errs []error
	for _, phrase := range phrases {
		if !strings.Contains(text, phrase) {
			errs = append(errs, fmt.Errorf("%q is not in %q", phrase, text))
		}
	}
	return errors.Join(errs...)
}
