// Package control carries requests from the agent's commands to its daemon, as
// JSON over a socket that only root may open. Both ends are one program, so
// nothing here is a promise to others. Of this module it imports only state.
package control

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/kubelet-agent/kubelet-agent/agent/internal/state"
)

// Socket is where the daemon listens.
const Socket = state.RunDir + "/control/socket"

// ErrNoDaemon is the error of a call that found nobody listening.
var ErrNoDaemon = errors.New("the agent is not running; see 'systemctl status kubelet-agent'")

// Method names something that the daemon can be asked, and ties its request to
// its reply.
type Method[Request, Reply any] string

// Handle has mux answer the method with do, whose error reaches the caller as text.
func (m Method[Request, Reply]) Handle(mux *http.ServeMux, do func(context.Context, Request) (Reply, error)) {
	mux.HandleFunc("POST /"+string(m), func(w http.ResponseWriter, r *http.Request) {
		var request Request
		if err := json.NewDecoder(r.Body).Decode(&request); err != nil {
			http.Error(w, "reading the request: "+err.Error(), http.StatusBadRequest)
			return
		}
		reply, err := do(r.Context(), request)
		if err != nil {
			http.Error(w, err.Error(), http.StatusConflict)
			return
		}
		_ = json.NewEncoder(w).Encode(reply) // fails only if the caller has left
	})
}

// Call asks the daemon that listens at socket.
func (m Method[Request, Reply]) Call(ctx context.Context, socket string, request Request) (reply Reply, err error) {
	body, err := json.Marshal(request)
	if err != nil {
		return reply, err
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, "http://kubelet-agent/"+string(m), bytes.NewReader(body))
	if err != nil {
		return reply, err
	}
	transport := &http.Transport{
		DisableKeepAlives: true,
		DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, "unix", socket)
		},
	}
	response, err := transport.RoundTrip(req)
	switch {
	case errors.Is(err, fs.ErrNotExist), errors.Is(err, syscall.ECONNREFUSED):
		return reply, ErrNoDaemon
	case errors.Is(err, fs.ErrPermission):
		return reply, errors.New("only root may ask the agent")
	case err != nil:
		return reply, fmt.Errorf("asking the agent: %w", err)
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		text, _ := io.ReadAll(response.Body) // a part of the message is better than none
		return reply, errors.New(strings.TrimSpace(string(text)))
	}
	if err := json.NewDecoder(response.Body).Decode(&reply); err != nil {
		return reply, fmt.Errorf("reading the agent's reply: %w", err)
	}
	return reply, nil
}

// Listen opens the socket in place of any that an earlier daemon left. Its
// directory keeps others out from the first moment, whatever the umask.
func Listen(socket string) (net.Listener, error) {
	directory := filepath.Dir(socket)
	if err := os.RemoveAll(directory); err != nil {
		return nil, err
	}
	if err := os.Mkdir(directory, 0o700); err != nil {
		return nil, err
	}
	return net.Listen("unix", socket)
}
