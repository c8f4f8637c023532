package daemon

import (
	"context"
	"time"

	"github.com/kubelet-agent/kubelet-agent/agent/internal/control"
	"github.com/kubelet-agent/kubelet-agent/agent/internal/heal"
	"github.com/kubelet-agent/kubelet-agent/agent/internal/txn"
	"github.com/kubelet-agent/kubelet-agent/api"
)

// What the agent's commands can ask of the daemon.
const (
	StatusMethod control.Method[struct{}, Status]         = "status"
	ModeMethod   control.Method[struct{}, Mode]           = "stance" // as an older daemon knows it
	ApplyMethod  control.Method[txn.Request, txn.Outcome] = "apply"
	UsageMethod  control.Method[struct{}, api.Usage]      = "usage"
)

// Mode is what the daemon would do about a diagnosis.
type Mode struct {
	Policy heal.Policy `json:"policy"`
	Name   string      `json:"mode"`
}

// The names of the modes.
const (
	ModeHealing     = "healing"
	ModeHeld        = "held"
	ModeObserveOnly = "observe-only"
	ModeAbsent      = "not running"
)

// AskMode takes a daemon that hangs for one that is not there.
func AskMode(ctx context.Context) Mode {
	ctx, cancel := context.WithTimeout(ctx, 3*time.Second)
	defer cancel()
	mode, err := ModeMethod.Call(ctx, control.Socket, struct{}{})
	if err != nil {
		return Mode{Name: ModeAbsent}
	}
	return mode
}

// AskStatus returns the zero Status if the daemon of that mode is not there.
func AskStatus(ctx context.Context, mode Mode) Status {
	if mode.Name == ModeAbsent {
		return Status{}
	}
	ctx, cancel := context.WithTimeout(ctx, 2*firstAnswer)
	defer cancel()
	status, _ := StatusMethod.Call(ctx, control.Socket, struct{}{})
	return status
}

func (d *daemon) serveMode(context.Context, struct{}) (Mode, error) {
	mode := Mode{Policy: d.options.Policy, Name: ModeHealing}
	switch latest := d.latest.Load(); {
	case d.options.ObserveOnly:
		mode.Name = ModeObserveOnly
	case latest != nil && latest.held:
		mode.Name = ModeHeld
	}
	return mode, nil
}
