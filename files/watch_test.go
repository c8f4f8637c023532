package files_test

import (
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/kubelet-agent/kubelet-agent/files"
)

// watchedFile reads a file at each wake-up, as a user of the Watcher does. Its
// methods take paths that are relative to root.
type watchedFile struct {
	t       *testing.T
	root    string
	watcher *files.Watcher
	// seen is the content at the last wake-up.
	seen  atomic.Pointer[string]
	woken chan struct{}
	// stall holds up the Watcher's goroutine at its next wake-up.
	stall sync.Mutex
	edits int
}

const watched = "a/b/c/f"

func newWatchedFile(t *testing.T) *watchedFile {
	t.Parallel()
	w := &watchedFile{t: t, root: t.TempDir(), woken: make(chan struct{}, 1)}
	w.seen.Store(new("nothing"))
	var err error
	w.watcher, err = files.NewWatcher(func() {
		content := absent
		if data, err := os.ReadFile(w.path(watched)); err == nil {
			content = string(data)
		}
		w.seen.Store(&content)
		select {
		case w.woken <- struct{}{}:
		default:
		}
		w.stall.Lock()
		defer w.stall.Unlock()
	})
	must(t, err)
	t.Cleanup(func() { must(t, w.watcher.Close()) })
	return w
}

func (w *watchedFile) path(name string) string { return filepath.Join(w.root, name) }

func (w *watchedFile) watch(names ...string) {
	for i, name := range names {
		names[i] = w.path(name)
	}
	must(w.t, w.watcher.Watch(names...))
}

// write puts new content in a file, creates its directories, and returns the content.
func (w *watchedFile) write(name string) string {
	w.edits++
	content := "edit " + strconv.Itoa(w.edits)
	must(w.t, os.MkdirAll(filepath.Dir(w.path(name)), 0o755))
	must(w.t, os.WriteFile(w.path(name), []byte(content), 0o644))
	return content
}

func (w *watchedFile) rename(from, to string) { must(w.t, os.Rename(w.path(from), w.path(to))) }

func (w *watchedFile) remove(name string) { must(w.t, os.RemoveAll(w.path(name))) }

func (w *watchedFile) link(name, target string) {
	must(w.t, os.Symlink(target, w.path("new-link")))
	w.rename("new-link", name)
}

func (w *watchedFile) expect(want string) {
	w.t.Helper()
	for timeout := time.After(time.Minute); *w.seen.Load() != want; {
		select {
		case <-w.woken:
		case <-timeout:
			w.t.Fatalf("no wake-up showed %q; the last one showed %q", want, *w.seen.Load())
		}
	}
}

// expectEdits checks that the file is watched now. The first edit could be seen
// by a wake-up that an earlier change had caused.
func (w *watchedFile) expectEdits() {
	w.t.Helper()
	w.expect(w.write(watched))
	w.expect(w.write(watched))
}

func TestWatcherFollowsAFileThatIsCreatedReplacedAndRemoved(t *testing.T) {
	w := newWatchedFile(t)
	w.watch(watched)
	w.expectEdits()
	content := w.write("new")
	w.rename("new", watched)
	w.expect(content)
	w.remove(watched)
	w.expect(absent)
	w.expectEdits()
}

func TestWatcherFollowsDirectoriesThatAreRemovedAndCreatedAgain(t *testing.T) {
	w := newWatchedFile(t)
	w.watch(watched)
	for _, dir := range []string{"a", "a/b", "a/b/c"} {
		// With no wait between them, these changes race with the Watcher's own work.
		for range 3 {
			w.write(watched)
			w.remove(dir)
		}
		w.expectEdits()
	}
}

func TestWatcherFollowsARenameOfAnyAncestor(t *testing.T) {
	w := newWatchedFile(t)
	w.watch(watched)
	for _, dir := range []string{"a", "a/b", "a/b/c"} {
		content := w.write(watched)
		w.expect(content)
		w.rename(dir, "aside")
		w.expect(absent)
		w.rename("aside", dir)
		w.expect(content)

		w.rename(dir, "aside")
		w.expectEdits()
		w.remove("aside")
	}
}

// fsnotify reports an error for a directory that is gone before it has read of its renaming.
func TestWatcherSurvivesDirectoriesThatAreRenamedAndRemovedAtOnce(t *testing.T) {
	w := newWatchedFile(t)
	w.write("unwatched/f")
	w.watch(watched)
	for range 10 {
		w.expectEdits()
		w.stall.Lock()
		w.write(watched)
		w.rename("a/b/c", "unwatched/c")
		w.remove("unwatched/c")
		w.stall.Unlock()
	}
	w.expectEdits()
}

