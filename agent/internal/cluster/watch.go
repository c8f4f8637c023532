package cluster

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/url"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
)

// followNode keeps the View's Node current until something fails.
func (c *Client) followNode(ctx context.Context, conn *conn) error {
	for {
		// A list tells where to watch from, also for a Node that is yet to register.
		query := url.Values{"fieldSelector": {"metadata.name=" + conn.nodeName}}
		list, err := call[corev1.NodeList](ctx, conn, request{path: []string{"nodes"}, query: query})
		if err != nil {
			return err
		}
		var node *corev1.Node
		if len(list.Items) > 0 {
			node = &list.Items[0]
		}
		c.reached(conn, node)

		query.Set("watch", "true")
		query.Set("resourceVersion", list.ResourceVersion)
		began := time.Now()
		err = c.watchNode(ctx, conn, query)
		// The server ends every watch after half an hour or so, which is no outage.
		ended := errors.Is(err, io.EOF) || apierrors.IsResourceExpired(err)
		if !ended || time.Since(began) < time.Second {
			return err
		}
	}
}

func (c *Client) watchNode(ctx context.Context, conn *conn, query url.Values) error {
	body, err := conn.open(ctx, request{path: []string{"nodes"}, query: query})
	if err != nil {
		return err
	}
	defer body.Close()
	for events := json.NewDecoder(body); ; {
		var event metav1.WatchEvent
		if err := events.Decode(&event); err != nil {
			return err
		}
		switch watch.EventType(event.Type) {
		case watch.Added, watch.Modified:
			node := new(corev1.Node)
			if err := json.Unmarshal(event.Object.Raw, node); err != nil {
				return err
			}
			epoch, _ := c.position()
			c.saw(epoch, node)
		case watch.Deleted:
			c.deleted()
		case watch.Error:
			failure := new(apierrors.StatusError)
			if err := json.Unmarshal(event.Object.Raw, &failure.ErrStatus); err != nil {
				return err
			}
			return failure
		}
	}
}
