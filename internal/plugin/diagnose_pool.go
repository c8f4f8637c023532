package plugin

import (
	"context"
	"fmt"
	"strings"

	"github.com/kubelet-agent/kubelet-agent/api"
	"github.com/kubelet-agent/kubelet-agent/internal/pool"
)

// poolTarget is what the pools that select a node want of it.
type poolTarget struct {
	pools []string
	// target is the revision that a sole pool is moving to, or has.
	target string
	// unread says why the rest is not known.
	unread error
}

func (c *clients) poolTargetOf(ctx context.Context, n node) (poolTarget, error) {
	present, err := c.present(ctx)
	if err != nil {
		return poolTarget{}, err
	}
	w := poolTarget{pools: pool.NewMembership(present.Pools, present.BesideMCO).Of(n.labels)}
	if len(w.pools) != 1 {
		return w, nil
	}
	rollout, err := c.record(ctx, w.pools[0])
	if rollout != nil {
		w.target = rollout.Target
	}
	return w, err
}

// against compares a node that works with its pool's target. The Node does not show that: the controller
// assigns nothing to a node that is held, or that a rollout has not reached.
func (d diagnosis) against(w poolTarget) diagnosis {
	switch {
	case !d.Healthy:
	case w.unread != nil:
		d.Healthy, d.Summary = false, "the node works, but what its pool wants is not known: "+w.unread.Error()
		d.Next = "ask again, or see kubectl kubelet status"
	case len(w.pools) > 1:
		d.Healthy, d.Summary = false, "the node works, but gets no change, because it is in the pools "+strings.Join(w.pools, " and ")
		d.Next = "change its labels, or a pool's nodeSelector, so that one pool selects it"
	case w.target != "" && w.target != d.Current && (d.Current != "" || !api.IsEmptyRevisionName(w.target)):
		d.Healthy, d.Summary = false, fmt.Sprintf("the node works, but does not have %s, which its pool wants", w.target)
		d.Next = "see what the rollout waits for: kubectl kubelet status " + w.pools[0]
	}
	return d
}
