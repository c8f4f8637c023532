package fleet

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"
)

const (
	// slots is how many nodes are asked at a time.
	slots = 64
	// A slow node gives up its slot after one of these parts of its timeout, or a few slow nodes
	// would each make the rest wait. So at most slots*timeoutParts requests are ever open.
	timeoutParts = 8
)

// question puts one question to one node.
type question[T any] func(ctx context.Context, node string) (T, error)

// ask returns an answer for each node, in their order.
func ask[T any](ctx context.Context, c Client, nodes []Node, q question[T]) []Answer[T] {
	answers := make([]Answer[T], len(nodes))
	taken, done := make(chan struct{}, slots), make(chan struct{}, len(nodes))
	go func() {
		for i, n := range nodes {
			taken <- struct{}{}
			go func() {
				release := sync.OnceFunc(func() { <-taken })
				slow := time.AfterFunc(c.Timeout/timeoutParts, release)
				answers[i] = askOne(ctx, c.Timeout, n, q)
				slow.Stop()
				release()
				done <- struct{}{}
			}()
		}
	}()
	for i := range nodes {
		if <-done; c.Progress != nil {
			c.Progress(i+1, len(nodes))
		}
	}
	return answers
}

func askOne[T any](ctx context.Context, timeout time.Duration, n Node, q question[T]) Answer[T] {
	if n.down != "" {
		return Answer[T]{Node: n.Name, NoAnswer: n.down}
	}
	ctx, cancel := context.WithTimeoutCause(ctx, timeout, fmt.Errorf("it was silent for %s", timeout))
	defer cancel()
	failure := func(err error) Answer[T] {
		if ctx.Err() != nil {
			err = context.Cause(ctx)
		}
		return Answer[T]{Node: n.Name, NoAnswer: oneLine(err.Error()), Excused: errors.As(err, new(excuse))}
	}

	// client-go does not heed the context while it waits for a stream's handshake.
	answered := make(chan Answer[T], 1)
	go func() {
		if value, err := q(ctx, n.Name); err != nil {
			answered <- failure(err)
		} else {
			answered <- Answer[T]{Node: n.Name, Value: value}
		}
	}()
	select {
	case answer := <-answered:
		return answer
	case <-ctx.Done():
		return failure(ctx.Err())
	}
}
