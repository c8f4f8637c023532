package install

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"sync/atomic"
	"time"
)

const (
	// Each try of a broken release takes the old agent away for some seconds, so
	// tries soon become rare.
	firstRetry = 30 * time.Second
	lastRetry  = time.Hour

	probeTimeout = 4 * time.Second // within the DaemonSet's
)

// Pod is the life of the DaemonSet's container. It never exits on a failure,
// because kubelet would then repeat the task every few seconds: it stays unready,
// which is what stops the DaemonSet's rollout.
type Pod struct {
	// Task is repeated until it succeeds.
	Task func(context.Context) error
	// Ready, if set, must also hold from then on.
	Ready func(context.Context) error
	Logf  func(format string, args ...any)
}

// Run does the task, and answers at /readyz until ctx ends.
func (p Pod) Run(ctx context.Context, listener net.Listener) error {
	var outcome atomic.Pointer[error]
	outcome.Store(new(errors.New("still at work")))

	// Kubelet's Event about a failed probe has only the status code, so the log must have the reason.
	var logged atomic.Value
	mux := http.NewServeMux()
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, r *http.Request) {
		err := *outcome.Load()
		if err == nil && p.Ready != nil {
			ctx, cancel := context.WithTimeout(r.Context(), probeTimeout)
			defer cancel()
			err = p.Ready(ctx)
			if text := fmt.Sprint(err); logged.Swap(text) != text && err != nil {
				p.Logf("not ready: %s", text)
			}
		}
		if err != nil {
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
		}
	})
	server := &http.Server{Handler: mux, ReadHeaderTimeout: probeTimeout}
	defer server.Close()
	served := make(chan error, 1)
	go func() { served <- server.Serve(listener) }()

	for delay := firstRetry; ; delay = min(2*delay, lastRetry) {
		err := p.Task(ctx)
		outcome.Store(&err)
		var retry <-chan time.Time
		if err != nil {
			p.Logf("error: %v; trying again in %s", err, delay)
			retry = time.After(delay)
		}
		select {
		case <-retry:
		case <-ctx.Done():
			return nil
		case err := <-served:
			return fmt.Errorf("answering the readiness probe: %w", err)
		}
	}
}
