package observe

import (
	"maps"
	"slices"
	"time"

	"github.com/kubelet-agent/kubelet-agent/agent/internal/kubelet"
	"github.com/kubelet-agent/kubelet-agent/systemd"
)

// unitCacheLife bounds the harm of a change that systemd does not signal, such as
// an edge from a unit that it has loaded since.
const unitCacheLife = time.Minute

// unitCache holds the units around kubelet that are up and have had no signal, which
// is most of them. Reading them at each step would slow down the very start that
// the agent is watching.
type unitCache struct {
	units systemd.Graph
	since systemd.Instant
	loads int
}

// get returns a graph to go on from, without the units that are dirty.
func (c *unitCache) get(dirty map[string]bool, loads int, now systemd.Instant) systemd.Graph {
	if c.units == nil || loads != c.loads || now.Sub(c.since) > unitCacheLife {
		*c = unitCache{units: systemd.Graph{}, since: now, loads: loads}
	}
	maps.DeleteFunc(c.units, func(name string, _ systemd.Unit) bool { return dirty[name] })
	return maps.Clone(c.units)
}

// put takes the units that can be cached from a graph. Only a unit that was followed before it
// was read is sure to be heard when it changes.
func (c *unitCache) put(graph systemd.Graph, followed []string) {
	c.units = maps.Clone(graph)
	maps.DeleteFunc(c.units, func(name string, u systemd.Unit) bool {
		return name == kubelet.Unit || name != u.Name || !u.Up() || u.JobID != 0 || !slices.Contains(followed, name)
	})
}
