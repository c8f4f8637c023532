// Package healthz asks kubelet and its container runtime whether they work, in ways that
// do not depend on the API server. It imports nothing else of this module.
package healthz

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"time"
)

// Timeout bounds the connection, and then the answer. It is generous, so ask
// aside from the agent's loop.
const Timeout = 5 * time.Second

// transport uses no proxy, and keeps no connection.
var transport = &http.Transport{
	DisableKeepAlives:     true,
	DialContext:           (&net.Dialer{Timeout: Timeout}).DialContext,
	ResponseHeaderTimeout: Timeout,
}

// complaint is an answer other than "ok".
type complaint struct{ error }

// Ask returns nil if kubelet says that it is healthy.
func Ask(ctx context.Context, url string) error {
	ctx, cancel := context.WithTimeout(ctx, 3*Timeout) // the last third is for the body
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return err
	}
	response, err := transport.RoundTrip(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		const enough = 300
		body, _ := io.ReadAll(io.LimitReader(response.Body, enough)) // the status says most
		return complaint{fmt.Errorf("%s: %s", response.Status, body)}
	}
	return nil
}

// Answered reports whether the result of [Ask] came from kubelet, healthy or not.
func Answered(err error) bool { return err == nil || errors.As(err, new(complaint)) }

// Silent reports whether kubelet took the question and gave no answer. The kernel
// accepts connections for a frozen process too, so one that is not accepted says
// more about a firewall.
func Silent(err error) bool {
	var op *net.OpError
	return os.IsTimeout(err) && (!errors.As(err, &op) || op.Op != "dial")
}
