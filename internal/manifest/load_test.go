package manifest

import (
	"io"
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

// zeros is a stream with no end.
type zeros struct{}

func (zeros) Read(p []byte) (int, error) {
	clear(p)
	return len(p), nil
}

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
		if found := Load([]string{path}, zeros{}, Options{}).Findings; !strings.Contains(asText(found), want) || !found.HasErrors() {
			t.Errorf("%s: got %s", path, asText(found))
		}
	}
}

func TestAFileOverTheLimitIsUnrelatedOnlyIfNoPartOfItNamesAConfig(t *testing.T) {
	// Zero bytes are the padding that is quickest to search.
	after := func(offset int64, text string) io.Reader {
		return io.MultiReader(io.LimitReader(zeros{}, offset), strings.NewReader(text))
	}
	for name, c := range map[string]struct {
		file    io.Reader
		refused bool
	}{
		"a config beyond the limit": {after(maxFileBytes+10, "\n---\n"+clean), true},
		"a pool far beyond it":      {after(3*maxFileBytes, "\n---\n"+cleanPool), true},
		"a kind across the limit":   {after(maxFileBytes-10, "kind: KubeletConfig\n"), true},
		"another kind":              {after(2*maxFileBytes, "\n---\n"+otherKind), false},
		"a stream with no end":      {zeros{}, true},
	} {
		found := Load([]string{"-"}, c.file, Options{SkipUnrelated: true}).Findings
		if got := asText(found); found.HasErrors() != c.refused || strings.Contains(got, "larger than the limit") != c.refused {
			t.Errorf("%s: got %q", name, got)
		}
	}
}

func TestAHookThatLacksRecursiveDoesNotPassADirectoryUnread(t *testing.T) {
	cluster := t.TempDir()
	if err := os.Mkdir(filepath.Join(cluster, "configs"), 0o755); err != nil {
		t.Fatal(err)
	}
	found := Load([]string{cluster}, nil, Options{SkipUnrelated: true}).Findings
	if got := asText(found); !found.HasErrors() || !strings.Contains(got, "-R reads subdirectories") {
		t.Errorf("without -R: got %q", got)
	}
	if found := Load([]string{cluster}, nil, Options{SkipUnrelated: true, Recursive: true}).Findings; len(found) > 0 {
		t.Errorf("with -R: got %q", asText(found))
	}
}
