package cluster

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

// PatchNode sends a strategic merge patch to the Node's status, which takes
// annotations too, so that a report is one write.
func (c *Client) PatchNode(ctx context.Context, patch []byte) error {
	conn, err := c.connection()
	if err != nil {
		return err
	}
	epoch, known := c.position()
	node, err := call[corev1.Node](ctx, conn, request{method: http.MethodPatch, path: []string{"nodes", conn.nodeName, "status"}, body: patch})
	if err != nil {
		return fmt.Errorf("patching Node %s: %w", conn.nodeName, err)
	}
	if older(node, known) {
		// Etcd has been restored, and the watch waits in silence for versions in the future.
		c.redial.Send()
	}
	c.saw(epoch, node)
	return nil
}

// PutEvent creates an Event, or updates the one that has its name.
func (c *Client) PutEvent(ctx context.Context, event *corev1.Event) error {
	conn, err := c.connection()
	if err != nil {
		return err
	}
	body, err := json.Marshal(event)
	if err != nil {
		return err
	}
	events := []string{"namespaces", event.Namespace, "events"}
	_, err = call[struct{}](ctx, conn, request{method: http.MethodPost, path: events, body: body})
	if apierrors.IsAlreadyExists(err) {
		_, err = call[struct{}](ctx, conn, request{method: http.MethodPatch, path: append(events, event.Name), body: body})
	}
	if err != nil {
		return fmt.Errorf("sending Event %s: %w", event.Reason, err)
	}
	return nil
}
