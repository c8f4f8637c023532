package plugin

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/kubelet-agent/kubelet-agent/internal/cli"
	"github.com/kubelet-agent/kubelet-agent/internal/pool/record"
	"github.com/kubelet-agent/kubelet-agent/internal/wake"
)

func allEnded(pools []poolStatus) bool {
	return !slices.ContainsFunc(pools, func(s poolStatus) bool { return !s.Phase.Ended() && s.Wait.Code != record.CodeBlockedByPool })
}

// finalError ends a watch at once.
type finalError struct{ error }

// watch shows what look finds until every pool's rollout has ended. It fails unless each has succeeded.
func watch(cmd *cobra.Command, output *cli.Output, timeout time.Duration, succeeded func(poolStatus) bool, look func(context.Context) (overview, error)) error {
	ctx, cancel := withTimeout(cmd.Context(), timeout)
	defer cancel()
	out := cmd.OutOrStdout()
	if output.JSON {
		out = cmd.ErrOrStderr()
	}
	line := &progress{printer: newPrinter(out), said: map[string]string{}}
	result, err := follow(ctx, look, line)
	line.end()
	if err != nil {
		return err
	}
	return show(cmd, output, result, !slices.ContainsFunc(result.Pools, func(s poolStatus) bool { return !succeeded(s) }))
}

// follow polls until every pool's rollout has ended. Once a poll has succeeded,
// it survives an unreachable API server.
func follow(ctx context.Context, look func(context.Context) (overview, error), line *progress) (overview, error) {
	var last []poolStatus
	var away time.Time
	for {
		lookCtx, cancel := context.WithTimeout(ctx, pollTimeout)
		f, err := look(lookCtx)
		cancel()
		switch {
		case err == nil && allEnded(f.Pools):
			return f, nil
		case err == nil:
			last = f.Pools
			line.update(last, time.Now())
		case ctx.Err() != nil:
		case last != nil && isTransient(err):
			away = time.Now()
			line.trouble(err)
		case errors.As(err, new(finalError)), time.Since(away) > warmUp:
			return f, err
		}
		if !wake.Sleep(ctx, pollInterval) {
			return f, fmt.Errorf("%w, and the rollout goes on; %s", context.Cause(ctx), summary(last, time.Now()))
		}
	}
}
