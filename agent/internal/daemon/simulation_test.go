package daemon

import (
	"cmp"
	"flag"
	"fmt"
	"math/rand/v2"
	"runtime/debug"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/kubelet-agent/kubelet-agent/agent/internal/kubelet"
	"github.com/kubelet-agent/kubelet-agent/agent/internal/sizing"
	"github.com/kubelet-agent/kubelet-agent/agent/internal/txn"
	"github.com/kubelet-agent/kubelet-agent/api"
	"github.com/kubelet-agent/kubelet-agent/internal/wake"
	"github.com/kubelet-agent/kubelet-agent/systemd"
)

var (
	histories = flag.Uint64("histories", 10_000, "how many histories the simulation runs")
	firstSeed = flag.Uint64("seed", 1, "the seed of the simulation's first history")
)

// TestSimulation runs the whole daemon through random histories of changes and faults.
// A failure prints its history; -seed N -histories 1 repeats it.
func TestSimulation(t *testing.T) {
	// Short runs on a tiny heap would spend their time collecting it.
	percent := debug.SetGCPercent(1000)
	t.Cleanup(func() { debug.SetGCPercent(percent) })
	const workers = 4
	for worker := range uint64(workers) {
		t.Run(fmt.Sprint("worker ", worker), func(t *testing.T) {
			t.Parallel()
			for i := worker; i < *histories; i += workers {
				simulate(t, *firstSeed+i, nil)
			}
		})
	}
}

// simulated is a revision that histories ask for.
type simulated struct {
	number int
	more   string
	// bad means that kubelet does not do its job with it.
	bad bool
}

var revisions = []simulated{
	{number: baseNumber}, // the empty one
	{3, "", false}, {4, static, false}, {5, limitsTasks, false}, {6, shutsDown, false}, {7, namesSocket, false},
	{8, fatal, true}, {9, static + fatal, true}, {10, silent + shutsDown, true}, {11, cutsOff + limitsTasks, true}, {12, starvesTasks, true},
}

func (r simulated) spec() string {
	if r.number == baseNumber {
		return "{}"
	}
	return numbered(r.number, r.more)
}

// history is one run of the simulation. Its judges look at the simulated machine and
// at what the agent reports, and not at how it got there.
type history struct {
	*node
	rand   *rand.Rand
	byName map[string]simulated
	asked  simulated

	// ambushes strike just before one of the agent's next operations.
	ambushes []ambush
	// failing holds, for each kind of operation, until when it fails.
	failing map[string]time.Time
	// blindUntil is when systemd last failed to answer the agent, or the agent was away.
	blindUntil time.Time
	// misfortune adds up, by attempt, what no agent could tell from a bad revision.
	misfortune      map[api.Attempt]int
	moved, rebooted bool
	// withLevels adds temporary log levels, the last of which is over at levelEnds.
	withLevels bool
	levelEnds  time.Time
}

type ambush struct {
	// after is how many of the operations that it counts go by first.
	after  int
	counts func(op string) bool
	strike func()
}

// simulate runs one history. With a planted bug, it returns the finding and does not fail.
func simulate(t *testing.T, seed uint64, bug func(*parts)) (found finding) {
	random := rand.New(rand.NewPCG(seed, 0))
	onNode(t, pick(random, withConfig, withDir), func(n *node) {
		h := &history{node: n, rand: random, asked: revisions[0], byName: map[string]simulated{"": revisions[0]}, failing: map[string]time.Time{}, misfortune: map[api.Attempt]int{}}
		n.note("seed %d", seed)
		h.withLevels = seed%5 == 0 // such a history takes longer
		if n.adminsTasksMax = pick(random, "", "3000"); n.adminsTasksMax != "" {
			n.disk.put(tasksMaxDropIn, n.adminsTasksMax)
			n.systemd.load()
		}
		if bug != nil {
			n.tweak, n.expectsFailure = bug, true
			n.startAgent()
			defer func() {
				if r := recover(); r != nil {
					found = r.(finding)
				}
			}()
		}
		n.before, n.judge = h.intercept, h.judgeStep
		for range 1 + random.IntN(3) {
			if h.withLevels && random.IntN(2) == 0 {
				h.setLevel()
				h.pause()
			}
			h.change()
			for range random.IntN(4) {
				h.pause()
				h.fault()
			}
			h.pause()
		}
		h.endFaults()
		h.judgeEnd()
	})
	return found
}

