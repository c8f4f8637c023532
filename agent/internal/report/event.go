// Package report tells people what the agent sees and does: in the journal, in
// the Node's annotations and condition, and in Events. Reporting never holds up
// the agent. What cannot be sent waits, bounded, until the API server is back.
//
// Of this module it imports api, names, nodeview, wake, cluster and state.
package report

import (
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kubelet-agent/kubelet-agent/api"
	"github.com/kubelet-agent/kubelet-agent/internal/names"
)

// Event is something that the agent did or noticed. Recording it also logs it.
type Event struct {
	Code api.Code `json:"code"`
	// Message is one sentence. Events with the same code and message are counted
	// as one, so it should hold no countdown or try number.
	Message string `json:"message"`
	Warning bool   `json:"warning,omitempty"`
}

// Entry is an Event with its repeats.
type Entry struct {
	Event
	First time.Time `json:"first"`
	Last  time.Time `json:"last"`
	Count int32     `json:"count"`
	// Sent is how many of the repeats the API server knows of.
	Sent   int32 `json:"sent"`
	sentAt time.Time
}

const (
	// maxEntries bounds what is remembered, and so what waits for the API server.
	maxEntries = 100
	// repeatWindow is the life of an Event in the API server, by default. A
	// repeat after that is a new Event.
	repeatWindow = time.Hour
	// repeatPause spaces the updates of one Event, so that a fault which recurs
	// each second on every node does not flood etcd.
	repeatPause = 30 * time.Second
)

// history holds the latest entries, the most recent last.
type history []Entry

// add counts a repeat, or appends a new entry. When there is no room, the oldest
// that has been sent goes, and failing that the oldest of all.
func (h history) add(event Event, now time.Time) history {
	entry := Entry{Event: event, First: now}
	if i := slices.IndexFunc(h, func(e Entry) bool { return e.Event == event && now.Sub(e.Last) < repeatWindow }); i >= 0 {
		entry = h[i]
		h = slices.Delete(h, i, i+1)
	}
	if len(h) >= maxEntries {
		i := max(0, slices.IndexFunc(h, func(e Entry) bool { return e.Sent == e.Count }))
		h = slices.Delete(h, i, i+1)
	}
	entry.Last = now
	entry.Count++
	return append(h, entry)
}

// due returns the first entry that should be sent now. If there is none, next is
// when there will be, or zero.
func (h history) due(now time.Time) (entry *Entry, next time.Time) {
	for _, e := range h {
		switch at := e.sentAt.Add(repeatPause); {
		case e.Sent == e.Count:
		case !at.After(now):
			return &e, time.Time{}
		case next.IsZero() || at.Before(next):
			next = at
		}
	}
	return nil, next
}

func (h history) markSent(sent Entry, now time.Time) {
	for i := range h {
		if e := &h[i]; e.Event == sent.Event && e.First.Equal(sent.First) {
			e.Sent, e.sentAt = sent.Count, now
		}
	}
}

// object has the same name each time, so sending an entry twice does no harm.
func (e Entry) object(node *corev1.Node) *corev1.Event {
	eventType := corev1.EventTypeNormal
	if e.Warning {
		eventType = corev1.EventTypeWarning
	}
	return &corev1.Event{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: metav1.NamespaceDefault,
			Name:      fmt.Sprintf("%.200s.%x", node.Name, e.First.UnixNano()),
		},
		// Like kubelet, give the name as the UID: that is what every version of
		// `kubectl describe node` looks for.
		InvolvedObject:      corev1.ObjectReference{APIVersion: "v1", Kind: "Node", Name: node.Name, UID: types.UID(node.Name)},
		Reason:              string(e.Code),
		Message:             api.Reason{Message: e.Message}.String(),
		Type:                eventType,
		Source:              corev1.EventSource{Component: names.Agent, Host: node.Name},
		ReportingController: names.Agent,
		ReportingInstance:   node.Name,
		FirstTimestamp:      metav1.NewTime(e.First),
		LastTimestamp:       metav1.NewTime(e.Last),
		Count:               e.Count,
	}
}
