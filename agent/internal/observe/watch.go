package observe

import (
	"slices"
	"time"
)

// pollEvery is how often watched files are read when inotify is unavailable.
const pollEvery = 2 * time.Second

// watcher wakes the loop when a file or the network changes. The network is watched
// only during a fault, so the links that pods bring and take cost a healthy node nothing.
type watcher struct {
	sources *Sources
	outages *outages
	wake    func()

	files   FileWatcher
	network NetworkWatcher
	// config are the paths of kubelet's config, and fault those whose repair could end a fault.
	config, fault []string
}

// arm watches the paths as they are now. It returns how soon to look again, or zero
// if a change will wake the loop.
func (w *watcher) arm() time.Duration {
	paths := slices.Concat(w.config, w.fault)
	err := w.openFiles()
	if err == nil {
		err = w.files.Watch(paths...)
	}
	if w.outages.note(inotify, err); err != nil && len(paths) > 0 {
		return pollEvery
	}
	return 0
}

func (w *watcher) openFiles() error {
	if w.files != nil {
		return nil
	}
	opened, err := w.sources.WatchFiles(w.wake)
	if err == nil {
		w.files = opened
	}
	return err
}

func (w *watcher) networkState() ([]string, error) {
	if w.network == nil {
		opened, err := w.sources.WatchNetwork(w.wake)
		if err != nil {
			return nil, err
		}
		w.network = opened
	}
	return w.network.State()
}
