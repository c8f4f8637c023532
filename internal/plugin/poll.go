package plugin

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	utilnet "k8s.io/apimachinery/pkg/util/net"
)

const (
	// pollInterval is the interval at which the controller refreshes a record's status.
	// Polling a few small objects needs no care when the API server restarts,
	// as it may in a rollout to the control plane.
	pollInterval = time.Second
	// pollTimeout ends a poll that hangs on a connection to a server that has gone.
	pollTimeout = time.Minute
	// warmUp is how long an API server that is back may deny rights and resources that it has yet to load.
	warmUp = 30 * time.Second
)

// isTransient reports whether an error comes from an API server which may come back.
func isTransient(err error) bool {
	var status apierrors.APIStatus
	if errors.As(err, &status) {
		return status.Status().Code >= http.StatusInternalServerError || apierrors.IsTooManyRequests(err)
	}
	return errors.As(err, new(net.Error)) || errors.Is(err, io.ErrUnexpectedEOF) || utilnet.IsHTTP2ConnectionLost(err)
}

// optionalRequestTimeout bounds a request that a command can do without, and one that a shell's prompt waits for.
const optionalRequestTimeout = 5 * time.Second

// withTimeout applies a command's --timeout. One that is not positive sets no limit.
func withTimeout(ctx context.Context, timeout time.Duration) (context.Context, context.CancelFunc) {
	if timeout <= 0 {
		return ctx, func() {}
	}
	return context.WithTimeoutCause(ctx, timeout, fmt.Errorf("the timeout of %s has passed", timeout))
}
