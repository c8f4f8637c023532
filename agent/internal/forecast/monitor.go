package forecast

import (
	"context"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/kubelet-agent/kubelet-agent/files"
	"github.com/kubelet-agent/kubelet-agent/internal/wake"
)

const (
	// calmFor is how long the node must have been left alone before a check: it may still be booting, or
	// in a series of changes.
	calmFor = 10 * time.Second
	// A check waits shortestPause for an edit to be complete, and up to longestPause if the last
	// ones found nothing new.
	shortestPause = time.Second
	longestPause  = time.Minute
	// compareEvery finds what inotify does not tell of, such as a sysctl.
	compareEvery = time.Minute
	// checkEvery finds what no fingerprint shows, such as a certificate that nears its end. A second of
	// work in that time is 0.03% of a core.
	checkEvery = time.Hour
	// A finding or a failure may come of a passing fault. It is checked again after doubtAfter,
	// and then ever more rarely.
	doubtAfter = 5 * time.Minute
)

// Monitor keeps a forecast current for the daemon. Checks run in a child process, so the daemon
// neither waits for them nor keeps their memory. No method but Run blocks.
type Monitor struct {
	log *zap.Logger
	// ask runs a check, and wake tells the daemon of a new answer.
	ask  func(context.Context, Question) Answer
	wake func()

	changed wake.Signal
	node    atomic.Pointer[nodeState]
	latest  atomic.Pointer[dated]
	// safe is the latest answer by which kubelet survives a restart on the revision in force.
	safe atomic.Pointer[dated]

	// Only the caller of Obstacles uses these.
	trial     *wake.Task[dated]
	lastTrial dated
}

type nodeState struct {
	inForce Revision
	// calmSince is zero while kubelet is being changed or healed.
	calmSince time.Time
}

// dated is an answer, with the name of its revision and the time at which it came.
type dated struct {
	Answer
	revision string
	at       time.Time
	// standing is how long the checks before it have said the same.
	standing time.Duration
}

// NewMonitor returns a Monitor that calls woken, from other goroutines, when its answer has changed.
func NewMonitor(log *zap.Logger, woken func()) *Monitor {
	m := &Monitor{log: log, ask: askChild, wake: woken, changed: wake.NewSignal()}
	m.node.Store(&nodeState{})
	return m
}

// Follow says which revision is in force, and whether the node is calm enough for a check.
func (m *Monitor) Follow(inForce Revision, calm bool) {
	was := m.node.Load()
	if was.inForce.Name == inForce.Name && was.calmSince.IsZero() != calm {
		return
	}
	now := &nodeState{inForce: inForce}
	if calm {
		now.calmSince = time.Now()
	}
	m.node.Store(now)
	m.changed.Send()
}

// Latest returns the last answer, and false before the first.
func (m *Monitor) Latest() (Answer, bool) {
	if latest := m.latest.Load(); latest != nil {
		return latest.Answer, true
	}
	return Answer{}, false
}

// Run works until ctx ends.
func (m *Monitor) Run(ctx context.Context) {
	watcher, err := files.NewWatcher(m.changed.Send)
	if err != nil {
		m.log.Info("without inotify, the forecast follows an edit only within a minute", zap.Error(err))
		m.follow(ctx, func(Fingerprints) {})
		return
	}
	defer watcher.Close()
	m.follow(ctx, func(f Fingerprints) { _ = watcher.Watch(f.watchable()...) }) // the timer stands in for a watch that fails
}

func (m *Monitor) follow(ctx context.Context, watch func(Fingerprints)) {
	pause := shortestPause
	for ctx.Err() == nil {
		if wait := m.untilDue(); wait > 0 {
			m.changed.Wait(ctx, wait)
			continue
		}
		if !wake.Sleep(ctx, pause) || m.untilDue() > 0 {
			continue
		}
		node := m.node.Load()
		answer := m.check(ctx, Question{Revision: node.inForce})
		watch(answer.Sources)
		// What was read in the middle of a change says nothing.
		if m.node.Load() == node && ctx.Err() == nil {
			pause = m.publish(answer, pause)
		}
	}
}

// untilDue returns how long to wait before asking again whether a check is due, or zero if one is.
func (m *Monitor) untilDue() time.Duration {
	node, latest := m.node.Load(), m.latest.Load()
	if node.calmSince.IsZero() {
		return compareEvery
	}
	if wait := calmFor - time.Since(node.calmSince); wait > 0 {
		return wait
	}
	if latest != nil && latest.revision == node.inForce.Name && latest.isRecent() && latest.Sources.hold() {
		return compareEvery
	}
	return 0
}

func (d dated) isRecent() bool {
	if d.Failure != "" || len(d.Findings) > 0 {
		return time.Since(d.at) < min(max(doubtAfter, d.standing), checkEvery)
	}
	return time.Since(d.at) < checkEvery
}

// publish returns the pause before the next check.
func (m *Monitor) publish(answer dated, pause time.Duration) time.Duration {
	if before := m.latest.Load(); before != nil && slices.Equal(before.Findings, answer.Findings) && before.Failure == answer.Failure {
		answer.standing = before.standing + answer.at.Sub(before.at)
		m.latest.Store(&answer)
		if answer.at.Sub(before.at) > 2*longestPause {
			return shortestPause
		}
		return min(2*pause, longestPause)
	}
	for _, f := range answer.Findings {
		m.log.Warn(fmt.Sprintf("%s at the next %s: %s", f.Code, f.When, f.Message))
	}
	if answer.Failure != "" {
		m.log.Warn("the forecast is incomplete: " + answer.Failure)
	}
	m.latest.Store(&answer)
	m.wake()
	return shortestPause
}

// check asks about the revision in force.
func (m *Monitor) check(ctx context.Context, q Question) dated {
	answer := dated{Answer: m.ask(ctx, q), revision: q.Revision.Name, at: time.Now()}
	if answer.Failure == "" && len(answer.obstacles()) == 0 {
		m.safe.Store(&answer)
	} else {
		m.safe.Store(nil)
	}
	return answer
}
