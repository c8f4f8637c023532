package lab

import (
	"context"
	"fmt"
	"time"

	"github.com/kubelet-agent/kubelet-agent/internal/wake"
)

// awaitTimeout bounds every wait. Most take a second or two; this allows for a
// machine that is running several labs and a compiler.
const awaitTimeout = 4 * time.Minute

// Await repeats check until it passes, for at most four minutes.
func Await(ctx context.Context, what string, check func() error) error {
	ctx, cancel := context.WithTimeout(ctx, awaitTimeout)
	defer cancel()
	for began := time.Now(); ; {
		err := check()
		if err == nil {
			return nil
		}
		if !wake.Sleep(ctx, PollInterval(time.Since(began))) {
			return fmt.Errorf("waiting for %s (%w): %w", what, err, context.Cause(ctx))
		}
	}
}

// PollInterval spaces out the checks of a wait that has lasted so long, so that
// a short wait ends promptly and a long one costs little.
func PollInterval(waited time.Duration) time.Duration {
	return min(max(waited/4, 25*time.Millisecond), 500*time.Millisecond)
}
