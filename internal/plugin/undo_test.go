package plugin

import (
	"fmt"
	"strings"
	"testing"

	"github.com/kubelet-agent/kubelet-agent/api"
	"github.com/kubelet-agent/kubelet-agent/internal/pool/history"
	"github.com/kubelet-agent/kubelet-agent/internal/pool/record"
)

func TestUndoGoesToThePreviousProvedRevisionAndNeverToTheOneThatWasLeft(t *testing.T) {
	empty := api.EmptyRevisionName("worker")
	for name, c := range map[string]struct {
		rec  record.Record
		want string
	}{
		"after a rollout":      {record.Record{Target: "c", Proved: []string{"a", "b", "c"}}, "b"},
		"after the first":      {record.Record{Target: "a", Proved: []string{"a"}}, empty},
		"during a canary":      {record.Record{Target: "c", Proved: []string{"a", "b"}}, "b"},
		"during the first":     {record.Record{Target: "a"}, empty},
		"after a revert":       {record.Record{Target: "b", Left: "c", Proved: []string{"a", "b"}}, "b"},
		"with nothing to undo": {record.Record{Target: empty, Proved: []string{empty}}, ""},
	} {
		if got, err := previousRevision("worker", &c.rec); got != c.want || (err != nil) != (c.want == "") {
			t.Errorf("%s: got %q and %v, want %q", name, got, err, c.want)
		}
	}
}

func TestUndoTakesARevisionAsPeopleCopyItAndOnlyOneThatWasProved(t *testing.T) {
	rec := &record.Record{Proved: []string{"rendered-worker-aa11"}}
	h := history.History{Entries: []history.Entry{{Revision: "rendered-worker-aa22", Proved: true}, {Revision: "rendered-worker-bb33"}}}
	for text, want := range map[string]string{
		"aa1": "rendered-worker-aa11<nil>", "rendered-worker-aa22": "rendered-worker-aa22<nil>", "rendered-worker-aa2": "rendered-worker-aa22<nil>",
		"(empty)": api.EmptyRevisionName("worker"),
		"aa":      "could be any of", "bb33": "has never passed a canary", "cc": "has had no revision",
	} {
		if got, err := findRevision("worker", text, rec, h); !strings.Contains(fmt.Sprint(got, err), want) {
			t.Errorf("%s: got %q and %v, want %q", text, got, err, want)
		}
	}
}
