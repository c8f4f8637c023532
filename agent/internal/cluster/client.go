package cluster

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"sync"
	"time"

	"go.uber.org/zap"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/resourceversion"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/kubelet-agent/kubelet-agent/files"
	"github.com/kubelet-agent/kubelet-agent/internal/nodeview"
	"github.com/kubelet-agent/kubelet-agent/internal/wake"
)

// Tries at the API server are firstRetry apart at first, and lastRetry in the
// end: soon enough for a gate, and less than each node's kubelet asks of it.
const (
	firstRetry = 100 * time.Millisecond
	lastRetry  = 5 * time.Second
)

// Client keeps a [View] current. Its methods may be called from any goroutine.
type Client struct {
	log     *zap.Logger
	changed func()
	redial  wake.Signal
	refetch wake.Signal

	mu       sync.Mutex
	target   Target
	conn     *conn // nil while unreachable
	view     View
	wantPods bool
	fetching bool
	// epoch counts the lists and the deletions of the Node. Resource versions can
	// be compared only within one epoch, since etcd may have been restored between two.
	epoch int
}

// New makes a Client that calls changed, which must not block, whenever its
// View may have changed.
func New(log *zap.Logger, changed func()) *Client {
	return &Client{log: log, changed: changed, redial: wake.NewSignal(), refetch: wake.NewSignal()}
}

// Start runs a silent Client until ctx ends, for a command that looks once. The signal is sent
// whenever its View may have changed.
func Start(ctx context.Context) (*Client, wake.Signal) {
	changed := wake.NewSignal()
	c := New(zap.NewNop(), changed.Send)
	go c.Run(ctx)
	return c, changed
}

// Follow says which Node to follow, and how. It costs nothing to repeat it.
func (c *Client) Follow(target Target) {
	c.mu.Lock()
	defer c.mu.Unlock()
	before := c.target
	if c.target = target; !target.is(before) {
		// Until the kubeconfig has been looked for, nobody may conclude that
		// there is no cluster.
		c.view.Configured = target.Kubeconfig != ""
		c.redial.Send()
	}
}

// View returns what is known now.
func (c *Client) View() View {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.view
}

// Refresh asks for the node's pods to be read again, and returns at once.
func (c *Client) Refresh() {
	c.mu.Lock()
	c.wantPods = true
	c.mu.Unlock()
	c.refetch.Send()
}

// Run works until ctx ends.
func (c *Client) Run(ctx context.Context) {
	var fetcher sync.WaitGroup
	defer fetcher.Wait()
	fetcher.Go(func() { c.fetchOnDemand(ctx) })

	watchFiles := func(...string) error { return nil }
	if watcher, err := files.NewWatcher(c.redial.Send); err != nil {
		c.log.Warn("new credentials will be noticed only when the old ones fail", zap.Error(err))
	} else {
		defer watcher.Close()
		watchFiles = watcher.Watch
	}

	for delay := firstRetry; ctx.Err() == nil; delay = min(2*delay, lastRetry) {
		began := time.Now()
		c.mu.Lock()
		target := c.target
		c.mu.Unlock()
		err := c.session(ctx, target, watchFiles)
		if err == nil || time.Since(began) > lastRetry {
			delay = firstRetry
		}
		if err == nil {
			continue
		}
		c.lost(target, err)
		c.redial.Wait(ctx, wait.Jitter(delay, 0.2))
	}
}

// session follows the Node with the credentials as they are now. It returns nil
// if it was ended from outside, as when those change.
func (c *Client) session(ctx context.Context, target Target, watchFiles func(...string) error) error {
	if target.Kubeconfig == "" {
		return fs.ErrNotExist
	}
	conn, sources, err := dial(target)
	_ = watchFiles(sources...) // failing this, the next try still reads them again
	if err != nil {
		return err
	}
	defer conn.transport.CloseIdleConnections()

	ctx, cancel := context.WithCancel(ctx)
	var listener sync.WaitGroup
	defer listener.Wait()
	defer cancel()
	listener.Go(func() {
		select {
		case <-c.redial:
			cancel()
		case <-ctx.Done():
		}
	})
	err = c.followNode(ctx, conn)
	if ctx.Err() != nil {
		return nil
	}
	if errors.Is(err, fs.ErrNotExist) {
		err = errors.New(err.Error()) // only a missing kubeconfig means that there is no cluster
	}
	if conn.plugin != "" {
		return fmt.Errorf("following Node %s with the credential plugin %s: %w", conn.nodeName, conn.plugin, err)
	}
	return fmt.Errorf("following Node %s: %w", conn.nodeName, err)
}

