package plan_test

import (
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/kubelet-agent/kubelet-agent/internal/pool/plan"
	"github.com/kubelet-agent/kubelet-agent/internal/pool/record"
)

var (
	seeds     = flag.Int("seeds", 1500, "how many histories the simulation plays")
	firstSeed = flag.Int("first-seed", 0, "the seed of the first history")
)

// Each history has several rollouts, two controllers that both think they lead,
// stale caches, crashes between any two writes, and an admin who edits at random.
func TestSimulatedRolloutsKeepTheirPromises(t *testing.T) {
	var started, proved, halted int
	for seed := *firstSeed; seed < *firstSeed+*seeds; seed++ {
		s := newSimulation(seed, plan.Next)
		if err := s.play(); err != nil {
			if *seeds == 1 {
				t.Log(strings.Join(s.story, "\n"))
			}
			t.Errorf("replay with -first-seed=%d -seeds=1: %v", seed, err)
		}
		started, proved, halted = started+int(s.record.Attempt), proved+len(s.proved), halted+s.halts
	}
	t.Logf("%d attempts, %d proofs, %d halts", started, proved, halted)
	if *seeds >= 100 && (proved < *seeds || halted < *seeds/4) {
		t.Error("the histories are too tame to show anything")
	}
}

// These histories turn on where a canary goes back to, when its target has come and gone in quick succession,
// on a failed canary that could not go back at all, and on one whose trial was overtaken by a target that could not start.
func TestRareHistoriesKeepTheirPromises(t *testing.T) {
	for _, seed := range []int{7426, 16476, 5135, 733, 2394, 4309, 6220, 7371} {
		if err := newSimulation(seed, plan.Next).play(); err != nil {
			t.Errorf("seed %d: %v", seed, err)
		}
	}
}

func TestSimulationCatchesPlantedBugs(t *testing.T) {
	before := func(edit func(*plan.Input)) func(*simulation) {
		return func(s *simulation) {
			s.next = func(in plan.Input) plan.Plan { edit(&in); return plan.Next(in) }
		}
	}
	after := func(edit func(*plan.Plan)) func(*simulation) {
		return func(s *simulation) {
			s.next = func(in plan.Input) plan.Plan { p := plan.Next(in); edit(&p); return p }
		}
	}
	for name, bug := range map[string]struct {
		plant func(*simulation)
		want  error
	}{
		"the record is written whatever its version": {func(s *simulation) { s.blindWrites = true }, errBudget},
		"cordoned nodes use no budget": {before(func(in *plan.Input) {
			in.Nodes = slices.Clone(in.Nodes)
			for i, n := range in.Nodes {
				uncordoned := *n
				uncordoned.Cordoned, in.Nodes[i] = false, &uncordoned
			}
		}), errBudget},
		"the canary is forgotten": {after(func(p *plan.Plan) {
			if c := p.Record.Canary; c != nil && len(p.Patches) > 0 {
				delete(p.Record.Slots, c.Node)
				p.Claimed, p.Record.Canary = nil, nil
			}
		}), errUnproved},
		"no joining node is let in": {after(func(p *plan.Plan) { p.Admit = nil }), errStuck},
		"a node is let in instead of patched": {after(func(p *plan.Plan) {
			if len(p.Patches) > 0 && p.Record.Slots[p.Patches[0].Node].Kind == record.SlotNew {
				p.Admit, p.Patches = []string{p.Patches[0].Node}, p.Patches[1:]
			}
		}), errEarly},
		"the window is always open": {before(func(in *plan.Input) { in.Schedule.Window = nil }), errWindow},
		"earlier pools are ignored": {before(func(in *plan.Input) { in.Schedule.After = nil }), errOrder},
		"there is no soak":          {before(func(in *plan.Input) { in.Settings.Soak = 0 }), errProof},
		"notes are left out":        {after(func(p *plan.Plan) { p.Record.Status.Notes = nil }), errSilent},
		"no timer is set":           {after(func(p *plan.Plan) { p.After = 0 }), errSilent},
	} {
		t.Run(name, func(t *testing.T) {
			for seed := range 2000 {
				s := newSimulation(seed, plan.Next)
				bug.plant(s)
				if errors.Is(s.play(), bug.want) {
					t.Logf("caught by seed %d", seed)
					return
				}
			}
			t.Errorf("never seen: %v", bug.want)
		})
	}
}

// maxLag is how many seconds a cache may be behind. No controller can judge a
// soak through a cache that is older than the soak.
const maxLag = 8

type simulation struct {
	*world
	rand        *rand.Rand
	next        func(plan.Input) plan.Plan
	blindWrites bool

	history     []view
	controllers [2]controller
	revisions   []string
	story       []string

	// What the judge knows, apart from the planner.
	proved map[string]bool
	soaked map[string]bool
	// started holds the nodes whose last change began while they were available,
	// and entitled those that have held a slot ever since a patch.
	started, entitled map[string]bool
	halts             int
	// cleared holds the targets that the pool has had while the earlier pool was updated.
	cleared map[string]bool
}

