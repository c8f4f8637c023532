package plugin

import (
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"

	"github.com/kubelet-agent/kubelet-agent/api"
	"github.com/kubelet-agent/kubelet-agent/internal/names"
)

type event struct {
	Time    time.Time `json:"time"`
	Warning bool      `json:"warning"`
	api.Reason
	Count int32 `json:"count"`
}

// listEvents lists the Events about a node that also have these fields.
func (c *clients) listEvents(ctx context.Context, node string, selector fields.Set) (*corev1.EventList, error) {
	selector["involvedObject.kind"], selector["involvedObject.name"] = "Node", node
	return c.core.CoreV1().Events(metav1.NamespaceDefault).List(ctx, metav1.ListOptions{FieldSelector: selector.String()})
}

// events returns the agent's latest Events, oldest first.
func (c *clients) events(ctx context.Context, node string) ([]event, error) {
	const shown = 10
	events := []event{}
	list, err := c.listEvents(ctx, node, fields.Set{"source": names.Agent})
	if err != nil {
		return events, fmt.Errorf("listing the node's Events: %w", err)
	}
	// They come in the order of their names, which is that of their first occurrence.
	for _, e := range list.Items {
		events = append(events, event{
			Time: e.LastTimestamp.Time, Warning: e.Type == corev1.EventTypeWarning,
			Reason: api.ParseReason(e.Reason + ": " + e.Message), Count: e.Count,
		})
	}
	slices.SortStableFunc(events, func(a, b event) int { return a.Time.Compare(b.Time) })
	return events[max(0, len(events)-shown):], nil
}

// allEvents returns kubelet's and the controllers' Events about a node too, oldest first.
func (c *clients) allEvents(ctx context.Context, node string) ([]corev1.Event, error) {
	list, err := c.listEvents(ctx, node, fields.Set{})
	if err != nil {
		return nil, err
	}
	for i := range list.Items {
		list.Items[i].ManagedFields = nil
	}
	slices.SortStableFunc(list.Items, func(a, b corev1.Event) int { return a.LastTimestamp.Compare(b.LastTimestamp.Time) })
	return list.Items, nil
}
