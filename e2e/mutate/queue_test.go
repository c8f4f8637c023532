package mutate

import (
	"fmt"
	"slices"
	"sync"
	"testing"
	"time"
)

// queue hands out work that can bring forth more of it.
type queue[T any] struct {
	// deadline, unless it is zero, is when the last item is handed out.
	deadline time.Time

	changed *sync.Cond
	items   []T
	// holds counts those who may still add items.
	holds int
}

func newQueue[T any](items []T, deadline time.Time) *queue[T] {
	return &queue[T]{deadline: deadline, changed: sync.NewCond(new(sync.Mutex)), items: items}
}

func (q *queue[T]) edit(change func()) {
	q.changed.L.Lock()
	defer q.changed.L.Unlock()
	change()
	q.changed.Broadcast()
}

func (q *queue[T]) hold()          { q.edit(func() { q.holds++ }) }
func (q *queue[T]) release()       { q.edit(func() { q.holds-- }) }
func (q *queue[T]) add(items ...T) { q.edit(func() { q.items = slices.Concat(items, q.items) }) }

// take waits for an item, the newest first, and holds the queue for the caller. It
// reports false when no more can come.
func (q *queue[T]) take() (item T, ok bool) {
	q.edit(func() {
		for len(q.items) == 0 && q.holds > 0 {
			q.changed.Wait()
		}
		if ok = len(q.items) > 0 && (q.deadline.IsZero() || time.Now().Before(q.deadline)); ok {
			item, q.items = q.items[0], q.items[1:]
			q.holds++
		}
	})
	return item, ok
}

// rig is a pool or a bench.
type rig interface{ reset() error }

// work empties a queue with so many rigs side by side. Each rig lives in a subtest, and one
// that a value has left unfit is replaced. An item during which the lab fails gets no result.
func work[R rig, T any](t *testing.T, kind string, count int, q *queue[T], build func(*testing.T, string) R, try func(*testing.T, R, T)) {
	var workers sync.WaitGroup
	for worker := range count {
		workers.Go(func() {
			item, held := q.take()
			for generation := 0; held; generation++ {
				name := fmt.Sprintf("%s%d-%d", kind, worker, generation)
				var unfit error
				t.Run(name, func(t *testing.T) {
					r := build(t, name)
					must(t, r.reset())
					for held && unfit == nil {
						try(t, r, item)
						q.release()
						if item, held = q.take(); held {
							unfit = r.reset()
						}
					}
				})
				if unfit != nil {
					t.Logf("replacing %s, which has not recovered: %v", name, unfit)
				} else if held {
					q.release()
					item, held = q.take()
				}
			}
		})
	}
	workers.Wait()
}
