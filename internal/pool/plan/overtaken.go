package plan

import "time"

// This file keeps a canary from being left, unjudged, on an earlier target that was never
// proved. The present one may be unable to start or to find a canary for days.

// judgeOvertakenTrial takes such a canary back if it fails the rest of its trial. It does so in any
// case if the canary's slot is for the present target, and it has failed that or cannot be given it.
func (p *planner) judgeOvertakenTrial() {
	r, c := p.Record, p.Record.Canary
	if c == nil || p.in.Pin != nil || p.mayStart() && (c.Attempt == r.Attempt || p.Probe != nil) {
		return
	}
	n := p.holder(c.Node)
	switch current := n.currentRevision(p.in.Pool); {
	case n.HasFailed() || !p.asked(n):
		if !n.MCOBusy && current != c.Previous && !r.IsProved(current) {
			p.revert(n, c.Previous)
		}
	case c.Attempt == r.Attempt || c.Passed:
	case n.MCOBusy || p.interruptedByLevel(n):
		c.Restart()
	case n.atRest():
		p.continueTrial(n)
	}
}

// continueTrial neither proves nor halts anything, since the revision is no longer the target.
func (p *planner) continueTrial(n *Node) {
	c := p.Record.Canary
	if c.UpdatedAt.IsZero() {
		c.UpdatedAt = p.now
	}
	p.wakeAfter(PodPoll)
	found, unhealthy := p.examineCanary(n)
	p.followHeartbeat(n)
	_, podsKnown := p.in.Pods[n.Name]
	switch {
	case unhealthy && (found.final || p.now.Sub(c.UpdatedAt) >= p.recovery()):
		p.revertFailed(n)
	case unhealthy:
		c.HealthySince = time.Time{}
	case podsKnown:
		c.Passed = p.soak(n)
	}
}
