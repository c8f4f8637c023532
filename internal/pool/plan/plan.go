// Package plan decides a pool's rollout. [Next] is a pure function from the
// pool's record and what has been observed of its nodes to the next record and
// the Node patches that this record allows.
//
// What is observed may be stale, and two controllers may be planning at once.
// A plan is safe all the same if it is carried out by these rules: do not plan
// while a node that holds a slot exists but has not been observed; store the
// record first, on condition of the resource version that was read; then patch
// each Node, on condition of the resource version that was observed.
//
// It imports api, names, nodeview, record, wake and Kubernetes' API types, and no client.
package plan

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/kubelet-agent/kubelet-agent/api"
	"github.com/kubelet-agent/kubelet-agent/internal/pool/record"
	"github.com/kubelet-agent/kubelet-agent/internal/wake"
)

const (
	// PodPoll is how often pods are looked at while a node waits on them. They
	// are not watched: a large cluster's would not fit in memory.
	PodPoll = 2 * time.Second
	// slotPoll bounds how late a slot's deadlines are noticed.
	slotPoll = 15 * time.Second
	// atOnce asks for another pass as soon as this one has been carried out.
	atOnce = time.Millisecond

	// MaxBatch bounds the nodes that one pass starts, so that a large pool
	// does not keep a failure waiting behind thousands of requests.
	MaxBatch = 100
	// maxSlots keeps the record under a ConfigMap's limit of 1 MiB.
	maxSlots = 1000
	// maxRevisions matches the number of old revisions that are kept.
	maxRevisions = 10
)

// Input is all that a plan depends on.
type Input struct {
	Pool string
	Now  time.Time
	// Record is nil for a pool that has none yet.
	Record *record.Record
	// Target is the revision that the pool's configs render to. It is empty if
	// they do not, and RenderError then says why.
	Target, RenderError string
	// Pin is an undo in force. Its revision takes the place of Target.
	Pin *record.Pin
	// Accepted lists the checks that the target's authors mean it to fail. Expected lists
	// those that the revision in force may fail for the same reason: they count if they pass before the change.
	Accepted, Expected []api.Check
	// Inputs is the digest of the objects that the target was rendered from.
	Inputs   string
	Settings Settings
	Schedule Schedule
	// Nodes are the pool's members and contested nodes, sorted by [Order].
	Nodes []*Node
	// Pods holds the pods of the nodes that [Watched] names. A node whose pods
	// are missing is waited for.
	Pods map[string][]Pod
	// Probe is the result of the probe that the last plan asked for, once there is one.
	Probe *ProbeResult
	// Lease is that of the node that [Heartbeating] names. It is nil if it could not be read.
	Lease *Lease
	// DrainBlockers says, by node, what its drain is waiting for.
	DrainBlockers map[string]string
}

// Plan is what to do next.
type Plan struct {
	// Record is to be stored before any Node is patched.
	Record *record.Record
	// Claimed lists the nodes whose slots need [Plan.Baseline] before that.
	Claimed []string
	Patches []Patch
	// Admit lists the nodes whose startup taints are to be removed. None is among Patches.
	Admit []string
	// Probe is to be run, or to go on running. Any other is to be ended.
	Probe *Probe
	// Faults is how many of the status's first notes are about something
	// broken, rather than something to wait for.
	Faults int
	// After is when to plan again though nothing changes; zero for never.
	After time.Duration

	// overtaken holds the slots that have been replaced in mid-change. What
	// their change has broken must not pass for how the node was before.
	overtaken map[string]record.Slot
}

// Patch asks a node's agent for a revision.
type Patch struct {
	Node string
	Want api.Attempt
	// Canary keeps autoscalers from removing the node, which would begin the soak anew on another.
	Canary bool
}

// planner holds one pass. Its methods edit Record, which is a copy.
type planner struct {
	Plan
	in     Input
	now    time.Time
	budget int
	// noneReady says that the whole pool is down.
	noneReady bool
	// allJoining says that no node of the pool takes pods yet.
	allJoining bool
	// gone names the lost nodes that have left the pool.
	gone []string
	// undone is the revision that the configs render, if a pin takes its place.
	undone string
	// orderWait and windowWait are zero unless the schedule holds the target back.
	orderWait, windowWait api.Reason
	windowChanges         time.Time
	// holders have a slot. idle lists the others in the pool's order, and
	// keeps those that claim one in this pass.
	holders, idle []*Node
}

// Next plans the next step of a rollout.
func Next(in Input) Plan {
	p := newPlanner(in)
	p.noticeFailures()
	p.noticeDownNodes()
	p.revertStuck()
	p.clearFailuresWhileWaiting()
	p.judgeCanary()
	p.freeSlots()
	proved := p.Record.IsProved(p.Record.Target)
	if p.mayStart() && !proved {
		p.chooseCanary()
	}
	p.assignNewNodes()
	if p.mayStart() && proved {
		p.startNodes()
	}
	p.judgeOvertakenTrial()
	p.withdrawOverspent()
	p.correctReverts()
	p.dispatch()
	p.admitJoining()
	p.summarise()
	p.followWindow()
	return p.Plan
}

// Watched names the nodes whose pods [Next] will ask about: those whose slot
// may be freed, and those that may be new.
func Watched(in Input) (finishing []string, newNodes []*Node) {
	if in.Record == nil {
		return nil, nil
	}
	forNewNodes := newNodeRevision(in.Pool, in.Record, in.pinned().Settings)
	assigning := forNewNodes != "" && !api.IsEmptyRevisionName(forNewNodes)
	for _, n := range in.Nodes {
		slot, holds := in.Record.Slots[n.Name]
		switch {
		case holds && n.Desired == slot.Want && n.atRest():
			finishing = append(finishing, n.Name)
		case !holds && assigning && n.mayBeNew(forNewNodes, in.Record.Target):
			newNodes = append(newNodes, n)
		}
	}
	return finishing, newNodes
}

