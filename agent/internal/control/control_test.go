package control

import (
	"context"
	"errors"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"testing"
)

const halve Method[int, int] = "halve"

func serve(t *testing.T, socket string) *httptest.Server {
	t.Helper()
	listener, err := Listen(socket)
	if err != nil {
		t.Fatal(err)
	}
	mux := http.NewServeMux()
	halve.Handle(mux, func(_ context.Context, n int) (int, error) {
		if n%2 != 0 {
			return 0, errors.New("that is odd")
		}
		return n / 2, nil
	})
	server := &httptest.Server{Listener: listener, Config: &http.Server{Handler: mux}}
	server.Start()
	t.Cleanup(server.Close)
	return server
}

func TestCallGetsTheReplyOrTheError(t *testing.T) {
	socket := filepath.Join(t.TempDir(), "c", "s")
	serve(t, socket)
	if got, err := halve.Call(t.Context(), socket, 8); got != 4 || err != nil {
		t.Errorf("half of 8 = %d, %v", got, err)
	}
	if _, err := halve.Call(t.Context(), socket, 7); err == nil || err.Error() != "that is odd" {
		t.Errorf("half of 7 failed with %v, want the daemon's own words", err)
	}
}

func TestCallSaysWhenNoDaemonRuns(t *testing.T) {
	socket := filepath.Join(t.TempDir(), "c", "s")
	serve(t, socket).Close()
	if _, err := halve.Call(t.Context(), socket, 8); !errors.Is(err, ErrNoDaemon) {
		t.Errorf("got %v, want %v", err, ErrNoDaemon)
	}
}

func TestListenReplacesWhatWasLeftAndKeepsOthersOut(t *testing.T) {
	socket := filepath.Join(t.TempDir(), "c", "s")
	if err := errors.Join(os.Mkdir(filepath.Dir(socket), 0o777), os.WriteFile(socket, nil, 0o666)); err != nil {
		t.Fatal(err)
	}
	serve(t, socket)
	if info, err := os.Stat(filepath.Dir(socket)); err != nil || info.Mode().Perm() != 0o700 {
		t.Errorf("the socket's directory: %v, %v; want mode 0700", info, err)
	}
}
