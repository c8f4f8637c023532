package cluster

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// request is one call to the API server.
type request struct {
	group  string // the core group if empty
	method string // GET if empty
	path   []string
	query  url.Values
	body   []byte
}

// open sends a request, and returns the body of a successful reply.
func (c *conn) open(ctx context.Context, r request) (io.ReadCloser, error) {
	address := c.server.JoinPath("api")
	if r.group != "" {
		address = c.server.JoinPath("apis", r.group)
	}
	address = address.JoinPath("v1").JoinPath(r.path...)
	address.RawQuery = r.query.Encode()
	req, err := http.NewRequestWithContext(ctx, r.method, address.String(), bytes.NewReader(r.body))
	if err != nil {
		return nil, err
	}
	req.Header.Set("Accept", "application/json")
	switch r.method {
	case http.MethodPatch:
		req.Header.Set("Content-Type", "application/strategic-merge-patch+json")
	case http.MethodPost:
		req.Header.Set("Content-Type", "application/json")
	}
	reply, err := c.client.Do(req)
	if err != nil {
		return nil, err
	}
	if reply.StatusCode < http.StatusMultipleChoices {
		return reply.Body, nil
	}
	defer reply.Body.Close()
	status := metav1.Status{Code: int32(reply.StatusCode), Message: "the API server answered " + reply.Status}
	_ = json.NewDecoder(reply.Body).Decode(&status) // a proxy in between sends no Status
	return nil, &apierrors.StatusError{ErrStatus: status}
}

// call sends a request, and decodes the reply.
func call[T any](ctx context.Context, c *conn, r request) (*T, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	body, err := c.open(ctx, r)
	if err != nil {
		return nil, err
	}
	defer body.Close()
	result := new(T)
	if err := json.NewDecoder(body).Decode(result); err != nil {
		return nil, fmt.Errorf("reading the API server's reply: %w", err)
	}
	return result, nil
}
