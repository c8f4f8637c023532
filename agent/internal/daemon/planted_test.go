package daemon

import (
	"context"
	"io/fs"
	"strings"
	"testing"

	"github.com/kubelet-agent/kubelet-agent/agent/internal/effects"
	"github.com/kubelet-agent/kubelet-agent/agent/internal/host"
	"github.com/kubelet-agent/kubelet-agent/systemd"
)

// Each of the simulation's judges must find a bug that is planted for it.
func TestSimulationFindsPlantedBugs(t *testing.T) {
	for want, bug := range map[string]func(*parts){
		"false status":         func(p *parts) { p.sources.Healthz = func(context.Context, string) error { return nil } },
		"an admin had stopped": func(p *parts) { p.systemd = restartsBlindly{p.systemd} },
		"was blamed":           func(p *parts) { p.sources.InvocationLog = alwaysFatal },
		"left behind":          func(p *parts) { p.sources.FS = leavesLimits{p.sources.FS} },
		"come to rest":         func(p *parts) { p.systemd = startsNothing{p.systemd} },
	} {
		t.Run(want, func(t *testing.T) {
			t.Parallel()
			for seed := range uint64(2000) {
				if found := simulate(t, seed, bug); strings.Contains(string(found), want) {
					t.Logf("history %d: %s", seed, found)
					return
				}
			}
			t.Error("no history found it")
		})
	}
}

type restartsBlindly struct{ effects.Systemd }

func (s restartsBlindly) TryRestart(ctx context.Context, unit string) (*systemd.Job, error) {
	return s.Restart(ctx, unit)
}

type startsNothing struct{ effects.Systemd }

func (startsNothing) Start(context.Context, string) (*systemd.Job, error) {
	return nil, systemd.ErrConflict
}

func alwaysFatal(context.Context, string, string, int) ([]systemd.Entry, error) {
	inBackground()
	return []systemd.Entry{{Message: "Error: of another run"}}, nil
}

type leavesLimits struct{ host.FS }

func (f leavesLimits) ReadFile(path string) ([]byte, error) {
	if path == inventoryPath {
		return nil, fs.ErrNotExist
	}
	return f.FS.ReadFile(path)
}