// pinned returns the input as an undo changes it: the configs, a pause and the schedule do not hold it up.
func (in Input) pinned() Input {
	if in.Pin != nil {
		in.Target, in.Settings.Paused, in.Schedule = in.Pin.Revision, false, Schedule{}
	}
	return in
}

func newPlanner(in Input) *planner {
	p := &planner{in: in.pinned(), now: in.Now.UTC().Truncate(time.Millisecond)}
	p.overtaken = map[string]record.Slot{}
	if in.Target != p.in.Target {
		p.undone = in.Target
	}
	if in.Record != nil {
		p.Record = in.Record.Clone()
	} else {
		p.Record = freshRecord(in.Nodes)
	}
	p.partitionNodes()
	p.adoptTarget()
	p.resumeIfAccepted()
	p.carryBaselines()
	p.readSchedule()
	return p
}

// freshRecord starts above every attempt that the nodes have seen, in case the
// pool had a record before: an agent never repeats an attempt that failed.
func freshRecord(nodes []*Node) *record.Record {
	const implausible = 1 << 31 // a node can write any number
	r := &record.Record{Slots: map[string]record.Slot{}}
	for _, n := range nodes {
		if n.Desired.Number < implausible {
			r.Attempt = max(r.Attempt, n.Desired.Number)
		}
	}
	return r
}

// partitionNodes sorts the nodes into holders and idle ones, and forgets those that
// have been deleted or have left the pool.
func (p *planner) partitionNodes() {
	r := p.Record
	p.idle = make([]*Node, 0, len(p.in.Nodes))
	members := 0
	for _, n := range p.in.Nodes {
		if !n.Contested {
			members++
		}
		// A node younger than its slot only has the name of the one that held it.
		if slot, ok := r.Slots[n.Name]; ok && !n.Created.After(slot.Since) {
			p.holders = append(p.holders, n)
		} else {
			p.idle = append(p.idle, n)
		}
	}
	if len(p.holders) < len(r.Slots) {
		maps.DeleteFunc(r.Slots, func(name string, _ record.Slot) bool { return p.holder(name) == nil })
	}
	if r.Canary != nil && !p.holds(r.Canary.Node) {
		r.Canary = nil
	}
	p.budget = p.in.Settings.budget(members)
	p.noneReady = !slices.ContainsFunc(p.in.Nodes, func(n *Node) bool { return n.Ready && !n.Contested })
	p.allJoining = !slices.ContainsFunc(p.in.Nodes, func(n *Node) bool { return !n.Joining && !n.Contested })
}

func (p *planner) adoptTarget() {
	r := p.Record
	if p.in.Target == "" || p.in.Target == r.Target {
		return
	}
	left := r.Target
	r.NextAttempt()
	r.Target, r.Left, r.Waived, r.Underway = p.in.Target, "", record.Note{}, false
	if r.IsProved(r.Target) {
		// Whatever came after a revision that a pool goes back to may be why it does, and loses its proof.
		r.Left, r.Proved = left, r.Proved[:slices.Index(r.Proved, r.Target)+1]
		p.prove()
	}
}

// resumeIfAccepted tries the target again once its authors have accepted what halted it.
func (p *planner) resumeIfAccepted() {
	r := p.Record
	if r.Halt != nil && r.Halt.Code == record.CodeCanaryUnwell && p.in.Target == r.Target && slices.Contains(p.in.Accepted, r.Failed.Check) {
		r.NextAttempt()
		r.Failed.Check = ""
	}
}

// prove makes the target the last proved revision.
func (p *planner) prove() { p.Record.Proved = withLast(p.Record.Proved, p.Record.Target) }

// withLast returns a bounded copy of a list of revisions that ends in the given one.
func withLast(revisions []string, last string) []string {
	older := slices.DeleteFunc(slices.Clone(revisions), func(name string) bool { return name == last })
	return append(older[max(0, len(older)+1-maxRevisions):], last)
}

// noticeFailures halts the pool if a node has failed the present attempt.
func (p *planner) noticeFailures() {
	want := p.Record.Want()
	for _, n := range p.in.Nodes {
		if n.HasFailed() && n.Desired == want {
			p.halt(n, n.failure())
			return
		}
	}
}

func (p *planner) halt(n *Node, why api.Reason) {
	if p.Record.Halt == nil {
		p.Record.Halt = &record.Note{Node: n.Name, Reason: why}
	}
}

// mayStart reports whether any node may be given the target now.
func (p *planner) mayStart() bool { return p.mayStartInWindow() && p.wait().Code == "" }

// mayStartInWindow is mayStart for a pool whose window is open.
func (p *planner) mayStartInWindow() bool {
	s := p.in.Settings
	return p.Record.Target != "" && p.Record.Halt == nil && !s.Paused && !s.MCOUpdating && p.settingsErr() == nil && p.orderWait.Code == ""
}

func (p *planner) settingsErr() error {
	return cmp.Or(p.in.Settings.Err, p.in.Schedule.Err)
}

func (p *planner) holds(node string) bool {
	_, ok := p.Record.Slots[node]
	return ok
}

func (p *planner) wakeAfter(d time.Duration) { p.After = wake.Soonest(p.After, max(d, atOnce)) }
