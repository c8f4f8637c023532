package cluster

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/zap"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubelet-agent/kubelet-agent/api"
)

// answer stands in for an API server that sends one reply to everything.
type answer func() (status int, body string)

func (a answer) RoundTrip(*http.Request) (*http.Response, error) {
	status, body := a()
	return &http.Response{StatusCode: status, Body: io.NopCloser(strings.NewReader(body))}, nil
}

func connTo(a answer) *conn {
	return &conn{client: &http.Client{Transport: a}, server: &url.URL{Scheme: "https", Host: "api"}, nodeName: "a"}
}

func nodeAt(version int, desired string) *corev1.Node {
	return &corev1.Node{ObjectMeta: metav1.ObjectMeta{
		ResourceVersion: fmt.Sprint(version),
		Annotations:     map[string]string{api.AnnotationDesiredConfig: desired},
	}}
}

func TestOverloadedServerIsAskedEverMoreSlowly(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var requests atomic.Int32
		const tooMany = 30
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		var c *Client
		c = New(zap.NewNop(), func() {
			if c.View().PodsAt.IsZero() {
				c.Refresh() // as the agent does while a change waits for the pods
			}
		})
		healthyAt := time.Now().Add(time.Minute)
		c.reached(connTo(func() (int, string) {
			if requests.Add(1) < tooMany && time.Now().Before(healthyAt) {
				return http.StatusTooManyRequests, ""
			}
			return http.StatusOK, `{"items":[{}]}`
		}), nodeAt(1, api.EmptyRevisionName("worker")))
		go c.fetchOnDemand(ctx)

		time.Sleep(time.Minute + lastRetry)
		if n, pods := requests.Load(), c.View().Pods; n >= tooMany || len(pods) != 1 {
			t.Errorf("%d requests in a minute brought %d pods", n, len(pods))
		}
		time.Sleep(podsKept)
		if pods := c.View().Pods; pods != nil {
			t.Errorf("%d pods are still held", len(pods))
		}
	})
}

func TestRevisionThatDoesNotMatchItsNameIsNotShown(t *testing.T) {
	c := New(zap.NewNop(), func() {})
	c.reached(connTo(func() (int, string) {
		return http.StatusOK, `{"data":{"revision.json":"{\"version\":1,\"logLevel\":9}"}}`
	}), nodeAt(1, "rendered-worker-0123"))
	if ok, view := c.fetch(t.Context(), true), c.View(); ok || view.Revision != nil || view.RevisionErr == nil {
		t.Errorf("got %+v, %v", view.Revision, view.RevisionErr)
	}
}

func TestWatchThatTheServerEndsIsNoOutage(t *testing.T) {
	for _, ending := range []string{"", `{"type":"ERROR","object":{"reason":"Expired","code":410}}`} {
		synctest.Test(t, func(t *testing.T) {
			requests := 0
			err := New(zap.NewNop(), func() {}).followNode(t.Context(), connTo(func() (int, string) {
				switch requests++; requests {
				case 1, 3: // the lists
					return http.StatusOK, "{}"
				case 2:
					time.Sleep(30 * time.Minute)
				}
				return http.StatusOK, ending
			}))
			// The second watch ends at once, which must lead to a backoff and not to a busy loop.
			if requests != 4 || err == nil {
				t.Errorf("with the ending %q: %d requests, and then %v", ending, requests, err)
			}
		})
	}
}

func TestNodeGoesBackInTimeOnlyOnANewConnection(t *testing.T) {
	c := New(zap.NewNop(), func() {})
	c.saw(0, nodeAt(10, "new"))
	c.saw(0, nodeAt(9, "old"))
	if got := c.View().State.Desired.Revision; got != "new" {
		t.Errorf("a late watch event brought back %q", got)
	}
	c.reached(nil, nodeAt(3, "restored"))
	if got := c.View().State.Desired.Revision; got != "restored" {
		t.Errorf("after a restore from backup the Node says %q", got)
	}
}
