package plugin

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	authenticationv1 "k8s.io/api/authentication/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/retry"

	"github.com/kubelet-agent/kubelet-agent/api"
	"github.com/kubelet-agent/kubelet-agent/internal/cli"
	"github.com/kubelet-agent/kubelet-agent/internal/pool/history"
	"github.com/kubelet-agent/kubelet-agent/internal/pool/record"
)

func undoCommand(c *cluster) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "undo POOL [--to REVISION]",
		Short: "Take a pool back to its previous good revision, and wait for its nodes",
		Long: `Take a pool back to its previous good revision, and wait for its nodes.

An undo goes ahead in a paused pool, and nodes that are unavailable for another reason
do not count against maxUnavailable. If the controller is down, this command does the
controller's work, drains included, with your rights; then it must keep running until
the end. Otherwise the undo goes on if you stop the command.

The pool stays pinned to that revision, so a tool that puts the bad config back changes
nothing. The pin ends when the configs come to a revision that is neither the bad one
nor the pinned one. "kubectl kubelet retry" ends it too.

If the pool's last change was itself a revert or an undo, this completes that change.
To go further back, name a revision. The exit status is 0 once every node has it.`,
		Example: `  kubectl kubelet undo worker

  kubectl kubelet history worker
  kubectl kubelet undo worker --to 3f9a12c4`,
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: c.complete(poolNames),
	}
	output := cli.AddOutputFlag(cmd)
	to := cmd.Flags().String("to", "", `a revision from the history: its name, the start of its hash, or "empty"`)
	timeout := cmd.Flags().Duration("timeout", 0, "stop waiting after this long; 0 means never")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if *timeout < 0 {
			return cli.Usagef("--timeout takes a positive duration")
		}
		ctx, pool := cmd.Context(), args[0]
		clients, err := c.connectToPool(ctx, pool)
		if err != nil {
			return err
		}
		pin, err := clients.undo(ctx, pool, *to)
		if err != nil {
			return fmt.Errorf("undoing pool %s: %w", pool, err)
		}
		say := newPrinter(cmd.ErrOrStderr())
		target := pin.Revision
		if api.IsEmptyRevisionName(target) {
			target += " (empty)"
		}
		say.linef(plain, "pool %s: going back to %s", pool, target)
		return watch(cmd, output, *timeout, poolStatus.arrived, newUndoer(clients, pool, pin, say).look)
	}
	return cmd
}

// undo stores the pin, and lets a pool that is in trouble try again.
func (c *clients) undo(ctx context.Context, pool, to string) (record.Pin, error) {
	rec, err := c.record(ctx, pool)
	if err != nil {
		return record.Pin{}, err
	} else if rec == nil || rec.Target == "" {
		return record.Pin{}, errors.New("it has had no rollout: " + controllerHint)
	}
	pin := record.Pin{By: c.whoAmI(ctx), At: time.Now().UTC().Truncate(time.Second)}
	earlier, _ := c.pin(ctx, pool) // one that cannot be read is replaced
	switch {
	case to == "" && earlier != nil:
		pin.Revision = earlier.Revision
	case to == "":
		pin.Revision, err = previousRevision(pool, rec)
	default:
		h, _ := c.history(ctx, pool) // without it, only the record's revisions can be named
		pin.Revision, err = findRevision(pool, to, rec, h)
	}
	if err != nil {
		return pin, err
	}
	if _, err := c.revision(ctx, pin.Revision); err != nil {
		return pin, fmt.Errorf("%w; only the last ten revisions are kept", err)
	}
	present, err := c.present(ctx)
	if err != nil {
		return pin, err
	}
	pin.Undone = []string{rec.Target, rec.Left, present.Render(pool).Name}
	object, err := c.dynamic.Resource(poolResource).Get(ctx, pool, metav1.GetOptions{})
	if err != nil {
		return pin, err
	}
	err = retry.OnError(retry.DefaultBackoff, record.Overtaken, func() error { return c.storePin(ctx, object, pin) })
	if err != nil || rec.Target != pin.Revision {
		return pin, err
	}
	// A new attempt looks at the nodes afresh, and so passes over one that has gone down in mid-change.
	return pin, c.editRecord(ctx, pool, func(rec *record.Record) (bool, error) {
		again := earlier != nil && retryHelps(rec) || rec.Halt != nil || len(rec.Slots) > 0 && rec.Canary == nil
		if again {
			rec.NextAttempt()
		}
		return again, nil
	})
}

// whoAmI returns "" before Kubernetes 1.28, which cannot say.
func (c *clients) whoAmI(ctx context.Context) string {
	review, err := c.core.AuthenticationV1().SelfSubjectReviews().Create(ctx, &authenticationv1.SelfSubjectReview{}, metav1.CreateOptions{})
	if err != nil {
		return ""
	}
	return review.Status.UserInfo.Username
}

// previousRevision never returns the one that a pool has gone back from, so that it is
// safe to repeat an undo, or to run one after a revert.
func previousRevision(pool string, rec *record.Record) (string, error) {
	if rec.Left != "" || !rec.IsProved(rec.Target) {
		return rec.LastProved(pool), nil
	}
	if i := slices.Index(rec.Proved, rec.Target); i > 0 {
		return rec.Proved[i-1], nil
	}
	if api.IsEmptyRevisionName(rec.Target) {
		return "", errors.New("it has had no revision before its base config")
	}
	return api.EmptyRevisionName(pool), nil
}

// findRevision accepts only a revision that has been proved at some time. Any other may
// have been refused for a reason that a pin would pass over.
func findRevision(pool, text string, rec *record.Record, h history.History) (string, error) {
	empty := api.EmptyRevisionName(pool)
	if strings.Trim(text, "()") == "empty" {
		return empty, nil
	}
	proved := map[string]bool{empty: true}
	for _, e := range h.Entries {
		proved[e.Revision] = proved[e.Revision] || e.Proved
	}
	for _, name := range rec.Proved {
		proved[name] = true
	}
	var found []string
	for name := range proved {
		if strings.HasPrefix(name, text) || strings.HasPrefix(name, "rendered-"+pool+"-"+text) {
			found = append(found, name)
		}
	}
	switch slices.Sort(found); {
	case len(found) == 0:
		return "", fmt.Errorf("it has had no revision %q; see: kubectl kubelet history %s", text, pool)
	case len(found) > 1:
		return "", fmt.Errorf("%q could be any of %s", text, some(found))
	case !proved[found[0]]:
		return "", fmt.Errorf("%s has never passed a canary; to try it, put its config back", found[0])
	}
	return found[0], nil
}
