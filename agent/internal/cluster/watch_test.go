package cluster

import (
	"context"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"go.uber.org/zap"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/kubelet-agent/kubelet-agent/api"
	"github.com/kubelet-agent/kubelet-agent/internal/wake"
)

// patience bounds a wait that fails. No test that passes depends on it.
const patience = time.Minute

// scriptedServer hands each request about the Node to the test, which decides
// what the answer is and when it comes.
type scriptedServer struct {
	t                       *testing.T
	client                  *Client
	changed                 wake.Signal
	server                  *httptest.Server
	kubeconfig              string
	lists, watches, patches chan *exchange
}

// exchange is one request. Its reply lasts until end.
type exchange struct {
	*http.Request
	reply http.ResponseWriter
	end   func()
}

// startClient runs a Client. Without a token, it has no kubeconfig.
func startClient(t *testing.T, token string) *scriptedServer {
	t.Parallel()
	s := &scriptedServer{
		t: t, changed: wake.NewSignal(), kubeconfig: filepath.Join(t.TempDir(), "kubeconfig"),
		lists: make(chan *exchange), watches: make(chan *exchange), patches: make(chan *exchange),
	}
	s.server = httptest.NewUnstartedServer(s)
	s.server.EnableHTTP2 = true
	s.server.StartTLS()
	t.Cleanup(s.server.Close)

	if token != "" {
		s.writeKubeconfig(token)
	}
	s.client = New(zap.NewNop(), s.changed.Send)
	s.client.Follow(Target{Kubeconfig: s.kubeconfig, NodeName: "a"})
	<-s.client.redial // or the first connection would be dropped for a second
	var running sync.WaitGroup
	running.Go(func() { s.client.Run(t.Context()) })
	t.Cleanup(running.Wait)
	return s
}

// connect starts a Client, shows it the Node, and returns its watch.
func connect(t *testing.T, node *corev1.Node) (*scriptedServer, *exchange) {
	s := startClient(t, "first")
	return s, s.answerList(node)
}

func (s *scriptedServer) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	requests := s.lists
	switch {
	case r.URL.Path == "/api/v1/pods":
		fmt.Fprint(w, "{}")
		return
	case r.Method == http.MethodPatch:
		requests = s.patches
	case r.URL.Query().Has("watch"):
		requests = s.watches
	}
	// The reply stays open until the test has done with it, even if the Client has gone.
	ctx, end := context.WithCancel(s.t.Context())
	defer end()
	select {
	case requests <- &exchange{r, w, end}:
		<-ctx.Done()
	case <-r.Context().Done():
	}
}

func (s *scriptedServer) must(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatal(err)
	}
}

// writeKubeconfig makes one change that the Client can see, so that it dials once.
func (s *scriptedServer) writeKubeconfig(token string) {
	ca, err := json.Marshal(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: s.server.Certificate().Raw}))
	s.must(err)
	staged := filepath.Join(s.t.TempDir(), "kubeconfig")
	s.must(os.WriteFile(staged, fmt.Appendf(nil, `
clusters: [{name: c, cluster: {server: %q, certificate-authority-data: %s}}]
users: [{name: u, user: {token: %s}}]
contexts: [{name: x, context: {cluster: c, user: u}}]
current-context: x`, s.server.URL, ca, token), 0o600))
	s.must(os.Rename(staged, s.kubeconfig))
}

func (s *scriptedServer) next(requests chan *exchange) *exchange {
	s.t.Helper()
	select {
	case e := <-requests:
		return e
	case <-time.After(patience):
		s.t.Fatalf("the request never came; the view is %+v", s.client.View())
		return nil
	}
}

func send[T any](e *exchange, value T) {
	_ = json.NewEncoder(e.reply).Encode(value) // a reply that is lost fails the test's next wait
	_ = http.NewResponseController(e.reply).Flush()
}

func (e *exchange) sendEvent(kind watch.EventType, object runtime.Object) {
	send(e, metav1.WatchEvent{Type: string(kind), Object: runtime.RawExtension{Object: object}})
}

// answerList answers the next list with the Node, if any, and returns the watch that follows.
func (s *scriptedServer) answerList(node *corev1.Node) *exchange {
	s.t.Helper()
	list := corev1.NodeList{ListMeta: metav1.ListMeta{ResourceVersion: "1"}}
	if node != nil {
		list.ResourceVersion, list.Items = node.ResourceVersion, []corev1.Node{*node}
	}
	request := s.next(s.lists)
	// A list from a cache, or from a version that a restore has undone, could be out of date for good.
	if got := request.URL.RawQuery; got != "fieldSelector=metadata.name%3Da" {
		s.t.Errorf("the list asks for %s", got)
	}
	send(request, list)
	request.end()

	events := s.next(s.watches)
	if query := events.URL.Query(); query.Get("resourceVersion") != list.ResourceVersion || query.Get("fieldSelector") != "metadata.name=a" {
		s.t.Errorf("after a list at version %s the watch asks for %v", list.ResourceVersion, query)
	}
	return events
}

