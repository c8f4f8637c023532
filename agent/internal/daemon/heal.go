package daemon

import (
	"context"
	"fmt"
	"time"

	"go.uber.org/zap"

	"github.com/kubelet-agent/kubelet-agent/agent/internal/effects"
	"github.com/kubelet-agent/kubelet-agent/agent/internal/heal"
	"github.com/kubelet-agent/kubelet-agent/agent/internal/observe"
	"github.com/kubelet-agent/kubelet-agent/agent/internal/report"
	"github.com/kubelet-agent/kubelet-agent/agent/internal/sizing"
	"github.com/kubelet-agent/kubelet-agent/agent/internal/txn"
	"github.com/kubelet-agent/kubelet-agent/api"
	"github.com/kubelet-agent/kubelet-agent/internal/wake"
)

// diagnose adds to s the culprit's log, if that could tell more and is wanted, and then the
// runtime's unit, if that is where the cause lies.
func diagnose(ctx context.Context, o *observe.Observer, s *observe.Snapshot, p heal.Policy, wanted func(heal.Diagnosis) bool) heal.Diagnosis {
	found := heal.Diagnose(*s, p)
	if found.WantsLog(*s) && wanted(found) {
		o.AddLog(s, found.Culprit())
		found = heal.Diagnose(*s, p)
	}
	if found.Code == api.CodeRuntimeUnavailable {
		o.AddRuntime(ctx, s)
		found = heal.Diagnose(*s, p)
	}
	return found
}

// heal takes at most one action, and returns how soon it wants another step, or zero.
func (d *daemon) heal(ctx context.Context, s *txn.Snapshot) time.Duration {
	d.rememberStops(*s)
	found, restraint := d.arbitrate(*s)
	if d.healer.Remediates(found) {
		d.observer.AddFingerprints(&s.Snapshot, found.Paths(s.Snapshot))
	}
	decision := d.healer.Decide(s.Snapshot, found, restraint)
	if !d.healer.InFault() {
		d.observer.StopFingerprints()
	}
	for _, event := range decision.Events {
		d.record(event)
	}

	var err error
	if action := decision.Action; action.Job != "" {
		s.Yield = true
		err = d.node.Heal(ctx, d.seen(*s), action, func() { d.recordFix(action) })
		decision.Wait = wake.Soonest(decision.Wait, d.healer.Acted(s.Snapshot, found, err))
	}
	switch {
	case err != nil:
		d.log.Warn("could not "+decision.Action.String(), zap.Error(err))
	case decision.Log != "":
		d.log.Info(decision.Log)
	}
	return decision.Wait
}

func (d *daemon) recordFix(a heal.Action) {
	if a.RepairSizing {
		d.record(report.Event{Code: api.CodeFileRestored, Message: "repaired " + sizing.Path})
	}
	if a.MoveAside != "" {
		d.record(report.Event{Code: api.CodeCheckpointMoved, Message: fmt.Sprintf("moved %s to %[1]s%s", a.MoveAside, effects.RejectedSuffix)})
	}
}

// rememberStops keeps the history on disk for as long as somebody's stop stands.
func (d *daemon) rememberStops(s txn.Snapshot) {
	var jobs observe.History
	if s.Diagnosis.Code == api.CodeStoppedByOperator {
		jobs = s.Jobs
	} else if !s.Kubelet().Up() {
		return
	}
	if err := observe.SaveStops(d.stored(observe.StopsPath), jobs); err != nil {
		d.log.Warn("if the agent restarts, only the journal will tell it of a stop", zap.Error(err))
	}
}
