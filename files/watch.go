package files

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"syscall"

	"github.com/fsnotify/fsnotify"
)

// Watcher calls a function when a watched path may have changed. The call is
// only a signal to read the path again: it does not say what happened.
//
// The Watcher watches every directory on the way to a path, through symbolic
// links too. So it follows a path that is missing, or of which any part is
// removed, renamed or replaced. It does not notice a mount or an unmount.
type Watcher struct {
	notify *fsnotify.Watcher
	wake   func()
	// lost signals that the kernel's queue has overflowed, or a watch has failed.
	lost       chan struct{}
	goroutines sync.WaitGroup

	mu    sync.Mutex
	paths []string
	// watched holds the directories that have a watch, by real path.
	watched map[string]fs.FileInfo
	// steps holds the directory entries that the paths resolve through.
	steps map[string]bool
	// listed holds the watched directories in which every entry matters.
	listed map[string]bool
	// complete says that every directory that needs a watch has one.
	complete bool
}

// NewWatcher starts a Watcher with no paths. It calls wake from its own
// goroutine, so wake must not block.
func NewWatcher(wake func()) (*Watcher, error) {
	notify, err := fsnotify.NewWatcher()
	if err != nil {
		return nil, fmt.Errorf("watching files: %w", err)
	}
	w := &Watcher{notify: notify, wake: wake, lost: make(chan struct{}, 1), watched: map[string]fs.FileInfo{}}
	w.goroutines.Go(w.run)
	w.goroutines.Go(w.receiveErrors)
	return w, nil
}

// Watch replaces the set of watched paths. Watching a directory covers its direct
// entries. It costs nothing to pass the same set again.
func (w *Watcher) Watch(paths ...string) error {
	absolute := make([]string, len(paths))
	for i, path := range paths {
		var err error
		if absolute[i], err = filepath.Abs(path); err != nil {
			return fmt.Errorf("watching %s: %w", path, err)
		}
	}
	slices.Sort(absolute)

	w.mu.Lock()
	defer w.mu.Unlock()
	if w.complete && slices.Equal(absolute, w.paths) {
		return nil
	}
	w.paths = absolute
	// The watches that are still needed stay, since they may have events waiting.
	needed := map[string]bool{}
	for _, path := range w.paths {
		resolve(path, func(dir string, _ fs.FileInfo, _ string) { needed[dir] = true })
	}
	w.removeWatchesExcept(needed)
	return w.addWatches()
}

// Close stops the Watcher. It makes no call to wake after Close has returned.
func (w *Watcher) Close() error {
	defer w.goroutines.Wait()
	w.mu.Lock()
	defer w.mu.Unlock()
	// With a watch left, fsnotify could use its file descriptor after closing it.
	w.paths = nil
	w.removeWatchesExcept(nil)
	return w.notify.Close()
}

// receiveErrors must never wait for a lock. When fsnotify sends an error, it may
// hold the lock that adding or removing a watch needs.
func (w *Watcher) receiveErrors() {
	for range w.notify.Errors {
		select {
		case w.lost <- struct{}{}:
		default:
		}
	}
}

func (w *Watcher) run() {
	for {
		select {
		case event, open := <-w.notify.Events:
			if !open {
				return
			}
			isStep, isListed := w.lookUp(filepath.Clean(event.Name))
			if !isStep && !isListed {
				continue
			}
			if isStep && event.Op != fsnotify.Write {
				w.rebuild()
			}
		case <-w.lost:
			w.rebuild()
		}
		w.wake()
	}
}

func (w *Watcher) lookUp(name string) (isStep, isListed bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.steps[name], w.listed[filepath.Dir(name)]
}

// rebuild replaces every watch. A watch belongs to an inode, and a name that
// looks the same as before may now lead to another. The wake-up that follows
// covers whatever changes in the meantime.
func (w *Watcher) rebuild() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.removeWatchesExcept(nil)
	_ = w.addWatches() // the next Watch tries again, and reports the error
}

func (w *Watcher) removeWatchesExcept(keep map[string]bool) {
	for dir := range w.watched {
		if !keep[dir] {
			_ = w.notify.Remove(dir) // fails only if the watch has gone already
			delete(w.watched, dir)
		}
	}
}

// addWatches works from the root down, and watches each directory before it
// looks inside. So a concurrent change is either seen here or makes an event.
func (w *Watcher) addWatches() error {
	w.steps, w.listed = map[string]bool{}, map[string]bool{}
	var errs []error
	for _, path := range w.paths {
		var failure error
		resolve(path, func(dir string, info fs.FileInfo, entry string) {
			dir, err := w.addWatch(dir, info)
			// An ancestor may be searchable but not readable. That is no failure, since
			// the next directory reports its own removal or renaming.
			if failure == nil || errors.Is(failure, fs.ErrPermission) {
				failure = err
			}
			if entry == "" {
				w.listed[dir] = true
			} else {
				w.steps[filepath.Join(dir, entry)] = true
			}
		})
		errs = append(errs, failure)
	}
	err := errors.Join(errs...)
	w.complete = err == nil
	return err
}

// addWatch returns the name that the directory's events will carry. A directory
// that bind mounts show in several places has one watch, under its first name.
func (w *Watcher) addWatch(dir string, info fs.FileInfo) (string, error) {
	if w.watched[dir] != nil {
		return dir, nil
	}
	for name, other := range w.watched {
		if os.SameFile(info, other) {
			return name, nil
		}
	}
	switch err := w.notify.Add(dir); {
	case err == nil:
		w.watched[dir] = info
	case errors.Is(err, fs.ErrNotExist), errors.Is(err, syscall.ENOTDIR):
		// It has just gone, and the watch of a directory above it has the event.
	default:
		return dir, fmt.Errorf("watching %s: %w", dir, err)
	}
	return dir, nil
}
