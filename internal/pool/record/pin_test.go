package record

import (
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
)

func TestStoredPinOpens(t *testing.T) {
	got, err := ReadPin(&corev1.ConfigMap{Data: map[string]string{
		"pin.json": `{"version":1,"revision":"a","undone":["b"],"by":"admin","at":"2026-01-01T00:00:00Z"}`,
	}})
	want := &Pin{Revision: "a", Undone: []string{"b"}, By: "admin", At: time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)}
	if diff := cmp.Diff(want, got); err != nil || diff != "" {
		t.Error(err, diff)
	}
}