type controller struct {
	// nodes and record are the moments that its two caches have reached.
	nodes, record int
	// The plan in hand, the record that it rests on, and whether it is stored.
	plan   *plan.Plan
	base   *record.Record
	stored bool
	made   time.Time
}

func newSimulation(seed int, next func(plan.Input) plan.Plan) *simulation {
	r := rand.New(rand.NewPCG(uint64(seed), 0))
	s := &simulation{
		world: newWorld(1 + r.IntN(8)), rand: r, next: next, revisions: []string{empty},
		proved: map[string]bool{}, soaked: map[string]bool{}, started: map[string]bool{}, entitled: map[string]bool{},
		cleared: map[string]bool{},
	}
	s.settings.Soak = 15 * time.Second
	s.settings.MaxUnavailable = intstr.FromInt(1 + r.IntN(3))
	for _, m := range s.machines {
		m.small, m.Zone = r.IntN(4) == 0, string(rune('a'+r.IntN(2)))
	}
	if seed%4 == 3 {
		period := time.Duration(20+r.IntN(60)) * time.Second
		s.schedule = plan.Schedule{Window: window{period, period / 2}, After: devUpdated}
	}
	return s
}

func (s *simulation) say(format string, args ...any) {
	s.story = append(s.story, s.now.Format("15:04:05 ")+fmt.Sprintf(format, args...))
}

func (s *simulation) play() error {
	s.retarget(good, draining, picky)
	faultEvery := 3 + s.rand.IntN(25)
	for range 150 {
		if s.rand.IntN(faultEvery) == 0 {
			s.fault()
		}
		if err := s.second(); err != nil {
			return err
		}
	}
	// A rollout that is stuck says so anew each time that its window opens, and would never come to rest.
	window := s.schedule.Window
	s.schedule.Window = nil
	if err := s.settle(); err != nil {
		return err
	}
	if err := s.checkReason(); err != nil {
		return err
	}
	s.schedule.Window = window
	s.endFaults()
	if err := s.settle(); err != nil {
		return err
	}
	if s.record.Status.Phase != record.PhaseUpdated || slices.ContainsFunc(s.machines, func(m *machine) bool { return m.Joining }) {
		return fmt.Errorf("%w: %+v", errStuck, s.record)
	}
	return s.checkReason()
}

func (s *simulation) retarget(kinds ...string) {
	s.target, s.renderError = fmt.Sprint(kinds[s.rand.IntN(len(kinds))], len(s.revisions)), ""
	s.revisions = append(s.revisions, s.target)
	s.say("target %s", s.target)
}

func (s *simulation) fault() {
	if len(s.machines) == 0 {
		s.join()
	}
	m := s.machines[s.rand.IntN(len(s.machines))]
	toggle := func(what string, flag *bool) {
		*flag = !*flag
		s.say("%s %s: %t", m.Name, what, *flag)
		s.touch(m)
	}
	faults := []func(){
		func() { s.retarget(good, draining) },
		func() { s.retarget(good, fatal, picky, podKiller, downer) },
		func() { s.retarget(fatal, picky, podKiller, downer, logless, podless) },
		func() {
			s.target, s.renderError = s.revisions[s.rand.IntN(len(s.revisions))], ""
			s.say("revert to %s", s.target)
		},
		func() { s.target, s.renderError = "", "invalid"; s.say("invalid config") },
		func() { s.retry(); s.say("retry") },
		func() { s.settings.Paused = !s.settings.Paused; s.say("paused: %t", s.settings.Paused) },
		func() {
			s.settings.MaxUnavailable = intstr.FromInt(1 + s.rand.IntN(3))
			s.say("budget %v", s.settings.MaxUnavailable.IntVal)
		},
		func() { s.remove(m); s.say("%s deleted", m.Name) },
		func() { s.say("%s joins", s.join().Name) },
		func() { m = s.join(); m.pods = []plan.Pod{}; s.say("%s joins with no pods", m.Name) },
		func() { s.say("%s joins with no pods", s.joinWaiting().Name) },
		func() { toggle("off", &m.off); s.act(m) },
		func() { toggle("cordoned", &m.Cordoned) },
		func() { toggle("held", &m.Held) },
		func() { toggle("busy with the MCO", &m.MCOBusy) },
		func() { toggle("drain blocked", &m.drainBlocked) },
	}
	if s.schedule.After != nil {
		moveDev := func() {
			s.schedule.After = [][]plan.Earlier{devUpdated, devUpdated, devRolling, devHalted}[s.rand.IntN(4)]
			s.say("dev is %s", s.schedule.After[0].Record.Status.Phase)
		}
		faults = append(faults, moveDev, moveDev, moveDev, moveDev)
	}
	faults[s.rand.IntN(len(faults))]()
}

