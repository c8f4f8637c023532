package txn

import (
	"cmp"
	"time"

	"github.com/kubelet-agent/kubelet-agent/agent/internal/observe"
	"github.com/kubelet-agent/kubelet-agent/api"
)

const (
	// DefaultSettle outlasts the half second after which a kubelet that has
	// signalled ready may still exit on its config.
	DefaultSettle = 5 * time.Second
	// DefaultGateTimeout leaves a kubelet with hundreds of pods time to be Ready.
	DefaultGateTimeout = 2 * time.Minute
)

// Options are the admin's say in a transaction.
type Options struct {
	ObserveOnly bool
	// Settle is how long a restarted kubelet must stay up, and GateTimeout how
	// long it may take to prove itself. Zero means the default.
	Settle, GateTimeout time.Duration
}

// State is all that the transaction remembers. It is a value: nothing that it refers
// to is changed in place, so an earlier State can always be taken up again.
//
// Only the Record is stored. An agent that has lost the rest watches anew, and errs
// on the side of another try.
type State struct {
	Record
	options Options
	// recovered is set once the record has been squared with the machine.
	recovered bool

	request *request
	kubelet history
	gate    gate
	blame   blame
	files   fileMemory
	errors  errorStreak
	level   levelMemory
	// heldBack waits because kubelet would not survive a restart.
	heldBack Entry

	outcome
}

// outcome is what the latest step has to say.
type outcome struct {
	// Query is what the step needed to know. If the snapshot lacked some of that,
	// the step is to be made again with a snapshot that has it.
	Query observe.Query
	// OutlookOf likewise asks for the snapshot's Outlook.
	OutlookOf *Entry

	now, next time.Time
	// waiting says why a wanted change does not go on, and trouble what is wrong with
	// the revision in force.
	waiting, trouble api.Reason
	err              error
	// reconciling says that err concerns the files of a kubelet that runs.
	reconciling bool
}

// NewState goes on from a record. thisBoot says that it was written since the machine started.
func NewState(r Record, thisBoot bool, o Options) State {
	o.Settle, o.GateTimeout = cmp.Or(o.Settle, DefaultSettle), cmp.Or(o.GateTimeout, DefaultGateTimeout)
	return State{Record: r, options: o, recovered: thisBoot}
}
