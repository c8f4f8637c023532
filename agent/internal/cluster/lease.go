package cluster

import (
	"context"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
)

// LeaseRenewed returns when kubelet last renewed the node's Lease, by this node's clock.
func (c *Client) LeaseRenewed(ctx context.Context) (time.Time, error) {
	conn, err := c.connection()
	if err != nil {
		return time.Time{}, err
	}
	type lease struct {
		Spec struct {
			RenewTime time.Time `json:"renewTime"`
		} `json:"spec"`
	}
	path := []string{"namespaces", corev1.NamespaceNodeLease, "leases", conn.nodeName}
	l, err := call[lease](ctx, conn, request{group: "coordination.k8s.io", path: path})
	if err != nil {
		return time.Time{}, fmt.Errorf("reading the Lease of %s: %w", conn.nodeName, err)
	}
	return l.Spec.RenewTime, nil
}
