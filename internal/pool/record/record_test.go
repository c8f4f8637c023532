package record

import (
	"bytes"
	"encoding/json"
	"errors"
	"os"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubelet-agent/kubelet-agent/api"
)

func holding(content string) *corev1.ConfigMap {
	return &corev1.ConfigMap{Data: map[string]string{dataKey: content}}
}

func sample(t *testing.T) (*Record, string) {
	t.Helper()
	data, err := os.ReadFile("testdata/v1.json")
	if err != nil {
		t.Fatal(err)
	}
	var compact bytes.Buffer
	if err := json.Compact(&compact, data); err != nil {
		t.Fatal(err)
	}
	r, err := Read(holding(string(data)))
	if err != nil {
		t.Fatal(err)
	}
	return r, compact.String()
}

func TestFirstFormatIsReadAndWrittenBackWhole(t *testing.T) {
	r, content := sample(t)
	if got := r.Slots["worker-1"].Want; got != r.Want() {
		t.Errorf("a slot that names no attempt wants %s", got)
	}
	var cm corev1.ConfigMap
	if err := r.Write(&cm); err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff(content, cm.Data[dataKey]); diff != "" {
		t.Error(diff)
	}
	if want := []string{"rendered-worker-a", "rendered-worker-b", "rendered-worker-old"}; !slices.Equal(r.Revisions(), want) {
		t.Errorf("it names %v, want %v", r.Revisions(), want)
	}
}

func TestStoredBaselineOfANodeThatWasNotReadyWaivesNothing(t *testing.T) {
	r, err := Read(holding(`{"version":1,"baselines":[{"node":"a","waived":["logs"],"notReady":true},{"node":"b","waived":["logs"]}]}`))
	if err != nil || r.Baselines[0].Waived != nil || len(r.Baselines[1].Waived) != 1 {
		t.Errorf("got %+v (%v)", r, err)
	}
}

func TestNewerFormatIsToldFromDamage(t *testing.T) {
	for content, newer := range map[string]bool{"": false, "{}": false, `{"version":1,"slots":7}`: false, `{"version":2,"slots":7}`: true} {
		if _, err := Read(holding(content)); err == nil || errors.Is(err, ErrNewer) != newer {
			t.Errorf("reading %q: %v", content, err)
		}
	}
}

func TestRetryClearsTheHaltAndLeavesSlotsOnTheirOwnAttempt(t *testing.T) {
	r, _ := sample(t)
	before := r.Clone()
	r.Retry()
	var cm corev1.ConfigMap
	if err := r.Write(&cm); err != nil {
		t.Fatal(err)
	}
	r, err := Read(&cm)
	if err != nil {
		t.Fatal(err)
	}
	if r.Attempt != 5 || r.Halt != nil || r.Status.Phase == PhaseHalted || r.SameProgress(before) || !cmp.Equal(r.Slots, before.Slots) {
		t.Errorf("after a retry: %+v", r)
	}
}

func TestInputsChangeWithWhatCanChangeARendering(t *testing.T) {
	other := &metav1.ObjectMeta{UID: "other"}
	digest := func(m metav1.ObjectMeta) string { return Inputs([]metav1.Object{&m, other}) }
	plain := digest(metav1.ObjectMeta{})
	for name, m := range map[string]metav1.ObjectMeta{
		"created again": {UID: "new"},
		"edited":        {Generation: 2},
		"labelled":      {Labels: map[string]string{"a": ""}},
		"reordered":     {Annotations: map[string]string{api.AnnotationPriority: "1"}},
		"being deleted": {DeletionTimestamp: &metav1.Time{}},
	} {
		if digest(m) == plain {
			t.Errorf("an object that was %s has the same digest", name)
		}
	}
	noise := &metav1.ObjectMeta{ResourceVersion: "9", Annotations: map[string]string{"example.com/note": "x"}}
	if Inputs([]metav1.Object{other, noise}) != plain {
		t.Error("the order, a status write or a foreign annotation changed the digest")
	}
}
