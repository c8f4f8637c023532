package report

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/zap"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/strategicpatch"

	"github.com/kubelet-agent/kubelet-agent/agent/internal/cluster"
	"github.com/kubelet-agent/kubelet-agent/agent/internal/host"
	"github.com/kubelet-agent/kubelet-agent/agent/internal/state"
	"github.com/kubelet-agent/kubelet-agent/api"
)

// server stands in for an API server that misbehaves on request.
type server struct {
	sync.Mutex
	away, failing, undoing bool

	node             corev1.Node
	events           map[string]*corev1.Event
	patches, putting int
}

func (s *server) with(do func()) {
	s.Lock()
	defer s.Unlock()
	do()
}

func (s *server) View() cluster.View {
	s.Lock()
	defer s.Unlock()
	return cluster.View{Reachable: !s.away, Node: s.node.DeepCopy()}
}

func (s *server) PatchNode(_ context.Context, patch []byte) error {
	s.Lock()
	defer s.Unlock()
	s.patches++
	if s.failing {
		return errors.New("etcd is away")
	}
	if s.undoing {
		return nil
	}
	before, err := json.Marshal(s.node)
	if err != nil {
		return err
	}
	after, err := strategicpatch.StrategicMergePatch(before, patch, corev1.Node{})
	if err != nil {
		return err
	}
	s.node = corev1.Node{}
	return json.Unmarshal(after, &s.node)
}

func (s *server) PutEvent(_ context.Context, event *corev1.Event) error {
	s.Lock()
	defer s.Unlock()
	s.putting++
	if s.failing {
		return errors.New("etcd is away")
	}
	if event.Reason == "" {
		return apierrors.NewBadRequest("no reason")
	}
	s.events[event.Name] = event
	return nil
}

// start runs a Reporter until stop is called or the test ends.
func start(t *testing.T, s *server, store state.File) (r *Reporter, stop func()) {
	s.with(func() { s.events = map[string]*corev1.Event{} })
	r = New(s, zap.NewNop(), store)
	ctx, cancel := context.WithCancel(t.Context())
	var running sync.WaitGroup
	running.Go(func() { r.Run(ctx) })
	stop = func() { cancel(); running.Wait() }
	t.Cleanup(stop)
	return r, stop
}

// pass lets the bubble's clock run.
func pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

// record gives each event its own moment, as a real clock does.
func record(r *Reporter, event Event) {
	r.Record(event)
	pass(time.Millisecond)
}

var (
	nowhere = state.File{FS: host.OS{}, ReadOnly: true}
	well    = Node{BootID: "boot", Current: "rendered-worker-a", State: api.StateDone}
	blocked = Node{
		BootID: "boot", Current: "rendered-worker-a", State: api.StateDegraded,
		Reason:  api.Reason{Code: api.CodeDependencyFailed, Message: "a.service failed"},
		Blocked: api.CodeDependencyFailed, Diagnosis: "not text: \xff" + strings.Repeat("é", maxDiagnosis),
	}
)

func TestEachChangeIsOneWriteAndNoChangeIsNone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := new(server)
		s.node.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}}
		r, _ := start(t, s, nowhere)
		for i, node := range []Node{well, blocked, well} {
			r.Publish(node)
			synctest.Wait()
			got := s.View().Node
			if state := api.ReadNodeState(got.Annotations); state.State != node.State || state.Reason != node.Reason {
				t.Errorf("report %d did not go out at once: %v", i, got.Annotations)
			}
			if len(got.Status.Conditions) != 2 {
				t.Errorf("report %d left the conditions %v", i, got.Status.Conditions)
			}
		}
		for _, node := range []Node{well, blocked} {
			for range 10 {
				r.Publish(node)
				pass(time.Minute)
			}
		}
		if s.patches != 4 {
			t.Errorf("four changes took %d writes", s.patches)
		}
	})
}

func TestAnExceededReservationStandsUntilThereIsAnotherVerdict(t *testing.T) {
	live := &corev1.Node{}
	for _, step := range []struct {
		verdict corev1.ConditionStatus
		want    string
	}{{corev1.ConditionFalse, ""}, {corev1.ConditionTrue, "memory"}, {"", "memory"}, {corev1.ConditionFalse, ""}} {
		if value, written := (Node{Exceeded: step.verdict}).patch(live, time.Now()).Metadata.Annotations[api.AnnotationReservationExceeded]; written {
			if live.Annotations = nil; value != nil {
				live.Annotations = map[string]string{api.AnnotationReservationExceeded: *value}
			}
		}
		if got := live.Annotations[api.AnnotationReservationExceeded]; got != step.want {
			t.Errorf("after the verdict %q the annotation is %q", step.verdict, got)
		}
	}
}

