package txn

import (
	"errors"
	"time"

	"github.com/kubelet-agent/kubelet-agent/agent/internal/host"
	"github.com/kubelet-agent/kubelet-agent/agent/internal/kubelet"
	"github.com/kubelet-agent/kubelet-agent/systemd"
)

const (
	// retryPause spaces the tries of whatever has failed and may not next time.
	retryPause = time.Second
	// enoughTries tell a fault of the node's from a moment's trouble, which must fail no change.
	enoughTries = 5
)

// errorStreak is what has gone wrong in the latest steps.
type errorStreak struct {
	// since is the time of the first of the steps in a row that have ended in an error, or zero.
	since time.Time
	// tries counts how often a change has failed to get past its present phase. The
	// latest failure was at, with err.
	tries int
	at    time.Time
	err   error
}

func (e errorStreak) lasted(now time.Time, d time.Duration) bool {
	return !e.since.IsZero() && now.Sub(e.since) >= d
}

// lasting returns the error that keeps a change from going on, once it is no use to try again.
func (e errorStreak) lasting() error {
	if e.tries < enoughTries {
		return nil
	}
	return e.err
}

// failed returns the state to go on from after a has failed.
func (s State) failed(a Action, err error) State {
	if errors.Is(err, host.ErrStale) {
		s.next = s.now
		return s
	}
	s.err = errors.Join(s.err, err)
	if misread, ok := errors.AsType[*kubelet.MisreadError](err); ok {
		s.files.misread, s.next = misread, s.now
	}
	// A job that is in the way ends by itself.
	_, storing := a.(Persist)
	if (storing || s.Change.Phase == Switching) && !errors.Is(err, systemd.ErrConflict) && s.now.Sub(s.errors.at) >= retryPause {
		s.errors.tries, s.errors.at, s.errors.err = s.errors.tries+1, s.now, err
	}
	return s
}
