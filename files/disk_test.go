package files_test

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/kubelet-agent/kubelet-agent/files"
	"github.com/kubelet-agent/kubelet-agent/internal/dev/faultfs"
)

const absent = "(absent)"

func content(t *testing.T, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	if errors.Is(err, os.ErrNotExist) {
		return absent
	}
	must(t, err)
	return string(data)
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestPowerCutLeavesAFileCompletelyOldOrCompletelyNew(t *testing.T) {
	write := func(d files.Disk, path string) error { return d.Write(path, []byte("new"), 0o644) }
	changes := []struct {
		name, path, before, after string
		do                        func(files.Disk, string) error
	}{
		{"replace", "f", "old", "new", write},
		{"create in new directories", "a/b/f", absent, "new", write},
		{"remove", "f", "old", absent, files.Disk.Remove},
		{"write aside and rename", "f", "old", "new", func(d files.Disk, path string) error {
			aside := filepath.Join(filepath.Dir(path), "backup", "f")
			if err := write(d, aside); err != nil {
				return err
			}
			return d.Rename(aside, path)
		}},
	}
	for _, change := range changes {
		for _, loss := range []faultfs.Loss{faultfs.LoseAll, faultfs.LoseContent} {
			t.Run(fmt.Sprint(change.name, "/", loss), func(t *testing.T) {
				for allowed, finished := 0, false; !finished; allowed++ {
					path := filepath.Join(t.TempDir(), change.path)
					if change.before != absent {
						must(t, os.WriteFile(path, []byte(change.before), 0o644))
					}
					left := allowed
					disk := &faultfs.FS{Before: func(_, _ string) error {
						if left--; left < 0 {
							return syscall.EIO
						}
						return nil
					}}
					finished = change.do(files.Disk{FS: disk}, path) == nil
					must(t, disk.PowerCut(loss))

					if got := content(t, path); got != change.after && (finished || got != change.before) {
						t.Fatalf("after %d operations (finished: %t) the file holds %q", allowed, finished, got)
					}
					must(t, change.do(files.Disk{}, path)) // whatever was left behind is no obstacle
				}
			})
		}
	}
}

func TestFailedWriteNamesTheFileAndLeavesNothingBehind(t *testing.T) {
	path := filepath.Join(t.TempDir(), "f")
	full := files.Disk{FS: &faultfs.FS{Before: func(op, _ string) error {
		if op == "sync" {
			return syscall.ENOSPC
		}
		return nil
	}}}
	err := full.Write(path, []byte("new"), 0o644)
	if !errors.Is(err, syscall.ENOSPC) || !strings.Contains(err.Error(), "writing "+path) {
		t.Errorf("got %v", err)
	}
	if left, _ := os.ReadDir(filepath.Dir(path)); len(left) > 0 {
		t.Errorf("left behind: %v", left)
	}
}

func TestReplacedFileKeepsItsMode(t *testing.T) {
	path := filepath.Join(t.TempDir(), "f")
	must(t, files.Write(path, nil, 0o660))
	must(t, files.Write(path, []byte("new"), 0o644))
	info, err := os.Stat(path)
	must(t, err)
	if info.Mode() != 0o660 {
		t.Errorf("mode is %v", info.Mode())
	}
}

func TestReplacedFileKeepsItsOwnerAndLabel(t *testing.T) {
	const label = "system_u:object_r:kubernetes_file_t:s0\x00"
	path := filepath.Join(t.TempDir(), "f")
	must(t, files.Write(path, nil, 0o644))
	if err := errors.Join(os.Chown(path, 12, 34), unix.Setxattr(path, "security.selinux", []byte(label), 0)); err != nil {
		t.Skipf("cannot give a file another owner and label here: %v", err)
	}
	must(t, files.Write(path, []byte("new"), 0o644))

	var stat unix.Stat_t
	must(t, unix.Stat(path, &stat))
	got := make([]byte, 100)
	n, err := unix.Getxattr(path, "security.selinux", got)
	must(t, err)
	if stat.Uid != 12 || stat.Gid != 34 || string(got[:n]) != label {
		t.Errorf("owner %d:%d, label %q", stat.Uid, stat.Gid, got[:n])
	}
}

func TestWriteReplacesALinkAndNotWhatItPointsTo(t *testing.T) {
	dir := t.TempDir()
	other, path := filepath.Join(dir, "other"), filepath.Join(dir, "f")
	must(t, errors.Join(os.WriteFile(other, []byte("theirs"), 0o644), os.Symlink(other, path)))
	must(t, files.Write(path, []byte("ours"), 0o644))
	if content(t, other) != "theirs" || content(t, path) != "ours" {
		t.Errorf("other holds %q, the path %q", content(t, other), content(t, path))
	}
}

func TestLockExcludesUntilReleased(t *testing.T) {
	for _, path := range []string{t.TempDir(), filepath.Join(t.TempDir(), "lock")} {
		unlock, err := files.Lock(path)
		must(t, err)
		if _, err := files.TryLock(path); !errors.Is(err, files.ErrLocked) {
			t.Errorf("second lock on %s: %v", path, err)
		}
		unlock()
		unlock, err = files.TryLock(path)
		must(t, err)
		unlock()
	}
}