func pick[T any](random *rand.Rand, choices ...T) T { return choices[random.IntN(len(choices))] }

// pause is mostly short, so that faults meet a change, and each other.
func (h *history) pause() {
	h.wait(h.upTo(pick(h.rand, time.Second, 4*time.Second, 10*time.Second, time.Minute)))
}

func (h *history) upTo(d time.Duration) time.Duration {
	return time.Duration(1+h.rand.Int64N(d.Milliseconds())) * time.Millisecond
}

func (h *history) change() {
	h.asked = pick(h.rand, revisions...)
	h.byName[h.ask(h.asked.spec())] = h.asked
	h.note("the pool asks for revision %d", h.asked.number)
}

func (h *history) fault() {
	faults := []func(){h.killAgent, h.killAgent, h.killKubelet, h.freeze, h.stop, h.stop, h.outage, h.retry, h.reboot, h.reboot,
		h.failOperations, h.failOperations, h.failDependency, h.tamper, h.moveConfigDir}
	if h.withLevels {
		faults = append(faults, h.setLevel, h.setLevel, h.resetLevel)
	}
	pick(h.rand, faults...)()
}

// ambush aims at any operation, at a write, or at one of the calls that start kubelet.
func (h *history) ambush(strike func()) {
	h.ambushes = append(h.ambushes, pick(h.rand,
		ambush{h.rand.IntN(pick(h.rand, 30, 300)), func(string) bool { return true }, strike},
		ambush{h.rand.IntN(30), func(op string) bool { return !isRead(op) }, strike},
		ambush{h.rand.IntN(3), func(op string) bool { return op == "reset" || strings.HasSuffix(op, "start") }, strike}))
}

func (h *history) intercept(op string) error {
	for i := 0; i < len(h.ambushes); i++ {
		a := &h.ambushes[i]
		if !a.counts(op) {
			continue
		}
		if a.after--; a.after < 0 {
			strike := a.strike
			h.ambushes = slices.Delete(h.ambushes, i, i+1)
			strike()
		}
	}
	kind := "writes"
	if strings.HasPrefix(op, "read the unit") || strings.HasPrefix(op, "read the service") || !strings.Contains(op, "/") {
		kind = "calls to systemd"
	} else if strings.HasPrefix(op, "read") {
		kind = "reads"
	}
	if time.Now().Before(h.failing[kind]) && h.rand.IntN(4) == 0 {
		if kind == "calls to systemd" {
			h.blindUntil = time.Now()
		}
		return syscall.EIO
	}
	return nil
}

// A revision may fail for its misfortune once that adds up to tooMuch: two of what may
// be its doing, or three reboots.
const tooMuch = 6

func (h *history) suffer(amount int) {
	for _, attempt := range slices.Compact([]api.Attempt{h.server.State.Desired, h.attemptUnderWay()}) {
		h.misfortune[attempt] += amount
	}
}

// attemptUnderWay may be older than the one that the pool wants by now.
func (h *history) attemptUnderWay() api.Attempt {
	if h.agent == nil {
		return api.Attempt{}
	}
	return cmp.Or(h.agent.txn.Change.To.Attempt, h.agent.txn.Current.Attempt)
}

func (h *history) killAgent() {
	h.ambush(func() {
		h.note("the agent is killed")
		h.killed = true
		h.agentReturns(time.Second)
	})
}

func (h *history) agentReturns(delay time.Duration) {
	h.after(delay, func() {
		if h.agent == nil {
			h.blindUntil = time.Now()
			h.startAgent()
		}
	})
}

func (h *history) killKubelet() {
	if h.process != nil && h.systemd.job.ID == 0 {
		h.note("kubelet is killed")
		h.suffer(tooMuch / 2)
		h.systemd.exit(systemd.Run{Signal: 9}, "signal", "")
	}
}