// update changes the View, and tells the agent.
func (c *Client) update(change func(*View)) {
	c.mu.Lock()
	change(&c.view)
	c.mu.Unlock()
	c.changed()
}

// reached records a first reading of the Node, whatever was seen before: the
// cluster may have been restored from a backup meanwhile.
func (c *Client) reached(conn *conn, node *corev1.Node) {
	c.update(func(v *View) {
		if v.Err != nil {
			c.log.Info("the API server is reachable")
		}
		c.conn, v.Configured, v.Reachable, v.Err = conn, true, true, nil
		c.epoch++
		c.setNode(node)
	})
	c.refetch.Send()
}

// lost reports an outage once, however many tries it lasts.
func (c *Client) lost(target Target, err error) {
	configured := !errors.Is(err, fs.ErrNotExist)
	if !configured {
		err = nil
	}
	c.mu.Lock()
	v := &c.view
	if !target.is(c.target) {
		configured, err = v.Configured, v.Err // the new target is yet to be tried
	}
	before := *v
	c.conn, v.Configured, v.Reachable, v.Err = nil, configured, false, err
	changed := before.Reachable || before.Configured != configured || (before.Err == nil) != (err == nil) || before.Refused() != v.Refused()
	c.mu.Unlock()

	switch {
	case changed && err != nil:
		c.log.Warn("the API server is out of reach; healing goes on, and reports will wait", zap.Error(err))
	case changed && !configured && target.Kubeconfig != "":
		c.log.Warn("the agent has no cluster until " + target.Kubeconfig + " exists; healing goes on, and reports will wait")
	}
	if changed {
		c.changed()
	}
}

// deleted records that the Node no longer exists.
func (c *Client) deleted() {
	c.update(func(*View) {
		c.epoch++
		c.setNode(nil)
	})
}

// position returns the present epoch, and the Node as it is known in it.
func (c *Client) position() (epoch int, node *corev1.Node) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.epoch, c.view.Node
}

// saw records a Node that was read in the given epoch, unless a newer one is
// known. The reply to a patch can overtake the watch, or be overtaken by it.
func (c *Client) saw(epoch int, node *corev1.Node) {
	c.mu.Lock()
	before := c.view.State.Desired.Revision
	if epoch == c.epoch && !older(node, c.view.Node) {
		c.setNode(node)
	}
	desired, busy := c.view.State.Desired.Revision, c.fetching
	c.mu.Unlock()
	// The end of a new revision's fetch tells the agent, and a step before then would only delay that one.
	if desired == before || desired == "" || busy {
		c.changed()
	}
}

func older(node, known *corev1.Node) bool {
	if known == nil {
		return false
	}
	order, err := resourceversion.CompareResourceVersion(node.ResourceVersion, known.ResourceVersion)
	return err == nil && order < 0
}

// setNode needs c.mu. A nil node is one that does not exist.
func (c *Client) setNode(node *corev1.Node) {
	v := &c.view
	before := v.State.Desired
	v.Node, v.NodeGone, v.Observed = node, node == nil, nodeview.Read(node)
	v.State = v.Observed.NodeState
	if node != nil {
		node.ManagedFields, node.Status.Images = nil, nil // most of its size
	}
	if v.State.Desired.Revision != before.Revision {
		v.Revision, v.RevisionErr = nil, nil
	}
	if v.State.Desired != before {
		c.wantPods = c.wantPods || v.State.Desired.Revision != v.State.Current
		c.refetch.Send()
	}
}

var errUnreachable = errors.New("the API server is out of reach")

func (c *Client) connection() (*conn, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.conn == nil {
		return nil, errUnreachable
	}
	return c.conn, nil
}