func TestReasonIsAbsentWhenAllIsWell(t *testing.T) {
	live := new(corev1.Node)
	live.Annotations = blocked.annotations()
	if value, listed := well.patch(live, time.Now()).Metadata.Annotations[api.AnnotationReason]; !listed || value != nil {
		t.Errorf("the patch does not remove the reason: %v, %v", value, listed)
	}
}

func TestReportsWaitBoundedForTheServer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := &server{away: true}
		r, _ := start(t, s, nowhere)
		r.Publish(blocked)
		for i := range 3 * maxEntries {
			record(r, Event{Code: api.CodeFileRestored, Message: fmt.Sprint("file ", i)})
		}
		s.with(func() { s.away = false })
		r.Publish(well)
		synctest.Wait()
		if s.patches != 1 || len(s.events) != maxEntries {
			t.Errorf("got %d patches and %d Events, want the latest state and %d Events", s.patches, len(s.events), maxEntries)
		}
		if history := r.History(); history[len(history)-1].Message != fmt.Sprint("file ", 3*maxEntries-1) {
			t.Error("the newest event was dropped")
		}
	})
}

func TestRepeatsAreCountedInOneEvent(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := new(server)
		r, _ := start(t, s, nowhere)
		for range 300 {
			r.Record(Event{Code: api.CodeFileRestored, Message: "again"})
			pass(time.Second)
		}
		pass(repeatPause)
		if len(s.events) != 1 || s.putting > 11 {
			t.Errorf("300 repeats in five minutes made %d Events in %d writes", len(s.events), s.putting)
		}
		for _, event := range s.events {
			if event.Count != 300 {
				t.Errorf("the Event counts %d", event.Count)
			}
		}
	})
}

func TestWritesThatDoNotTakeAreRepeatedSlowly(t *testing.T) {
	for name, s := range map[string]*server{"failing": {failing: true}, "undone": {undoing: true}} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				r, _ := start(t, s, nowhere)
				r.Record(Event{Code: api.CodeApplied, Message: "a"})
				for range 600 {
					r.Publish(well)
					pass(100 * time.Millisecond)
				}
				s.with(func() {
					if s.patches > 10 || s.putting > 10 {
						t.Errorf("%d patches and %d Events in a minute", s.patches, s.putting)
					}
					s.failing, s.undoing = false, false
				})
				pass(lastPause)
				if s.node.Annotations[api.AnnotationState] != "Done" || len(s.events) != 1 {
					t.Errorf("never delivered: %v, %v", s.node.Annotations, s.events)
				}
			})
		})
	}
}

func TestRefusedEventDoesNotHoldUpTheOthers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := new(server)
		r, _ := start(t, s, nowhere)
		record(r, Event{Message: "refused"})
		record(r, Event{Code: api.CodeApplied, Message: "taken"})
		if len(s.events) != 1 {
			t.Errorf("the server has %v", s.events)
		}
	})
}

func TestUnsentEventsOutliveTheProcessAndSentOnesAreNotRepeated(t *testing.T) {
	store := state.File{FS: host.OS{}, Path: filepath.Join(t.TempDir(), "history.json")}
	synctest.Test(t, func(t *testing.T) {
		r, stop := start(t, &server{away: true}, store)
		record(r, Event{Code: api.CodeKubeletRecovered, Message: "it is back"})
		stop()
		for _, want := range []int{1, 0} {
			s := new(server)
			_, stop := start(t, s, store)
			synctest.Wait()
			stop()
			if len(s.events) != want {
				t.Errorf("a new process sent %d Events, want %d", len(s.events), want)
			}
		}
	})
}

func TestStoredHistoryOpens(t *testing.T) {
	first := time.Date(2026, 12, 1, 10, 0, 0, 0, time.UTC)
	want := Entry{
		Event: Event{Code: api.CodeDependencyFailed, Message: "kubelet is down", Warning: true},
		First: first, Last: first.Add(7 * time.Second), Count: 3, Sent: 1,
	}
	if got := New(nil, zap.NewNop(), state.File{FS: host.OS{}, Path: "testdata/history-v1.json"}).History(); len(got) != 1 || got[0] != want {
		t.Errorf("got %+v, want %+v", got, want)
	}
}
