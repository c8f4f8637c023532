package systemd

import (
	"slices"
	"sync"
	"time"
)

// EventKind says what an [Event] is about.
type EventKind int

// The kinds of Event. The last two concern no one unit, and go to every subscription.
const (
	UnitChanged EventKind = iota + 1 // some property may have changed
	JobQueued
	JobFinished
	Reloaded  // systemd has read its unit files again
	Connected // a connection was opened: events before it may have been missed
)

// Event is a signal from systemd. Most are best taken as a cue to read the
// real state, but a finished job leaves no state behind.
type Event struct {
	Kind   EventKind
	Unit   string
	JobID  uint32    // of JobQueued and JobFinished
	Result JobResult // of JobFinished
}

// Subscription delivers the events of the units that it follows.
type Subscription struct {
	from   *subscribers
	handle func(Event)
	units  map[string]bool // guarded by from.mu
}

// Subscribe calls handle for each event of units, in systemd's order. From then
// on the client keeps its connection open, whether or not it is called.
//
// Replies wait behind handle, so it must be quick and must not call the client.
func (c *Client) Subscribe(handle func(Event), units ...string) *Subscription {
	s := &Subscription{from: &c.subscribers, handle: handle}
	s.Follow(units...)
	c.subscribers.mu.Lock()
	c.subscribers.all = append(c.subscribers.all, s)
	c.subscribers.mu.Unlock()
	c.stayConnected.Do(func() { go c.redial() })
	return s
}

// Follow replaces the units whose events are delivered. Events carry a unit's
// own name, as in [Unit.Name], never an alias.
func (s *Subscription) Follow(units ...string) {
	set := make(map[string]bool, len(units))
	for _, unit := range units {
		set[unit] = true
	}
	s.from.mu.Lock()
	defer s.from.mu.Unlock()
	s.units = set
}

// Close ends the subscription. Its function is not called after Close returns.
func (s *Subscription) Close() {
	s.from.mu.Lock()
	defer s.from.mu.Unlock()
	s.from.all = slices.DeleteFunc(s.from.all, func(other *Subscription) bool { return other == s })
}

type subscribers struct {
	mu  sync.Mutex
	all []*Subscription
}

func (subs *subscribers) publish(e Event) {
	subs.mu.Lock()
	defer subs.mu.Unlock()
	for _, s := range subs.all {
		if e.Unit == "" || s.units[e.Unit] {
			s.handle(e)
		}
	}
}

// redial keeps a session open until the client is closed.
func (c *Client) redial() {
	// Systemd is away for about a fifth of a second when it executes itself anew.
	const firstPause, longestPause = 20 * time.Millisecond, time.Second
	for pause := firstPause; ; pause = min(2*pause, longestPause) {
		if s, err := c.connect(c.closed); err == nil {
			<-s.bus.Context().Done()
			pause = firstPause
		}
		select {
		case <-c.closed.Done():
			return
		case <-time.After(pause):
		}
	}
}
