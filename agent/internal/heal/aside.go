package heal

import "github.com/kubelet-agent/kubelet-agent/internal/wake"

// aside runs one slow read at a time away from the agent's loop, and keeps its
// result. The key says what is read; a new key means a new read.
type aside[K comparable, V any] struct {
	key   K
	value V
	done  bool

	reading    *wake.Task[V]
	readingKey K
}

// get returns the last result and its key, and starts a read for key if that is
// another. When the read is over it calls then.
func (a *aside[K, V]) get(key K, read func() V, then func()) (V, K, bool) {
	if value, done := a.reading.Result(); done {
		*a = aside[K, V]{key: a.readingKey, value: value, done: true}
	}
	if a.reading == nil && (!a.done || a.key != key) {
		a.reading, a.readingKey = wake.After(read, then), key
	}
	return a.value, a.key, a.done
}
