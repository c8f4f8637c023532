package plugin

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/kubelet-agent/kubelet-agent/internal/fleet"
)

// lister lists the candidates for an argument, given those before it.
type lister func(ctx context.Context, c *clients, args []string) ([]string, error)

// complete offers each argument in turn the names of one lister.
func (c *cluster) complete(listers ...lister) cobra.CompletionFunc {
	return func(cmd *cobra.Command, args []string, prefix string) ([]string, cobra.ShellCompDirective) {
		if len(args) >= len(listers) {
			return nil, cobra.ShellCompDirectiveNoFileComp
		}
		ctx, cancel := context.WithTimeout(cmd.Context(), optionalRequestTimeout)
		defer cancel()
		var found []string
		clients, err := c.connect()
		if err == nil {
			found, err = listers[len(args)](ctx, clients, args)
		}
		if err != nil {
			cobra.CompDebugln(err.Error(), false)
		}
		return withPrefix(found, prefix), cobra.ShellCompDirectiveNoFileComp
	}
}

func (c *cluster) completeContexts(_ *cobra.Command, _ []string, prefix string) ([]string, cobra.ShellCompDirective) {
	return withPrefix(c.contexts(), prefix), cobra.ShellCompDirectiveNoFileComp
}

func withPrefix(names []string, prefix string) []string {
	return slices.DeleteFunc(names, func(name string) bool { return !strings.HasPrefix(name, prefix) })
}

func poolNames(ctx context.Context, c *clients, _ []string) ([]string, error) {
	pools, err := c.list(ctx, poolResource)
	return pools.poolNames(), err
}

func nodeNames(ctx context.Context, c *clients, _ []string) (found []string, err error) {
	nodes, err := c.nodes(ctx)
	for _, n := range nodes {
		found = append(found, n.name)
	}
	return found, err
}

func fieldNames(ctx context.Context, c *clients, args []string) (found []string, err error) {
	for path := range c.running(ctx, fleet.Node{Name: args[0]}, answerTimeout(optionalRequestTimeout)) {
		found = append(found, path)
	}
	slices.Sort(found)
	return found, nil
}

func poolAndNodeNames(ctx context.Context, c *clients, args []string) ([]string, error) {
	pools, poolsErr := poolNames(ctx, c, args)
	nodes, nodesErr := nodeNames(ctx, c, args)
	return append(pools, nodes...), errors.Join(poolsErr, nodesErr)
}