func (s *simulation) endFaults() {
	s.say("all faults end")
	s.settings.Paused = false
	if s.schedule.After != nil {
		s.schedule.After = devUpdated
	}
	for _, m := range s.machines {
		m.off, m.Cordoned, m.Held, m.MCOBusy, m.drainBlocked = false, false, false, false, false
		s.touch(m)
	}
	s.retarget(good, draining)
}

// second interleaves the steps of agents and controllers.
func (s *simulation) second() error {
	s.now = s.now.Add(time.Second)
	for _, m := range s.machines {
		s.noteSoak(m)
		if s.rand.IntN(3) > 0 || is(m.Current, downer) {
			s.actAndWatch(m)
		}
	}
	s.noteOrder()
	s.history = append(s.history, s.view())
	for range s.rand.IntN(6) {
		c := &s.controllers[s.rand.IntN(5)/4]
		if s.rand.IntN(15) == 0 {
			*c = controller{} // it crashes, and its new caches may be older
		} else if err := s.step(c); err != nil {
			return err
		}
	}
	return nil
}

func (s *simulation) actAndWatch(m *machine) {
	was := m.NodeState
	s.noteSoak(m)
	s.act(m)
	if was.Current != m.Current || was.Failed != m.Failed {
		s.say("%s has %s, failed %s", m.Name, m.Current, m.Failed)
	}
}

func (s *simulation) noteSoak(m *machine) {
	if s.now.Sub(m.since) >= s.settings.Soak {
		s.soaked[m.Current] = true
	}
}

// step makes a plan, or one of its writes.
func (s *simulation) step(c *controller) error {
	switch {
	case c.plan == nil:
		catchUp := func(at int) int {
			lag := s.rand.IntN(2) * s.rand.IntN(maxLag)
			return max(at, len(s.history)-1-lag)
		}
		c.nodes, c.record = catchUp(c.nodes), catchUp(c.record)
		in := s.history[c.nodes].in
		in.Record = s.history[c.record].in.Record
		for name := range in.Record.Slots {
			if s.machine(name) != nil && s.history[c.nodes].versions[name] == 0 {
				return nil
			}
		}
		c.plan, c.base, c.stored, c.made = new(s.plan(in, s.next)), in.Record, false, s.now
	case !c.stored && c.base != s.record && !s.blindWrites, c.stored && len(c.plan.Patches)+len(c.plan.Admit) == 0:
		c.plan = nil
	case !c.stored:
		c.stored = true
		return s.store(c.plan.Record)
	case len(c.plan.Patches) == 0:
		node := c.plan.Admit[0]
		c.plan.Admit = c.plan.Admit[1:]
		return s.judgeAdmission(node, s.history[c.nodes])
	default:
		patch := c.plan.Patches[0]
		c.plan.Patches = c.plan.Patches[1:]
		return errors.Join(s.judgeSchedule(patch, c.plan.Record, c.made, s.history[c.nodes]), s.judgePatch(patch, s.history[c.nodes:]))
	}
	return nil
}

// settle runs one healthy controller until nothing more happens. It plans only
// when something has changed or a plan has asked for it, as the real one does.
func (s *simulation) settle() error {
	const patience = 2 * time.Hour // beyond the limit of a drain
	s.noteOrder()
	seen, due, quietSince := -1, s.now, s.now
	for end := s.now.Add(24 * time.Hour); s.now.Before(end); {
		before := s.version
		for _, m := range s.machines {
			s.actAndWatch(m)
		}
		if seen != s.version || !due.IsZero() && !s.now.Before(due) {
			v := s.view()
			seen, due = s.version, time.Time{}
			p := s.plan(v.in, s.next)
			err := s.store(p.Record)
			for _, patch := range p.Patches {
				err = errors.Join(err, s.judgeSchedule(patch, p.Record, s.now, v), s.judgePatch(patch, []view{v}))
			}
			for _, node := range p.Admit {
				err = errors.Join(err, s.judgeAdmission(node, v))
			}
			if err != nil {
				return err
			}
			if p.After > 0 {
				due = s.now.Add(p.After)
			}
		}
		quiet := s.now.Sub(quietSince)
		switch {
		case before != s.version:
			quietSince, quiet = s.now, 0
		case quiet > patience:
			return nil
		}
		step := max(time.Second, quiet) // the steps grow longer while nothing happens
		if s.record.Status.Wait.Code == record.CodeWaitingForWindow && due.After(s.now) {
			step = min(step, due.Sub(s.now))
		}
		s.now = s.now.Add(step)
	}
	return fmt.Errorf("%w: it never comes to rest", errStuck)
}