func (h *history) freeze() {
	// A kubelet that never answers after its start is not taken for frozen.
	if p := h.process; p != nil && h.instant().Sub(h.systemd.kubeletUnit().ActiveEnter) > 100*time.Millisecond {
		p.hung, h.uselessSince = true, wake.Earliest(h.uselessSince, time.Now())
		if p.suspended = h.rand.IntN(2) == 0; !p.suspended {
			h.suffer(tooMuch / 2)
		}
		h.note("kubelet freezes (by a signal: %t)", p.suspended)
	}
}

func (h *history) stop() {
	h.ambush(func() {
		m := h.systemd
		if m.kubeletUnit().Down() || h.stopped {
			return
		}
		h.note("an admin stops kubelet")
		h.stopped = true
		if h.rand.IntN(2) == 0 {
			m.queue(systemd.JobStop)
		} else {
			m.stopAtOnce()
		}
		h.after(time.Second+h.upTo(2*time.Minute), func() {
			if h.stopped && h.systemd == m {
				h.note("the admin starts kubelet")
				h.stopped = false
				m.queue(systemd.JobStart)
			}
		})
	})
}

func (h *history) outage() {
	if h.apiDown {
		return
	}
	length := h.upTo(pick(h.rand, gateTimeout/2, 5*gateTimeout))
	if h.note("the API server is away for %v", length); length >= gateTimeout {
		h.suffer(tooMuch / 2)
	}
	h.setAPI(false)
	h.after(length, func() { h.setAPI(true) })
}

func (h *history) retry() {
	h.note("an admin retries")
	h.ask(h.asked.spec())
}

func (h *history) reboot() {
	h.ambush(func() {
		h.suffer(tooMuch / 3)
		h.killed, h.rebooted = true, true
		h.after(0, func() {
			late := h.rand.IntN(4) == 0
			h.note("the power fails (the agent is late: %t)", late)
			h.cutPower(h.rand.IntN(2) == 0, !late)
			h.agentReturns(h.upTo(20 * time.Second))
		})
	})
}

func (h *history) failOperations() {
	kind := pick(h.rand, "reads", "writes", "calls to systemd")
	h.note("some %s fail for a moment", kind)
	h.suffer(tooMuch / 2)
	h.failing[kind] = time.Now().Add(h.upTo(3 * time.Second))
}

func (h *history) failDependency() {
	h.note("a unit that kubelet needs will fail")
	if h.asked.more == limitsTasks || h.disk.get(pidsMax) == "1000" {
		h.suffer(tooMuch / 2)
	}
	h.breakNetwork()
	h.after(h.upTo(2*time.Minute), func() { h.networkBroken = false })
}

// tamper removes a file, and may restart kubelet before the agent has noticed.
func (h *history) tamper() {
	path := pick(h.rand, kubelet.OverridePath, kubelet.FlagsPath, kubelet.MergedPath, sizing.Path)
	h.note("somebody removes %s", path)
	h.disk.erase(path)
	h.systemd.load()
	if h.rand.IntN(2) == 0 && h.process != nil && h.systemd.job.ID == 0 {
		h.note("and restarts kubelet")
		h.systemd.queue(systemd.JobRestart)
	}
}

func (h *history) moveConfigDir() {
	command := pick(h.rand, withConfig, withDir, withDir+"2")
	h.note("the unit now runs %s", command)
	h.moved = true
	h.disk.put(unitPath, "[Service]\nExecStart="+command+"\n")
	h.systemd.load()
}

func (h *history) setLevel() {
	level, duration := pick[int32](h.rand, debugLevel, debugLevel, baseNumber, 4), api.MinLogLevelDuration+h.upTo(pick(h.rand, 10*time.Second, 3*time.Minute))
	h.note("an admin asks for log level %d for %v", level, duration)
	h.levelEnds = time.Now().Add(duration)
	h.askLevel(levelRequest(level, duration, 0))
}

func (h *history) resetLevel() {
	h.note("an admin resets the log level")
	h.askLevel(api.LogLevelRequest{})
}

func (h *history) endFaults() {
	h.ambushes = nil
	h.wait(time.Until(h.levelEnds))
	h.await("the faults to end", func() bool { return !h.stopped && !h.apiDown && !h.networkBroken && h.agent != nil })
	h.wait(3 * time.Second)
	h.settle()
}

