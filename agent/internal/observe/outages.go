package observe

import (
	"fmt"
	"maps"
	"slices"
	"sync"

	"go.uber.org/zap"
)

// source is one that the agent can do without. It reads as what doing so means.
type source string

const (
	inotify  source = "inotify is unavailable, so the agent polls its files"
	netlink  source = "netlink is unavailable, so a change of the network is noticed only at the next try"
	journald source = "the journal cannot be read, so diagnoses lack logs and past jobs"
)

// outages are the sources that have failed. Any goroutine may use it.
type outages struct {
	log *zap.Logger

	mu      sync.Mutex
	current map[source]error
}

// note takes the result of using a source, and logs when it fails or returns.
func (o *outages) note(s source, err error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	switch _, known := o.current[s]; {
	case err != nil && !known:
		o.log.Warn(string(s), zap.Error(err))
		o.current[s] = err
	case err == nil && known:
		o.log.Info("this is over: " + string(s))
		delete(o.current, s)
	}
}

func (o *outages) list() (sentences []string) {
	o.mu.Lock()
	defer o.mu.Unlock()
	for _, s := range slices.Sorted(maps.Keys(o.current)) {
		sentences = append(sentences, fmt.Sprintf("%s: %v", s, o.current[s]))
	}
	return sentences
}
