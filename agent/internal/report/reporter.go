package report

import (
	"context"
	"encoding/json"
	"slices"
	"sync"
	"time"

	"go.uber.org/zap"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/kubelet-agent/kubelet-agent/agent/internal/cluster"
	"github.com/kubelet-agent/kubelet-agent/agent/internal/state"
	"github.com/kubelet-agent/kubelet-agent/internal/wake"
)

// A write that fails, or that something keeps undoing, is repeated after
// firstPause, and in the end after lastPause.
const (
	firstPause = 250 * time.Millisecond
	lastPause  = 15 * time.Second
)

// API is the part of [cluster.Client] that carries reports.
type API interface {
	View() cluster.View
	PatchNode(ctx context.Context, patch []byte) error
	PutEvent(ctx context.Context, event *corev1.Event) error
}

// Reporter sends reports from its own goroutine. Its methods never wait for the
// API server or the disk.
type Reporter struct {
	api     API
	log     *zap.Logger
	store   state.File
	changed wake.Signal

	mu      sync.Mutex
	node    *Node // nil until the agent has looked at the node
	history history
	unsaved bool

	// Only Run's goroutine uses these.
	lastNode                  Node
	nodeBackoff, eventBackoff backoff
	nodeFails, eventFails     bool
}

// New makes a Reporter that takes up the history in store.
func New(api API, log *zap.Logger, store state.File) *Reporter {
	stored, err := state.Load[storedHistory](store, historyVersion)
	if err != nil {
		log.Warn("starting with no history", zap.Error(err))
	}
	return &Reporter{api: api, log: log, store: store, changed: wake.NewSignal(), history: stored.Entries}
}

// Record logs an event, and queues it for the API server.
func (r *Reporter) Record(event Event) {
	level := zap.InfoLevel
	if event.Warning {
		level = zap.WarnLevel
	}
	r.log.Log(level, string(event.Code)+": "+event.Message)
	r.change(func() { r.history, r.unsaved = r.history.add(event, time.Now()), true })
}

// Publish says what the Node should show. Only the latest counts. Call it also
// when the Node or the connection may have changed: if all is as it should be,
// nothing is written.
func (r *Reporter) Publish(node Node) { r.change(func() { r.node = &node }) }

// History returns the latest events, the most recent last.
func (r *Reporter) History() []Entry {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.history)
}

func (r *Reporter) change(do func()) {
	r.mu.Lock()
	do()
	r.mu.Unlock()
	r.changed.Send()
}

// Run works until ctx ends.
func (r *Reporter) Run(ctx context.Context) {
	defer r.save()
	for ctx.Err() == nil {
		var next time.Time
		if view := r.api.View(); view.Reachable && view.Node != nil {
			// One Event a round, so that a backlog cannot delay the Node's state.
			next = wake.Earliest(r.sendNode(ctx, view.Node), r.sendEvent(ctx, view.Node))
		}
		if !next.IsZero() && !next.After(time.Now()) {
			continue
		}
		r.save()
		var timer <-chan time.Time
		if !next.IsZero() {
			timer = time.After(time.Until(next))
		}
		select {
		case <-ctx.Done():
		case <-r.changed:
		case <-timer:
		}
	}
}

// sendNode and sendEvent return when they next have work, or zero.
func (r *Reporter) sendNode(ctx context.Context, live *corev1.Node) time.Time {
	r.mu.Lock()
	want := r.node
	r.mu.Unlock()
	if want == nil {
		return time.Time{}
	}
	patch := want.patch(live, time.Now())
	if patch == nil {
		return time.Time{}
	}
	if *want != r.lastNode && !r.nodeFails {
		r.nodeBackoff = backoff{} // a change goes out at once
	}
	if !r.nodeBackoff.take(time.Now()) {
		return r.nodeBackoff.next
	}
	r.lastNode = *want
	body, err := json.Marshal(patch)
	if err == nil {
		err = r.api.PatchNode(ctx, body)
	}
	r.noteFailure(ctx, &r.nodeFails, err)
	return r.nodeBackoff.next
}

func (r *Reporter) sendEvent(ctx context.Context, node *corev1.Node) time.Time {
	r.mu.Lock()
	entry, next := r.history.due(time.Now())
	r.mu.Unlock()
	if entry == nil {
		return next
	}
	if !r.eventBackoff.take(time.Now()) {
		return r.eventBackoff.next
	}
	err := r.api.PutEvent(ctx, entry.object(node))
	r.noteFailure(ctx, &r.eventFails, err)
	// An Event that the server will never take must not hold up the others.
	if err != nil && !apierrors.IsInvalid(err) && !apierrors.IsBadRequest(err) {
		return r.eventBackoff.next
	}
	r.eventBackoff = backoff{}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.history.markSent(*entry, time.Now())
	r.unsaved = true
	return time.Now()
}

// noteFailure logs the first of a run of failures.
func (r *Reporter) noteFailure(ctx context.Context, failing *bool, err error) {
	if err != nil && !*failing && ctx.Err() == nil {
		r.log.Warn("a report has not been delivered", zap.Error(err))
	}
	*failing = err != nil
}

func (r *Reporter) save() {
	r.mu.Lock()
	unsaved := r.unsaved
	r.unsaved = false
	r.mu.Unlock()
	if !unsaved {
		return
	}
	if err := state.Save(r.store, storedHistory{state.Format{Version: historyVersion}, r.History()}); err != nil {
		r.log.Warn("the latest events will not outlive this process", zap.Error(err))
	}
}

// backoff spaces out tries that follow each other closely.
type backoff struct {
	next  time.Time
	pause time.Duration
}

// take reports whether a try may be made now, and if so counts it.
func (b *backoff) take(now time.Time) bool {
	if now.Before(b.next) {
		return false
	}
	if now.Sub(b.next) > lastPause {
		b.pause = 0
	}
	b.pause = min(max(2*b.pause, firstPause), lastPause)
	b.next = now.Add(b.pause)
	return true
}
