package manifest

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestLoadReadsFilesDirectoriesAndStdinInOrder(t *testing.T) {
	t.Chdir(t.TempDir())
	for path, name := range map[string]string{
		"one.txt": "named", "dir/b.YML": "b", "dir/a.yaml": "a", "dir/c/deep.json": "deep",
		"dir/notes.md": "notes", "dir/.git/x.yaml": "hidden", "dir/.a.yaml": "swap",
	} {
		if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(path, []byte(edit("tuned", name)), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	if err := os.Symlink(".", "dir/circle.yaml"); err != nil {
		t.Log(err)
	}
	for want, o := range map[string]Options{"named piped a b": {}, "named piped a b deep": {Recursive: true}} {
		set := Load([]string{"one.txt", "-", "dir", "one.txt"}, strings.NewReader(edit("tuned", "piped")), o)
		var names []string
		for _, c := range set.Configs {
			names = append(names, c.Name)
		}
		if got := strings.Join(names, " "); got != want || len(set.Findings) > 0 {
			t.Errorf("got %s, want %s\n%s", got, want, asText(set.Findings))
		}
	}
}

type endless struct{}

func (endless) Read(p []byte) (int, error) { return len(p), nil }

func TestLoadSaysWhatItCouldNotRead(t *testing.T) {
	t.Chdir(t.TempDir())
	if err := os.MkdirAll("tree/inner", 0o755); err != nil {
		t.Fatal(err)
	}
	for path, want := range map[string]string{
		"absent.yaml":                 "absent.yaml: cannot be read: ",
		"https://example.test/a.yaml": "URLs are not fetched",
		"tree":                        "found no document; -R reads subdirectories",
		"-":                           "<stdin>: the file is larger than the limit",
	} {
		if found := Load([]string{path}, endless{}, Options{}).Findings; !strings.Contains(asText(found), want) || !found.HasErrors() {
			t.Errorf("%s: got %s", path, asText(found))
		}
	}
}
