package cluster

import (
	"context"
	"fmt"
	"net/url"
	"sync"
	"time"

	"go.uber.org/zap"
	corev1 "k8s.io/api/core/v1"

	"github.com/kubelet-agent/kubelet-agent/api"
	"github.com/kubelet-agent/kubelet-agent/internal/wake"
)

// podsKept is long enough to plan a change. On a full node the pods take more
// memory than the rest of the agent.
const podsKept = time.Minute

// fetchOnDemand reads the desired revision and the pods when they are wanted.
func (c *Client) fetchOnDemand(ctx context.Context) {
	var forget <-chan time.Time
	for {
		select {
		case <-ctx.Done():
			return
		case <-forget:
			c.mu.Lock()
			c.view.Pods, c.view.PodsAt = nil, time.Time{}
			c.mu.Unlock()
		case <-c.refetch:
			c.setFetching(true)
			// No signal cuts these pauses short: a failure wakes the agent, which asks again.
			for delay := firstRetry; !c.fetch(ctx, delay == firstRetry); delay = min(2*delay, lastRetry) {
				if !wake.Sleep(ctx, delay) {
					return
				}
			}
			c.setFetching(false)
			forget = time.After(podsKept)
		}
	}
}

func (c *Client) setFetching(fetching bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.fetching = fetching
}

// fetch reads both at once, and shows both at once, so that a new attempt costs
// one round trip and one pass of the agent's loop. It reports whether it got all.
func (c *Client) fetch(ctx context.Context, firstTry bool) bool {
	c.mu.Lock()
	conn, name := c.conn, c.view.State.Desired.Revision
	wantRevision, wantPods := name != "" && c.view.Revision == nil, c.wantPods
	c.wantPods = c.wantPods && conn == nil
	c.mu.Unlock()
	if conn == nil || !wantRevision && !wantPods {
		return true // a new connection signals another fetch
	}

	var (
		reads                sync.WaitGroup
		revision             *api.Revision
		pods                 []corev1.Pod
		revisionErr, podsErr error
	)
	if wantRevision {
		reads.Go(func() { revision, revisionErr = conn.revision(ctx, name) })
	}
	if wantPods {
		reads.Go(func() { pods, podsErr = conn.pods(ctx) })
	}
	reads.Wait()

	c.update(func(v *View) {
		if wantRevision && v.State.Desired.Revision == name {
			v.Revision, v.RevisionErr = revision, revisionErr
		}
		if podsErr != nil {
			c.wantPods = true
		} else if wantPods {
			v.Pods, v.PodsAt = pods, time.Now()
		}
	})
	if podsErr != nil && firstTry && ctx.Err() == nil {
		c.log.Warn("listing the node's pods failed; trying again", zap.Error(podsErr))
	}
	return revisionErr == nil && podsErr == nil
}

func (c *conn) revision(ctx context.Context, name string) (*api.Revision, error) {
	if api.IsEmptyRevisionName(name) {
		return new(api.Revision), nil
	}
	configMap, err := call[corev1.ConfigMap](ctx, c, request{path: []string{"namespaces", api.Namespace, "configmaps", name}})
	if err != nil {
		return nil, fmt.Errorf("fetching revision %s: %w", name, err)
	}
	revision, err := api.DecodeRevision(name, configMap.Data[api.RevisionKey])
	if err != nil {
		return nil, err
	}
	return &revision, nil
}

func (c *conn) pods(ctx context.Context) ([]corev1.Pod, error) {
	list, err := call[corev1.PodList](ctx, c, request{path: []string{"pods"}, query: url.Values{
		"fieldSelector": {"spec.nodeName=" + c.nodeName + ",status.phase!=Succeeded,status.phase!=Failed"},
		// From the server's cache, which has an index by node. Older servers would
		// otherwise read every pod of the cluster from etcd.
		"resourceVersion": {"0"},
	}})
	if err != nil {
		return nil, err
	}
	for i := range list.Items {
		list.Items[i].ManagedFields = nil
	}
	return list.Items, nil
}
