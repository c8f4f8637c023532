package healthz

import (
	"bytes"
	"context"
	"errors"
	"net"
	"net/http"
)

// ErrNoCRI is the answer of a runtime that does not serve kubelet's interface.
var ErrNoCRI = errors.New("the runtime does not serve CRI")

// AskRuntime asks the container runtime at a socket for its version, as kubelet does for each
// status of its node. Any answer in CRI gives nil. The call is made without a gRPC
// library, which the agent would have to hold in memory on every node.
func AskRuntime(ctx context.Context, socket string) error {
	_, err := negotiate(ctx, socket)
	return err
}

// LacksCRIv1 reports whether the runtime at a socket answers, but only in CRI v1alpha2.
func LacksCRIv1(ctx context.Context, socket string) bool {
	fellBack, err := negotiate(ctx, socket)
	return fellBack && err == nil
}

// negotiate asks in CRI v1, and falls back on v1alpha2 as kubelet does before 1.26. Containerd 1.4 has only that.
func negotiate(ctx context.Context, socket string) (fellBack bool, err error) {
	if err := askVersion(ctx, socket, "v1"); !errors.Is(err, ErrNoCRI) {
		return false, err
	}
	return true, askVersion(ctx, socket, "v1alpha2")
}

func askVersion(ctx context.Context, socket, criVersion string) error {
	method := "http://localhost/runtime." + criVersion + ".RuntimeService/Version"
	const (
		frameHeader   = 5 // zeros, for a message that is empty and not compressed
		unimplemented = "12"
	)
	ctx, cancel := context.WithTimeout(ctx, Timeout)
	defer cancel()
	conn, err := new(net.Dialer).DialContext(ctx, "unix", socket)
	if err != nil {
		return err
	}
	defer conn.Close()
	h2c := http.Transport{
		Protocols:   new(http.Protocols),
		DialContext: func(context.Context, string, string) (net.Conn, error) { return conn, nil },
	}
	h2c.Protocols.SetUnencryptedHTTP2(true)

	request, err := http.NewRequestWithContext(ctx, http.MethodPost, method, bytes.NewReader(make([]byte, frameHeader)))
	if err != nil {
		return err
	}
	request.Header.Set("Content-Type", "application/grpc")
	response, err := h2c.RoundTrip(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.Header.Get("Grpc-Status") == unimplemented {
		return ErrNoCRI
	}
	return nil
}
