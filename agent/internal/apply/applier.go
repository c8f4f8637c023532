package apply

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"go.uber.org/zap"

	"github.com/kubelet-agent/kubelet-agent/agent/internal/cluster"
	"github.com/kubelet-agent/kubelet-agent/agent/internal/healthz"
	"github.com/kubelet-agent/kubelet-agent/agent/internal/kubeletlog"
	"github.com/kubelet-agent/kubelet-agent/agent/internal/report"
	"github.com/kubelet-agent/kubelet-agent/api"
	"github.com/kubelet-agent/kubelet-agent/files"
	"github.com/kubelet-agent/kubelet-agent/internal/wake"
	"github.com/kubelet-agent/kubelet-agent/systemd"
)

const (
	// DefaultSettle outlasts the half second after which a kubelet that has
	// signalled ready may still exit on its config.
	DefaultSettle = 5 * time.Second
	// DefaultGateTimeout leaves a kubelet with hundreds of pods time to be Ready.
	DefaultGateTimeout = 2 * time.Minute

	// retryPause spaces the tries of whatever has failed and may not next time.
	retryPause = time.Second
	// stuckAfter is how long one error may hold up a change before the Node names it.
	stuckAfter = 30 * time.Second
)

// Systemd is what applying needs of a [systemd.Client].
type Systemd interface {
	Unit(ctx context.Context, name string) (systemd.Unit, error)
	Service(ctx context.Context, name string) (systemd.Service, error)
	Reload(ctx context.Context) error
	ResetFailed(ctx context.Context, unit string) error
	Restart(ctx context.Context, unit string) (*systemd.Job, error)
}

// Config is what an [Applier] is made from.
type Config struct {
	Systemd Systemd
	Log     *zap.Logger
	// Wake asks for a Step, and Refresh for the node's pods. Neither may block.
	Wake, Refresh func()
	Record        func(report.Event)

	ObserveOnly bool
	// Settle is how long a restarted kubelet must stay up, and GateTimeout how
	// long it may take to prove itself. Zero means the default.
	Settle, GateTimeout time.Duration
}

// Input is what the rest of the agent knows at one moment.
type Input struct {
	Now     time.Time
	Cluster cluster.View
	// Under Held or StandDown nothing is changed, and a change under way pauses.
	Held, StandDown              bool
	KubeletRunning, CrashLooping bool
	// ExitSeen says that healing has seen kubelet's last exit. Until it has, that may
	// have a cause which it will mend, and for which no revision is to blame.
	ExitSeen bool
}

// Status is what there is to report.
type Status struct {
	// Current is "" if kubelet runs no revision.
	Current, Previous string
	Failed            api.Attempt
	State             api.State
	Reason            api.Reason
	DesiredDrain      api.DrainRequest
	// Restarting says that kubelet's exits are the applier's to deal with.
	Restarting bool
	// Next is when a Step is due at the latest, or zero.
	Next time.Time
}

// Applier keeps the node's revision in force, and moves it to the next. Its
// methods are for one goroutine.
type Applier struct {
	host
	config  Config
	watcher interface {
		Watch(paths ...string) error
		Close() error
	}
	// What is asked of kubelet itself.
	healthz   func(ctx context.Context, url string) error
	lastWords func(ctx context.Context, unit, invocation string) string

	journal journal
	// recovered is set once the journal has been squared with the machine.
	recovered, thisBoot bool

	upkeep  upkeep
	gate    gate
	words   *wake.Task[string]
	request *request

	// deferred is an attempt that must wait until kubelet runs without it.
	deferred     api.Attempt
	unsoundSince time.Time
	suspicion    suspicion
	// lastError has held up every step since errorSince.
	lastError  string
	errorSince time.Time
}

// New reads the journal, and changes nothing yet.
func New(c Config) (*Applier, error) {
	watcher, err := files.NewWatcher(c.Wake)
	if err != nil {
		return nil, err
	}
	a := newApplier(c, "", files.OS{})
	a.watcher = watcher
	return a, nil
}

func newApplier(c Config, root string, fs files.FS) *Applier {
	c.Settle, c.GateTimeout = cmp.Or(c.Settle, DefaultSettle), cmp.Or(c.GateTimeout, DefaultGateTimeout)
	a := &Applier{host: host{root: root, fs: fs, systemd: c.Systemd}, config: c, healthz: healthz.Ask, lastWords: kubeletlog.AwaitFatal}
	var err error
	if a.journal, a.thisBoot, err = a.load(); err != nil {
		a.record(api.CodeStateDamaged, warning, "%v; the node has no revision until it is given one again", err)
		if !c.ObserveOnly {
			_ = a.disk().Rename(root+durableJournal, root+durableJournal+".damaged") // only to keep the evidence
		}
	}
	return a
}

// Close stops watching files.
func (a *Applier) Close() error { return a.watcher.Close() }

// Boot puts the journal's revision in place, if this is the agent's first start
// since the machine's. kubelet's start waits for it. What fails is left to Step.
func (a *Applier) Boot(ctx context.Context) error {
	t := &turn{Applier: a, Input: Input{Now: time.Now()}}
	if err := t.look(ctx); err != nil || a.config.ObserveOnly || a.thisBoot {
		return err
	}
	t.inspect()
	// The node's own files may still be being written, so whether the revision
	// matters is for prepare to find.
	t.insist = t.kubelet.MainPID == 0
	// The journal is published first, so that prepare can finish what is cut short here.
	return errors.Join(t.save(), t.keep(ctx))
}

// Step does all that can be done now. It never waits for kubelet.
func (a *Applier) Step(ctx context.Context, in Input) Status {
	t := &turn{Applier: a, Input: in}
	err := t.run(ctx)
	if !a.config.ObserveOnly {
		err = errors.Join(err, t.save())
	}
	t.expireRequest()

	var text string
	if err != nil {
		text = err.Error()
		t.wakeAt(in.Now.Add(retryPause))
	}
	if text != a.lastError {
		a.lastError, a.errorSince = text, in.Now
		if err != nil && ctx.Err() == nil {
			a.config.Log.Warn("applying is held up; trying again", zap.Error(err))
		}
	}
	return t.status()
}

func reason(code api.Code, format string, args ...any) api.Reason {
	return api.Reason{Code: code, Message: fmt.Sprintf(format, args...)}
}

const normal, warning = false, true

func (a *Applier) record(code api.Code, warning bool, format string, args ...any) {
	a.config.Record(report.Event{Code: code, Message: fmt.Sprintf(format, args...), Warning: warning})
}
