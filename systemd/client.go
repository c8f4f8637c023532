package systemd

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/godbus/dbus/v5"
)

// PrivateSocket is where systemd listens for root's direct connections.
const PrivateSocket = "/run/systemd/private"

const (
	// callTimeout bounds a call. Systemd answers in a millisecond, except while
	// it reloads, which takes a few seconds on a node with thousands of mounts.
	callTimeout = 10 * time.Second
	// reloadTimeout is systemd's own limit on the generators that a reload runs.
	reloadTimeout = 90 * time.Second

	busName      = "org.freedesktop.systemd1"
	managerPath  = "/org/freedesktop/systemd1"
	managerIface = busName + ".Manager"
	unitIface    = busName + ".Unit"
	serviceIface = busName + ".Service"
)

// Errors for which callers may test with [errors.Is].
var (
	ErrClosed     = errors.New("the client is closed")
	ErrNoSuchUnit = errors.New("no such unit")
	// ErrConflict means that the job would have cancelled another, such as a
	// shutdown or somebody's stop.
	ErrConflict = errors.New("a queued job conflicts with this one")
)

var errorsByName = map[string]error{
	busName + ".NoSuchUnit":               ErrNoSuchUnit,
	busName + ".TransactionIsDestructive": ErrConflict,
	busName + ".ShuttingDown":             ErrConflict,
}

// refusal is an error that systemd replied with, in its own words.
type refusal struct{ reply dbus.Error }

func (r refusal) Error() string { return r.reply.Error() }
func (r refusal) Unwrap() error { return errorsByName[r.reply.Name] }

// Client talks to systemd. Its methods may be called from several goroutines.
type Client struct {
	socket string
	closed context.Context
	close  context.CancelFunc

	dialing chan struct{} // a lock on current, whose waiters can give up
	current *session

	stayConnected sync.Once
	subscribers   subscribers
}

// New returns a client of this machine's systemd. It connects on first use.
func New() *Client { return newClient(PrivateSocket) }

func newClient(socket string) *Client {
	c := &Client{socket: socket, dialing: make(chan struct{}, 1)}
	c.closed, c.close = context.WithCancel(context.Background())
	return c
}

// Close ends the connection and all subscriptions. Queued jobs run on.
func (c *Client) Close() { c.close() }

// connect returns the open session, dialling if there is none.
func (c *Client) connect(ctx context.Context) (*session, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	select {
	case c.dialing <- struct{}{}:
		defer func() { <-c.dialing }()
	case <-ctx.Done():
		return nil, fmt.Errorf("connecting to systemd: %w", ctx.Err())
	}
	if c.closed.Err() != nil {
		return nil, ErrClosed
	}
	if c.current == nil || !c.current.bus.Connected() {
		s, err := dial(ctx, c.closed, c.socket, &c.subscribers)
		if err != nil {
			return nil, fmt.Errorf("connecting to systemd: %w", err)
		}
		c.current = s
		c.subscribers.publish(Event{Kind: Connected})
	}
	return c.current, nil
}

// call makes a call that is safe to repeat, and repeats it once if the
// connection turns out to be lost.
func (c *Client) call(ctx context.Context, path dbus.ObjectPath, method string, args ...any) *dbus.Call {
	for again := true; ; again = false {
		s, err := c.connect(ctx)
		if err != nil {
			return &dbus.Call{Err: err}
		}
		call := s.call(ctx, callTimeout, path, method, args...)
		lost := call.Err != nil && !s.bus.Connected() && !errors.Is(call.Err, context.DeadlineExceeded)
		if !lost || !again {
			return call
		}
	}
}
