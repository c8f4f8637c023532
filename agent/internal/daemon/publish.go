package daemon

import (
	"time"

	"github.com/kubelet-agent/kubelet-agent/agent/internal/heal"
	"github.com/kubelet-agent/kubelet-agent/agent/internal/txn"
	"github.com/kubelet-agent/kubelet-agent/agent/internal/verdict"
	"github.com/kubelet-agent/kubelet-agent/api"
	"github.com/kubelet-agent/kubelet-agent/internal/wake"
)

// blindAfter outlasts the 90 s that systemd allows the generators of a reload.
const blindAfter = 2 * time.Minute

// publish reports where a step has left the node. If the step had no verdict on
// kubelet, the last one stands, though not for ever.
func (d *daemon) publish(s txn.Snapshot, found verdict.Verdict) {
	now := outcome{
		heal: d.healer.Status(), txn: d.txn.Status(), verdict: found,
		running: s.Kubelet().Up(), tried: s.Cluster.Tried(), held: s.Held, observeOnly: d.options.ObserveOnly,
	}
	before := d.latest.Load()
	if s.Err == nil {
		d.blindSince = time.Time{}
	} else {
		d.blindSince = wake.Earliest(d.blindSince, s.Time)
	}
	switch {
	case s.Err != nil && s.Time.Sub(d.blindSince) >= blindAfter:
		why := api.Reason{Code: api.CodeSystemdUnreachable, Message: "the agent cannot tell whether kubelet runs: " + s.Err.Error()}
		now.heal, now.running = heal.Status{Degraded: true, Reason: why}, false
	case s.Err == nil && !s.Pending:
		if before != nil && now.running && s.Kubelet().JobID != 0 {
			now.keepTrouble(before)
		}
	case before == nil:
		return
	default:
		now.running = before.running
		now.keepTrouble(before)
	}
	d.latest.Store(&now)
	d.followForecast(now)
	d.followUsage(s)
	node := now.node(d.bootID)
	node.Risk, node.Exceeded = risk(d.forecast), d.usage.Latest().Exceeded
	d.reporter.Publish(node)
	if before == nil || before.headline() != now.headline() {
		d.notify("STATUS=" + now.headline())
	}
}
