package plugin

import (
	"context"
	"fmt"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/kubelet-agent/kubelet-agent/internal/pool"
)

// nodesOf returns a pool's nodes, one node, or for no name all. Where a pool and a node
// share a name the pool is meant, since to ask too few nodes could give a false all-clear.
func (c *clients) nodesOf(ctx context.Context, name string) ([]node, error) {
	if name == "" {
		return c.nodes(ctx)
	}
	var notAPool error
	if !strings.HasPrefix(name, nodePrefix) {
		var members []node
		if members, notAPool = c.members(ctx, name); notAPool == nil {
			return members, nil
		}
	}
	n, err := c.node(ctx, name)
	if notAPool != nil && (apierrors.IsNotFound(err) || apierrors.IsForbidden(err)) {
		err = fmt.Errorf("%w, and %w", err, notAPool)
	}
	return []node{n}, err
}

func (c *clients) members(ctx context.Context, name string) ([]node, error) {
	present, err := c.present(ctx)
	if err != nil {
		return nil, err
	}
	return c.membersIn(ctx, present, name)
}

func (c *clients) membersIn(ctx context.Context, present pool.Cluster, name string) ([]node, error) {
	if err := requirePool(name, namesOf(present.Pools)); err != nil {
		return nil, err
	}
	membership := pool.NewMembership(present.Pools, present.BesideMCO)
	nodes, err := c.nodes(ctx)
	return slices.DeleteFunc(nodes, func(n node) bool { return !slices.Contains(membership.Of(n.labels), name) }), err
}
