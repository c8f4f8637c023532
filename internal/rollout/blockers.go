package rollout

import (
	"cmp"
	"sync"
)

// blockers passes what holds up each drain from the drainer to the pools.
type blockers struct {
	wake   func(pool string)
	mu     sync.Mutex
	byNode map[string]blocker
}

type blocker struct{ pool, text string }

// set reports whether the node's blocker has changed. One without text is none.
func (b *blockers) set(node string, now blocker) bool {
	b.mu.Lock()
	was := b.byNode[node]
	if now.text == "" {
		delete(b.byNode, node)
	} else {
		b.byNode[node] = now
	}
	b.mu.Unlock()
	if was.text == now.text {
		return false
	}
	if pool := cmp.Or(now.pool, was.pool); pool != "" {
		b.wake(pool)
	}
	return true
}

func (b *blockers) clear(node string) { b.set(node, blocker{}) }

func (b *blockers) ofPool(pool string) map[string]string {
	b.mu.Lock()
	defer b.mu.Unlock()
	texts := map[string]string{}
	for node, blocker := range b.byNode {
		if blocker.pool == pool {
			texts[node] = blocker.text
		}
	}
	return texts
}