// judgeStep checks what the Node says now.
func (h *history) judgeStep() {
	if h.agent.latest.Load() == nil {
		return // this agent has said nothing yet
	}
	s := h.status
	if failed := h.byName[s.Failed.Revision]; s.Failed.Revision != "" && !h.excused(failed, s.Failed) {
		if !failed.bad {
			h.failf("good revision %d was blamed", failed.number)
		}
		if s.Reason.Code == api.CodePreflightFailed {
			h.failf("bad revision %d was refused, so it tests nothing", failed.number)
		}
	}
	if s.State != api.StateDone || h.blindUntil.Equal(time.Now()) {
		return
	}
	current := h.byName[s.Current]
	switch desired := h.view.State.Desired.Revision; {
	case desired != "" && desired != s.Current:
		h.failf("false status: the pool wants another revision")
	case current.bad:
		h.failf("false status: bad revision %d was committed", current.number)
	// The probe has to come round, and then to wait for its answer.
	case !h.uselessSince.IsZero() && min(time.Since(h.uselessSince), time.Since(h.blindUntil)) > 30*time.Second:
		h.failf("false status: kubelet has done nothing for %v", time.Since(h.uselessSince))
	case h.process != nil && h.systemd.job.ID == 0:
		h.wantRunning(current.number)
	}
}

func (h *history) excused(r simulated, attempt api.Attempt) bool {
	socketIsGone := r.more == namesSocket && h.disk.live[passingSocket] == nil
	return socketIsGone || h.misfortune[attempt] >= tooMuch
}

// judgeEnd checks a node that has come to rest, and then that all can be taken back.
func (h *history) judgeEnd() {
	if s := h.status; s.State != api.StateDone && (s.Failed != h.server.State.Desired || s.Reason.Code == "") {
		h.failf("the node is Degraded, and the desired attempt has not failed")
	}
	if h.status.DesiredDrain.WantsDrain() {
		h.failf("the node stays drained")
	}
	if h.status.LogLevel.Summary() != "" {
		h.failf("the log level outlasts its end")
	}
	h.wantRunning(h.byName[h.status.Current].number)
	h.judgeTraces(h.byName[h.status.Current])

	h.resetLevel()
	h.byName[h.ask("{}")] = revisions[0]
	h.note("the pool asks for the empty revision")
	h.settle()
	h.wantStatus(h.server.State.Desired.Revision, api.StateDone, "")
	h.judgeTraces(revisions[0])
	left := slices.DeleteFunc(h.agentFiles(), func(path string) bool { return strings.HasSuffix(path, "/journal.json") || h.forgivable(path) })
	if len(left) > 0 {
		h.failf("left behind: %q", left)
	}
	if h.phase() != txn.Idle || strings.Contains(h.disk.get(sizing.Path), "kubelet-agent") {
		h.failf("left behind in the sizing file: %q", h.disk.get(sizing.Path))
	}
}

// forgivable are hidden files that nothing reads: what an interrupted write has staged,
// and a backup in a directory that the unit has stopped naming across a power cut.
func (h *history) forgivable(path string) bool {
	return strings.HasSuffix(path, ".new") || h.moved && h.rebooted && strings.HasSuffix(path, "/.zz-kubelet-agent.conf.old")
}

func (h *history) judgeTraces(current simulated) {
	tasks, delay := cmp.Or(h.adminsTasksMax, "max"), ""
	switch current.more {
	case limitsTasks:
		tasks = "1000"
	case shutsDown:
		delay = "1m0s"
	}
	if got := h.disk.get(pidsMax); got != tasks || cmp.Or(h.tasksMax, "max") != tasks {
		h.failf("left behind: system.slice may have %s tasks, or %q by systemd, and not %s", got, h.tasksMax, tasks)
	}
	if h.disk.get(logindDropIn) != delay || h.inhibitDelay != delay {
		h.failf("left behind: logind waits for %q, or %q by its file, and not %q", h.inhibitDelay, h.disk.get(logindDropIn), delay)
	}
	dropIns := h.disk.files(func(path string) bool { return strings.HasPrefix(path, "/etc/kubelet.d") && !h.forgivable(path) })
	if len(dropIns) > 1 {
		h.failf("left behind: %q", dropIns)
	}
}
