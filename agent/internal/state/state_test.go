package state

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/kubelet-agent/kubelet-agent/agent/internal/host"
)

type note struct {
	Format
	Text string `json:"text"`
}

func TestWhatWasSavedIsLoadedUnlessTheFileIsReadOnly(t *testing.T) {
	saved := note{Format{1}, "hello"}
	for readOnly, want := range map[bool]note{false: saved, true: {}} {
		f := File{FS: host.OS{}, Path: filepath.Join(t.TempDir(), "note.json"), ReadOnly: readOnly}
		if err := Save(f, saved); err != nil {
			t.Fatal(err)
		}
		if got, err := Load[note](f, 1); got != want || err != nil {
			t.Errorf("read-only: %t; got %+v, %v", readOnly, got, err)
		}
	}
}

func TestNothingOfAFileThatCannotBeUsedIsBelieved(t *testing.T) {
	f := File{FS: host.OS{}, Path: filepath.Join(t.TempDir(), "note.json")}
	for content, cause := range map[string]string{
		`{"version":1,"text":"hel`:     "unexpected end",
		`{"version":2,"text":"hello"}`: "format version 2, and this release reads 1",
		`{"text":"hello"}`:             "format version 0",
	} {
		if err := os.WriteFile(f.Path, []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
		if got, err := Load[note](f, 1); got != (note{}) || err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("%s: got %+v, %v", content, got, err)
		}
	}
}
