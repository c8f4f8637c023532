package fleet

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/util/exec"

	"github.com/kubelet-agent/kubelet-agent/api"
)

func numbered(count int) (nodes []Node) {
	for i := range count {
		nodes = append(nodes, Node{Name: fmt.Sprintf("%04d", i)})
	}
	return nodes
}

func TestSilentNodesAreWaitedForTogether(t *testing.T) {
	for silent, want := range map[int]time.Duration{
		1: DefaultTimeout, slots: DefaultTimeout, 3 * slots: DefaultTimeout + 2*DefaultTimeout/timeoutParts,
	} {
		synctest.Test(t, func(t *testing.T) {
			nodes, never, began := numbered(1000), make(chan struct{}), time.Now()
			defer close(never)
			answers := ask(t.Context(), Client{Timeout: DefaultTimeout}, nodes, func(_ context.Context, node string) (string, error) {
				if node < nodes[silent].Name {
					<-never // as in a handshake, whatever the context says
				}
				return node, nil
			})
			if took := time.Since(began); took != want {
				t.Errorf("%d silent nodes took %s, not %s", silent, took, want)
			}
			for i, n := range nodes {
				want := Answer[string]{Node: n.Name, Value: n.Name}
				if i < silent {
					want = Answer[string]{Node: n.Name, NoAnswer: "it was silent for 30s"}
				}
				if answers[i] != want {
					t.Fatalf("got %+v, want %+v", answers[i], want)
				}
			}
		})
	}
}

func TestOpenRequestsAreBounded(t *testing.T) {
	for each, limit := range map[time.Duration]int32{time.Second: slots, DefaultTimeout - time.Second: slots * timeoutParts} {
		synctest.Test(t, func(t *testing.T) {
			var open atomic.Int32
			var reported int
			c := Client{Timeout: DefaultTimeout, Progress: func(done, _ int) { reported = done }}
			answers := ask(t.Context(), c, numbered(2000), func(context.Context, string) (int32, error) {
				defer open.Add(-1)
				seen := open.Add(1)
				time.Sleep(each)
				return seen, nil
			})
			var most int32
			for _, a := range answers {
				most = max(most, a.Value)
			}
			if most != limit || reported != len(answers) {
				t.Errorf("with answers in %s, %d were open at once, not %d; progress ended at %d", each, most, limit, reported)
			}
		})
	}
}

func TestANodeThatIsKnownToBeDownIsNotWaitedFor(t *testing.T) {
	for want, condition := range map[string]corev1.NodeCondition{
		"kubelet has stopped reporting": {Type: corev1.NodeReady, Status: corev1.ConditionUnknown},
		"kubelet is down (Masked)":      {Type: api.ConditionKubeletStartBlocked, Status: corev1.ConditionTrue, Reason: "Masked"},
		"it was asked":                  {Type: corev1.NodeReady, Status: corev1.ConditionFalse},
	} {
		node := NodeOf(&corev1.Node{Status: corev1.NodeStatus{Conditions: []corev1.NodeCondition{condition}}})
		got := askOne(t.Context(), time.Minute, node, func(context.Context, string) (int, error) { return 1, errors.New("it was\x1b\nasked") })
		if got != (Answer[int]{NoAnswer: want}) {
			t.Errorf("got %+v, want no answer because %s", got, want)
		}
	}
}

func TestOnlyAResultCountsAsAnAnswer(t *testing.T) {
	exits := func(status int) error { return exec.CodeExitError{Err: fmt.Errorf("status %d", status), Code: status} }
	for _, c := range []struct {
		stdout, stderr string
		err            error
		want           string
	}{
		{"{}", "", nil, ""},
		{"{}", "", exits(1), ""},
		{"", "error: no systemd\n", exits(1), "the agent failed: no systemd"},
		{"{}", "", exits(137), "the agent failed: status 137"},
		{"", "error: unknown command\nSee --help.\n", exits(2), "excused: the agent is too old for the question (unknown command)"},
		{"{}", "", errors.New("reset"), "exec in the agent's pod failed: reset"},
		{"", "panic: oops\n", exits(2), "the agent failed: panic: oops"},
	} {
		var got string
		if _, err := outcome([]byte(c.stdout), c.stderr, c.err); errors.As(err, new(excuse)) {
			got = "excused: " + err.Error()
		} else if err != nil {
			got = err.Error()
		}
		if got != c.want {
			t.Errorf("%+v gives %q", c, got)
		}
	}
}

func TestTextFromANodeIsOnePrintableLine(t *testing.T) {
	got, err := decode[map[string][]string]([]byte(`{"a\u001b[2J": ["\"quoted\"\\", "b\nc\u009b\u202e", "` + strings.Repeat("x", 5000) + `"]}`))
	want := map[string][]string{"a [2J": {`"quoted"\`, "b c", strings.Repeat("x", api.MaxReasonLength-1) + "…"}}
	if diff := cmp.Diff(want, got); err != nil || diff != "" {
		t.Errorf("%v\n%s", err, diff)
	}
	for _, broken := range []string{"", `{"findings": [`, `{"notes": ["\x"]}`, "{} {}"} {
		if _, err := decode[api.Forecast]([]byte(broken)); err == nil {
			t.Errorf("%q counts as an answer", broken)
		}
	}
}

func TestAnEndlessAnswerIsCutOff(t *testing.T) {
	var cause error
	b := &boundedBuffer{limit: 4, overflow: func(err error) { cause = err }}
	if fmt.Fprint(b, "1234"); cause != nil {
		t.Errorf("at the limit: %v", cause)
	}
	if fmt.Fprint(b, "5"); !errors.Is(cause, errTooLong) || len(b.data) > b.limit {
		t.Errorf("beyond the limit: %v, with %q kept", cause, b.data)
	}
}

func TestTheOddNodesComeFirst(t *testing.T) {
	got, err := Alike(map[string][]int{"d": {1}, "a": {1}, "c": {2}, "b": nil})
	want := []Group[[]int]{{[]string{"b"}, nil}, {[]string{"c"}, []int{2}}, {[]string{"a", "d"}, []int{1}}}
	if diff := cmp.Diff(want, got); err != nil || diff != "" {
		t.Errorf("%v\n%s", err, diff)
	}
}
