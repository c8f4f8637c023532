package systemd

import (
	"context"
	"slices"

	"golang.org/x/sync/errgroup"
)

// Graph is a set of units, each under the name by which it was reached.
type Graph map[string]Unit

// Walk adds to graph the roots and every unit that edges leads to from them. It
// does not read again a unit that graph already holds.
//
// Units are read one by one, so they may be from slightly different moments.
func (c *Client) Walk(ctx context.Context, graph Graph, edges func(Unit) []string, roots ...string) error {
	seen := map[string]bool{}
	for level := roots; len(level) > 0; {
		var fresh []string
		for _, name := range level {
			if !seen[name] {
				seen[name] = true
				fresh = append(fresh, name)
			}
		}
		if err := c.readMissing(ctx, graph, fresh); err != nil {
			return err
		}
		level = nil
		for _, name := range fresh {
			level = append(level, edges(graph[name])...)
		}
	}
	return nil
}

func (c *Client) readMissing(ctx context.Context, graph Graph, names []string) error {
	// A few calls in flight let systemd prepare one reply while another is decoded.
	const inFlight = 4
	missing := slices.DeleteFunc(slices.Clone(names), func(name string) bool { _, held := graph[name]; return held })
	units := make([]Unit, len(missing))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(inFlight)
	for i, name := range missing {
		group.Go(func() (err error) {
			units[i], err = c.Unit(ctx, name)
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return err
	}
	for i, name := range missing {
		graph[name] = units[i]
	}
	return nil
}

// Chains returns a shortest chain from root to each unit of g that edges leads to,
// nearest first. Each begins with root; the first is root alone.
func (g Graph) Chains(root string, edges func(Unit) []string) [][]string {
	chains := [][]string{{root}}
	seen := map[string]bool{root: true}
	for i := 0; i < len(chains); i++ {
		chain := chains[i]
		for _, next := range edges(g[chain[len(chain)-1]]) {
			if _, held := g[next]; held && !seen[next] {
				seen[next] = true
				chains = append(chains, append(slices.Clip(chain), next))
			}
		}
	}
	return chains
}
