package plan

import (
	"slices"
	"time"

	"github.com/kubelet-agent/kubelet-agent/api"
)

const (
	// aftermath is how long after a rollout a node that turns NotReady is put down to it.
	// The node controller takes 50 s to notice a kubelet that has gone silent.
	aftermath = 2 * time.Minute
	// maxDown keeps the record small. Any one of the nodes is enough to raise the alarm.
	maxDown = 64
)

// noticeDownNodes keeps the list of the nodes that a change may have taken down. No
// slot waits for a heartbeat, so a node may have been let go just before it did.
func (p *planner) noticeDownNodes() {
	r := p.Record
	var down []string
	for _, n := range p.in.Nodes {
		if n.Ready || len(down) == maxDown {
			continue
		}
		// Going back is meant to cure such a node, so it stays listed until it is Ready.
		if p.wentDown(n) || (n.Current != r.Target || r.Left != "") && slices.Contains(r.Down, n.Name) {
			down = append(down, n.Name)
		}
	}
	r.Down = down
}

// wentDown reports whether a node with the target has turned NotReady during its rollout, or just after.
func (p *planner) wentDown(n *Node) bool {
	r := p.Record
	return !n.Ready && n.Current == r.Target && n.Created.Before(r.Began) && !n.ReadyChanged.Before(r.Began) && n.ReadyChanged.Before(r.Changed.Add(aftermath))
}

// noteStart opens the time in which the pool is watched for that, or opens it anew after
// a rest. A node that joins gives no cause to suspect the others.
func (p *planner) noteStart(n *Node) {
	r := p.Record
	rested := len(r.Slots) == 0 && !r.Changed.IsZero() && p.now.Sub(r.Changed) > aftermath
	if !n.blank() && (r.Began.IsZero() || rested) {
		r.Began, r.Changed = p.now, time.Time{}
	}
}

func (p *planner) noteFinish(n *Node) {
	if r := p.Record; n.Created.Before(r.Began) {
		r.Changed = p.now.Truncate(time.Second)
	}
}

// ownFaults keep kubelet down for a reason that its config may cure.
var ownFaults = []api.Code{api.CodeCrashLooping, api.CodeKubeletExited, api.CodeStartLimitHit, api.CodeSwapEnabled}

// mayNeedAFix reports whether a node that is not Ready may be waiting for the target to cure it.
func (p *planner) mayNeedAFix(n *Node) bool {
	slot, holds := p.Record.Slots[n.Name]
	return holds && !slot.WasDown || slices.Contains(p.Record.Down, n.Name) || slices.Contains(ownFaults, n.Blocked) || p.noneReady
}
