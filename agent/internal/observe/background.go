package observe

import "github.com/kubelet-agent/kubelet-agent/internal/wake"

// backgroundRead runs one slow read at a time away from the agent's loop, and keeps
// its result. The key says what is read; a new key means a new read.
type backgroundRead[K comparable, V any] struct {
	key   K
	value V
	done  bool

	reading    *wake.Task[V]
	readingKey K
}

// get returns the last result and its key, and starts a read for key if that is
// another. When the read is over it calls then.
func (b *backgroundRead[K, V]) get(key K, read func() V, then func()) (V, K, bool) {
	if value, done := b.reading.Result(); done {
		*b = backgroundRead[K, V]{key: b.readingKey, value: value, done: true}
	}
	if b.reading == nil && (!b.done || b.key != key) {
		b.reading, b.readingKey = wake.After(read, then), key
	}
	return b.value, b.key, b.done
}