func TestWatcherRecoversFromAnOverflowOfTheKernelsQueue(t *testing.T) {
	setting, err := os.ReadFile("/proc/sys/fs/inotify/max_queued_events")
	queue, _ := strconv.Atoi(strings.TrimSpace(string(setting)))
	if err != nil || queue > 1<<16 {
		t.Skipf("cannot fill an inotify queue of %d events: %v", queue, err)
	}
	w := newWatchedFile(t)
	w.write(watched)
	// The kernel merges an event with an equal one before it, so two files take turns.
	var noise [2]*os.File
	for i := range noise {
		noise[i], err = os.Create(w.path("a/b/c/noise" + strconv.Itoa(i)))
		must(t, err)
		defer noise[i].Close()
	}
	w.watch(watched)

	w.stall.Lock()
	w.rename(watched, "old") // one event, so the Watcher stalls with its watches in place
	w.expect(absent)
	const readAhead = 4096 // the events that fsnotify may have taken from the queue
	for i := range queue + readAhead {
		_, err := noise[i%2].WriteAt([]byte{0}, 0)
		must(t, err)
	}
	w.rename("a", "aside")
	content := w.write(watched)
	w.stall.Unlock()
	w.expect(content)
	w.expectEdits()
}

// Root may read any directory, so only another user can see this fail.
func TestWatcherNeedsNoRightToReadAnAncestor(t *testing.T) {
	w := newWatchedFile(t)
	w.write(watched)
	must(t, os.Chmod(w.path("a"), 0o311))
	defer func() { must(t, os.Chmod(w.path("a"), 0o755)) }()
	w.watch(watched)
	w.expectEdits()
}

func TestWatcherFollowsSymbolicLinks(t *testing.T) {
	w := newWatchedFile(t)
	w.write("one/b/c/f")
	w.link("a", "one")
	// The second path reaches the same directories by other names.
	w.watch(watched, "one/b/c/other")
	w.expectEdits()

	content := w.write("two/b/c/f")
	w.link("a", w.path("two"))
	w.expect(content)
	w.expectEdits()

	w.link(watched, "../../../elsewhere/f")
	w.expect(absent)
	w.expect(w.write("elsewhere/f"))
	w.expectEdits()

	w.link("a", "a") // a loop
	w.expect(absent)
	w.link("a", "one")
	w.expectEdits()
}

func TestWatcherCoversTheEntriesOfADirectory(t *testing.T) {
	w := newWatchedFile(t)
	w.watch("a/b/c")
	w.expectEdits()
	w.rename("a", "aside")
	w.expect(absent)
	w.expectEdits()
}

func TestWatcherLosesNoChangeWhileItsPathsChange(t *testing.T) {
	w := newWatchedFile(t)
	w.write("other/f")
	w.watch(watched)
	for range 3 {
		content := w.write(watched)
		w.watch(watched, "other/f")
		w.expect(content)
		w.rename("a", "aside")
		w.watch(watched, "aside/b/c/f")
		w.expect(absent)
		w.rename("aside", "a")
		w.watch(watched)
		w.expect(content)
	}
}

func TestWatcherIgnoresOtherFiles(t *testing.T) {
	root := t.TempDir()
	must(t, os.Mkdir(filepath.Join(root, "dir"), 0o755))
	var wakeUps atomic.Int32
	woken := make(chan struct{}, 1)
	watcher, err := files.NewWatcher(func() {
		if wakeUps.Add(1) == 1 {
			woken <- struct{}{}
		}
	})
	must(t, err)
	must(t, watcher.Watch(filepath.Join(root, "dir/dropped")))
	must(t, watcher.Watch(filepath.Join(root, "dir/f")))
	// Events arrive in order, so the last of these ends the test. Each makes one event.
	for _, name := range []string{"other", "dir/other", "dir/dropped", "dir/f"} {
		must(t, os.Symlink("nowhere", filepath.Join(root, name)))
	}
	select {
	case <-woken:
	case <-time.After(time.Minute):
	}
	must(t, watcher.Close())
	if n := wakeUps.Load(); n != 1 {
		t.Errorf("%d wake-ups, want 1", n)
	}
}
