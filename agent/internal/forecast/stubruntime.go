package forecast

import (
	"errors"
	"io"
	"net"
	"net/http"
	"os"
	"strings"
)

// stubVersion is CRI's VersionResponse in protobuf: its four fields are strings.
const stubVersion = "\x0a\x050.1.0" + "\x12\x04stub" + "\x1a\x051.0.0" + "\x22\x02v1"

// serveStubRuntime answers every call of CRI with success and an empty message. The agent has no room
// for gRPC's library, and this much of the protocol is a header and a trailer on HTTP/2.
func serveStubRuntime() (io.Closer, error) {
	listener, err := net.Listen("unix", stubSocket)
	if err != nil {
		return nil, err
	}
	server := &http.Server{Protocols: new(http.Protocols), ReadHeaderTimeout: rehearsalTimeout}
	server.Protocols.SetUnencryptedHTTP2(true)
	server.Handler = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var message string
		if strings.HasSuffix(r.URL.Path, "/Version") {
			message = stubVersion
		}
		w.Header().Set("Content-Type", "application/grpc")
		w.Header().Set("Trailer", "Grpc-Status")
		_, _ = io.Copy(io.Discard, r.Body) // kubelet may be gone, and then no answer is missed
		_, _ = w.Write(append([]byte{0, 0, 0, 0, byte(len(message))}, message...))
		w.Header().Set("Grpc-Status", "0")
	})
	// Closing the listener would remove the socket by name, from a thread that sees the node's directory.
	listener.(*net.UnixListener).SetUnlinkOnClose(false)
	if err := os.Chown(stubSocket, nobody, nobody); err != nil {
		return nil, errors.Join(err, listener.Close())
	}
	go func() { _ = server.Serve(listener) }() // until it is closed
	return server, nil
}
