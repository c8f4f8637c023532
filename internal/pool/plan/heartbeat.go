package plan

import (
	"slices"
	"time"

	"github.com/kubelet-agent/kubelet-agent/api"
	"github.com/kubelet-agent/kubelet-agent/internal/pool/record"
)

const (
	// enoughRenewals span one whole period of the Lease, wherever in it the count begins.
	enoughRenewals = 2
	// longestGap is the node controller's shortest default grace period. After a longer gap
	// between renewals, the Node may have stayed Ready only by luck.
	longestGap = 40 * time.Second
	// leasePatience is many times that. A Node that stays Ready for so long with too few
	// renewals is kept alive by its status, or has a longer grace period.
	leasePatience = 10 * time.Minute
)

// Lease is what has been read of a node's Lease.
type Lease struct {
	Renewed time.Time
	// Missing says why there is no Lease to go by.
	Missing string
}

// Heartbeating names the node whose Lease [Next] will ask about, or returns "".
func Heartbeating(in Input) string {
	if in.Record == nil || in.Record.Canary == nil || in.Settings.Soak == 0 {
		return ""
	}
	if c := in.Record.Canary; !c.UpdatedAt.IsZero() && c.Heartbeat.Renewals < enoughRenewals {
		return c.Node
	}
	return ""
}

// followHeartbeat counts the renewals since an updated canary was last seen to become Ready.
func (p *planner) followHeartbeat(n *Node) {
	h, lease := &p.Record.Canary.Heartbeat, p.in.Lease
	switch {
	case !n.Ready:
		*h = record.Heartbeat{}
		return
	case !h.ReadyChanged.Equal(n.ReadyChanged):
		*h = record.Heartbeat{ReadyChanged: n.ReadyChanged}
	}
	switch {
	case lease == nil || h.Renewals >= enoughRenewals:
	case lease.Missing != "":
		h.Renewals = enoughRenewals
		p.waive(n, []api.Check{api.CheckHeartbeat}, lease.Missing)
	case h.Renewed.IsZero() || lease.Renewed.Sub(h.Renewed) >= longestGap:
		h.Renewed = lease.Renewed
	case !h.Renewed.Equal(lease.Renewed):
		h.Renewed, h.Renewals = lease.Renewed, h.Renewals+1
	}
}

func (p *planner) heartbeatShown() bool {
	c := p.Record.Canary
	return !p.checks(api.CheckHeartbeat) || slices.Contains(p.in.Expected, api.CheckHeartbeat) || c.Heartbeat.Renewals >= enoughRenewals ||
		p.in.Lease != nil && p.now.Sub(c.HealthySince) >= leasePatience
}