// startPatch sends a patch. Its result answers the patch, and waits until the Client has the answer.
func (s *scriptedServer) startPatch() (answer func(*corev1.Node)) {
	result := make(chan error, 1)
	go func() { result <- s.client.PatchNode(s.t.Context(), []byte("{}")) }()
	request := s.next(s.patches)
	return func(node *corev1.Node) {
		send(request, node)
		request.end()
		s.must(<-result)
	}
}

// await reads the View only when the Client says that it has changed, as the agent does.
func (s *scriptedServer) await(what string, holds func(View) bool) {
	s.t.Helper()
	for timeout := time.After(patience); ; {
		select {
		case <-s.changed:
			if holds(s.client.View()) {
				return
			}
		case <-timeout:
			s.t.Fatalf("the agent was never told %s; the view is %+v", what, s.client.View())
		}
	}
}

func (s *scriptedServer) awaitVersion(version string) {
	s.t.Helper()
	s.await("of version "+version, func(v View) bool { return v.Reachable && v.Node != nil && v.Node.ResourceVersion == version })
}

var empty = api.EmptyRevisionName("worker")

func TestWatchFollowsANodeFromItsRegistrationToItsDeletion(t *testing.T) {
	s, events := connect(t, nil)
	s.await("that the Node has yet to register", func(v View) bool { return v.Configured && v.Reachable && v.NodeGone })

	events.sendEvent(watch.Added, nodeAt(2, ""))
	s.awaitVersion("2")
	events.sendEvent(watch.Modified, nodeAt(3, empty))
	s.await("of the revision and the pods", func(v View) bool {
		return v.State.Desired.Revision == empty && v.Observed.Desired == v.State.Desired && v.Revision != nil && !v.PodsAt.IsZero() && !v.NodeGone
	})
	events.sendEvent(watch.Deleted, nodeAt(4, empty))
	s.await("of the deletion", func(v View) bool { return v.Reachable && v.NodeGone && v.Node == nil && v.Revision == nil })
}

func TestOutageKeepsTheLastNodeAndARestoredOneReplacesIt(t *testing.T) {
	s, events := connect(t, nodeAt(900, empty))
	events.sendEvent(watch.Error, &metav1.Status{Code: http.StatusInternalServerError, Message: "etcd is away"})
	s.await("of the outage", func(v View) bool { return !v.Reachable })
	if v := s.client.View(); !v.Configured || v.Err == nil || v.NodeGone || v.State.Desired.Revision != empty {
		t.Errorf("in the outage the view is %+v", v)
	}
	if err := s.client.PatchNode(t.Context(), nil); err == nil {
		t.Error("a patch succeeded in the outage")
	}

	events = s.answerList(nodeAt(20, ""))
	s.awaitVersion("20")
	events.sendEvent(watch.Modified, nodeAt(21, ""))
	s.awaitVersion("21")
	if v := s.client.View(); v.Err != nil || v.State.Desired.Revision != "" {
		t.Errorf("after the restore the view is %+v", v)
	}
}

func TestLateReplyFromBeforeARestoreDoesNotSilenceTheWatch(t *testing.T) {
	s, events := connect(t, nodeAt(900, ""))
	answerPatch := s.startPatch()
	events.end()
	events = s.answerList(nodeAt(20, ""))
	answerPatch(nodeAt(901, ""))
	events.sendEvent(watch.Modified, nodeAt(21, ""))
	s.awaitVersion("21")
}

func TestLateReplyDoesNotBringBackADeletedNode(t *testing.T) {
	s, events := connect(t, nodeAt(5, ""))
	answerPatch := s.startPatch()
	events.sendEvent(watch.Deleted, nodeAt(7, ""))
	s.await("of the deletion", func(v View) bool { return v.NodeGone })
	answerPatch(nodeAt(6, ""))
	if v := s.client.View(); !v.NodeGone || v.Node != nil {
		t.Errorf("the view is %+v", v)
	}
}

func TestReplyOlderThanTheKnownNodeEndsAWatchThatOutlivedARestore(t *testing.T) {
	s, _ := connect(t, nodeAt(900, ""))
	s.startPatch()(nodeAt(20, ""))
	s.answerList(nodeAt(20, ""))
	s.awaitVersion("20")
}

func TestNewCredentialsAreUsedAtOnceAndAreNoOutage(t *testing.T) {
	s, _ := connect(t, nodeAt(5, ""))
	s.writeKubeconfig("second")
	if got := s.next(s.lists).Header.Get("Authorization"); got != "Bearer second" {
		t.Errorf("the Client authenticates as %q", got)
	}
	if v := s.client.View(); !v.Reachable || v.Node == nil {
		t.Errorf("while it reconnects the view is %+v", v)
	}
}

func TestKubeconfigThatIsBrokenIsAnOutageAndOneThatIsMissingIsNot(t *testing.T) {
	s := startClient(t, "")
	s.await("that there is no cluster", func(v View) bool { return !v.Configured && v.Err == nil })
	s.must(os.WriteFile(s.kubeconfig, []byte("{"), 0o600))
	s.await("of the broken file", func(v View) bool { return v.Configured && !v.Reachable && v.Err != nil })
	s.must(os.Remove(s.kubeconfig))
	s.await("that there is no cluster", func(v View) bool { return !v.Configured && v.Err == nil })
}
