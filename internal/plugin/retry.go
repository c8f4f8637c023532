package plugin

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubelet-agent/kubelet-agent/api"
	"github.com/kubelet-agent/kubelet-agent/internal/cli"
	"github.com/kubelet-agent/kubelet-agent/internal/pool/record"
)

type retried struct {
	Pool    string `json:"pool"`
	Retried bool   `json:"retried"`
	Target  string `json:"target"`
	Attempt int64  `json:"attempt"`
	// Unpinned says that an undo has been ended. Target and Attempt are not known then.
	Unpinned bool `json:"unpinned,omitempty"`
}

func retryCommand(c *cluster) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "retry POOL",
		Short: "Let a halted pool try the same revision again",
		Long: `Let a halted pool try the same revision again, after you have fixed what made a
node refuse it or roll it back. A corrected config needs no retry.

After an undo, this ends the pin, and the pool follows its configs again.
A pool in which nothing has gone wrong is left as it is.`,
		Example: `  kubectl kubelet retry worker
  kubectl kubelet status worker --watch`,
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: c.complete(poolNames),
	}
	output := cli.AddOutputFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		clients, err := c.connectToPool(cmd.Context(), args[0])
		if err != nil {
			return err
		}
		result, err := clients.unpin(cmd.Context(), args[0])
		if err == nil && !result.Unpinned {
			result, err = clients.retry(cmd.Context(), args[0])
		}
		if err != nil {
			return fmt.Errorf("retrying pool %s: %w", args[0], err)
		}
		return show(cmd, output, result, true)
	}
	return cmd
}

// unpin ends an undo. The controller then begins a new attempt at what the configs render.
func (c *clients) unpin(ctx context.Context, pool string) (retried, error) {
	err := c.core.CoreV1().ConfigMaps(api.Namespace).Delete(ctx, record.PinName(pool), metav1.DeleteOptions{})
	if apierrors.IsForbidden(err) { // a plain retry needs rights only to the record
		if rec, _ := c.record(ctx, pool); rec != nil && rec.Status.Pinned == "" {
			return retried{}, nil
		}
	}
	return retried{Pool: pool, Retried: true, Unpinned: err == nil}, ignoreNotFound(err)
}

func (c *clients) retry(ctx context.Context, pool string) (result retried, err error) {
	err = c.editRecord(ctx, pool, func(rec *record.Record) (bool, error) {
		if rec.Status.Phase == record.PhaseInvalid && rec.Halt == nil {
			return false, fmt.Errorf("only a correction helps: %s", cmp.Or(rec.Status.RenderError, rec.Status.Message))
		}
		troubled := retryHelps(rec)
		if troubled {
			rec.Retry()
		}
		result = retried{Pool: pool, Retried: troubled, Target: rec.Target, Attempt: rec.Attempt}
		return troubled, nil
	})
	return result, err
}

// retryHelps is false for a healthy rollout, whose soak a new attempt would only begin again.
func retryHelps(rec *record.Record) bool {
	stuck := func(n record.Note) bool {
		return n.Code == record.CodePodsUnwell || n.Code == record.CodeSlow || n.Code == record.CodeWentDown
	}
	s := rec.Status
	mayBeUnsaid := s.MoreNotes > 0 && len(rec.Slots) > 0 && s.Phase != record.PhaseSoaking
	return rec.Halt != nil || s.Counts.Degraded > 0 || len(rec.PassedOver)+len(rec.Down) > 0 || slices.ContainsFunc(s.Notes, stuck) || mayBeUnsaid
}

func (r retried) print(p printer) {
	if !r.Retried {
		p.linef(plain, "pool %s: nothing has failed, so there is nothing to retry", r.Pool)
		return
	}
	if r.Unpinned {
		p.linef(plain, "pool %s: the undo has ended, and the pool follows its configs again", r.Pool)
	} else {
		p.linef(plain, "pool %s: trying %s again, as attempt %d", r.Pool, r.Target, r.Attempt)
	}
	p.linef(plain, "Follow it with: kubectl kubelet status %s --watch", r.Pool)
}
