package plan

import (
	"slices"
	"time"

	"github.com/kubelet-agent/kubelet-agent/api"
)

const (
	// aftermath is how long after a rollout a node's trouble is put down to it. The node
	// controller takes 50 s to notice a kubelet that has gone silent.
	aftermath = 2 * time.Minute
	// lostAfter tells a node that is replaced for staying NotReady, which takes five minutes or more,
	// from one that is scaled down. A cloud lets that turn NotReady too before it deletes the Node.
	lostAfter = 3 * time.Minute
	// maxDown keeps the record small. Any one of the nodes is enough to raise the alarm.
	maxDown = 64
)

// noticeDownNodes keeps the list of the nodes that a change may have put out of service.
// No slot waits for a heartbeat or for kubelet's first look at its eviction thresholds, so
// a node may have been let go just before. A later change may not cure it, so it stays listed.
func (p *planner) noticeDownNodes() {
	r := p.Record
	p.gone = slices.DeleteFunc(slices.Clone(r.Lost), func(name string) bool {
		return p.goesBack() || slices.ContainsFunc(p.in.Nodes, func(n *Node) bool { return n.Name == name })
	})
	down, lost, since := slices.Concat(p.gone), slices.Concat(p.gone), map[string]time.Time{}
	for _, n := range p.in.Nodes {
		if n.Ready && n.Pressure == nil || len(down) == maxDown || !p.isDown(n) {
			continue
		}
		down = append(down, n.Name)
		at, counts := p.notReadySince(n)
		if !counts {
			continue
		}
		since[n.Name] = at
		if left := lostAfter - p.now.Sub(at); left > 0 {
			p.wakeAfter(left)
		} else {
			lost = append(lost, n.Name)
		}
	}
	r.Down, r.Lost, r.NotReadySince = down, lost, since
}

// isDown takes a node that is not Ready, or is under pressure.
func (p *planner) isDown(n *Node) bool {
	r := p.Record
	return p.wentDown(n) || p.cameUnderPressure(n) || slices.Contains(r.Down, n.Name) || p.downInSlot(n) && r.Slots[n.Name].Want == r.Want()
}

// goesBack is true of a pool that counts no node as lost. Only a retry clears a node
// that is gone, and that would end an undo's pin, and hold up an uninstall.
func (p *planner) goesBack() bool { return p.in.Pin != nil || api.IsEmptyRevisionName(p.Record.Target) }

// notReadySince takes a node that is listed as down, and reports whether this attempt can lose it.
func (p *planner) notReadySince(n *Node) (time.Time, bool) {
	r := p.Record
	if n.Ready || p.goesBack() {
		return time.Time{}, false
	}
	if at, known := r.NotReadySince[n.Name]; known {
		return at, true
	}
	return n.ReadyChanged, n.Current == r.Target && !r.Began.IsZero() && !n.ReadyChanged.Before(r.Began)
}

func (p *planner) wentDown(n *Node) bool { return !n.Ready && p.followsChange(n, n.ReadyChanged) }

// cameUnderPressure needs the list, because a restarted kubelet reports an old pressure as new.
func (p *planner) cameUnderPressure(n *Node) bool {
	before := p.Record.Pressed
	return n.Pressure != nil && p.followsChange(n, n.PressureChanged) && !slices.Contains(before, n.Name) && len(before) < maxDown
}

// followsChange reports whether a node has the target, and a time lies in its rollout or just after.
func (p *planner) followsChange(n *Node, at time.Time) bool {
	r := p.Record
	return n.Current == r.Target && n.Created.Before(r.Began) && !at.Before(r.Began) && at.Before(r.Changed.Add(aftermath))
}

// downInSlot reports whether a node that is done with its change keeps its slot for not being Ready.
func (p *planner) downInSlot(n *Node) bool {
	slot, holds := p.Record.Slots[n.Name]
	return !n.Ready && holds && !slot.WasDown && p.asked(n) && n.atRest()
}

// noteStart opens the time in which the pool is watched for that, or opens it anew after
// a rest. A node that joins gives no cause to suspect the others.
func (p *planner) noteStart(n *Node) {
	r := p.Record
	rested := len(r.Slots) == 0 && !r.Changed.IsZero() && p.now.Sub(r.Changed) > aftermath
	if n.blank() || !r.Began.IsZero() && !rested {
		p.notePressure(n)
		return
	}
	r.Began, r.Changed, r.Pressed = p.now, time.Time{}, nil
	for _, other := range p.in.Nodes {
		p.notePressure(other)
	}
}

func (p *planner) notePressure(n *Node) {
	if r := p.Record; n.Pressure != nil && len(r.Pressed) < maxDown && !slices.Contains(r.Pressed, n.Name) {
		r.Pressed = append(slices.Clip(r.Pressed), n.Name)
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
	// The drain for a failed canary's way back may have been given up.
	onFailedTrial := p.Record.Failed.Node == n.Name && p.Record.Failed.Revision == n.Current
	return holds && !slot.WasDown || onFailedTrial || slices.Contains(p.Record.Down, n.Name) || slices.Contains(ownFaults, n.Blocked) || p.noneReady
}
