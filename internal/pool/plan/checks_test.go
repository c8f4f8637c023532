package plan_test

import (
	"cmp"
	"fmt"
	"slices"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/kubelet-agent/kubelet-agent/api"
	"github.com/kubelet-agent/kubelet-agent/internal/pool/plan"
	"github.com/kubelet-agent/kubelet-agent/internal/pool/record"
)

func TestCanaryThatFailsItsProbeHaltsThePoolAndGoesBack(t *testing.T) {
	for revision, evidence := range map[string]string{
		logless:  `"logs" failed: connection refused`,
		podless:  `"new pod" failed: no sandbox`,
		crowding: `"new pod" failed: the revision has taken the node's last room`,
	} {
		w := newWorld(2)
		w.rollTo(revision)
		w.expect(t, record.PhaseHalted, "node n0", evidence)
		w.expectAsked(t, empty, "n0 n1")
	}
}

func TestNeitherAnEditNorARetryExcusesWhatTheLastRevisionBroke(t *testing.T) {
	for name, again := range map[string]func(*world){
		"an edit":                         func(w *world) { w.target = logless + "2" },
		"a retry":                         (*world).retry,
		"a retry that loses the baseline": func(w *world) { w.retry(); w.record.Baselines = nil },
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(2)
			w.target = logless
			for w.machines[0].Current != logless {
				w.sync()
				w.act(w.machines[0])
			}
			again(w)
			w.run(ample)
			w.expect(t, record.PhaseHalted, "logs")
		})
	}
}

func TestCanaryThatPassesEveryCheckIsPreferred(t *testing.T) {
	w := newWorld(4)
	w.machines[0].noLogs, w.machines[1].full = true, true
	w.rollTo(logless)
	w.expect(t, record.PhaseHalted, "node n2", "logs")
	if w.machines[0].patches+w.machines[1].patches > 0 {
		t.Error("a node was changed only to be passed over")
	}
}

func TestCheckThatFailsWithoutTheRevisionIsWaivedAndNamed(t *testing.T) {
	w := newWorld(10)
	for _, m := range w.machines {
		m.noLogs = true
	}
	w.machines[0].full = true
	w.rollTo(good)
	w.expect(t, record.PhaseUpdated, "node n1: CheckWaived", `not checked for "logs": without the revision, connection refused`)
	if w.probes > 5 {
		t.Errorf("it took %d probes", w.probes)
	}
	w.rollTo(podless)
	w.expect(t, record.PhaseHalted, "new pod")
}

func TestNoRoomThatTheRevisionDidNotTakeIsInconclusive(t *testing.T) {
	w := newWorld(2)
	w.target = good
	w.sync()
	w.machines[0].full = true
	w.run(ample)
	w.expect(t, record.PhaseUpdated, "CheckWaived", "OutOfpods")
}

func TestProbeThatCannotBeRunAnyMoreNeitherProvesNorBlames(t *testing.T) {
	w := newWorld(2)
	w.target = good
	w.sync()
	w.probesRefused = true
	w.run(ample)
	w.expect(t, record.PhaseSoaking, "a policy denies it")
	w.probesRefused = false
	w.run(ample)
	w.expect(t, record.PhaseUpdated)
}

func TestAcceptedRiskSkipsOnlyItsOwnCheckAndEndsItsHalt(t *testing.T) {
	for _, c := range []struct {
		accepted       api.Check
		meant, another string
	}{{api.CheckLogs, logless, podless}, {api.CheckNewPod, podless, logless}} {
		w := newWorld(2)
		w.rollTo(c.meant)
		w.accepted = []api.Check{c.accepted}
		w.run(ample)
		if w.expect(t, record.PhaseUpdated); w.record.Status.Notes != nil {
			t.Errorf("the notes are %v", w.record.Status.Notes)
		}
		w.rollTo(empty)
		w.rollTo(c.another)
		w.expect(t, record.PhaseHalted)
	}
}

func TestRiskThatIsInForceWaivesItsCheckInSilenceAndOnlyIfItFails(t *testing.T) {
	w := newWorld(5)
	w.expected = []api.Check{api.CheckLogs}
	w.rollTo(logless)
	w.expect(t, record.PhaseHalted, "logs")
	for _, m := range w.machines {
		m.noLogs = true
	}
	w.probes = 0
	w.rollTo(good)
	if w.expect(t, record.PhaseUpdated); w.record.Status.Notes != nil || w.probes != 2 {
		t.Errorf("%d probes were run, and the notes are %v", w.probes, w.record.Status.Notes)
	}
}

func TestNodeThatHasTheTargetAlreadyIsHeldToEveryCheck(t *testing.T) {
	w := newWorld(6)
	w.settings.Soak = 0
	w.rollTo(podless)
	w.settings.Soak, w.target = 30*time.Second, empty
	w.run(4 * time.Second)
	w.rollTo(podless)
	w.expect(t, record.PhaseHalted, "new pod")
}

func TestNoSoakMeansNoProbeAndNoHeartbeat(t *testing.T) {
	w := newWorld(2)
	w.settings.Soak, w.machines[0].renewal, w.target = 0, time.Hour, good
	w.run(10 * time.Second)
	if w.expect(t, record.PhaseUpdated); w.probes > 0 {
		t.Errorf("%d probes were run", w.probes)
	}
}

func TestHeartbeatOutlastsTheSoak(t *testing.T) {
	slow := func(renewal time.Duration) *world {
		w := newWorld(2)
		w.machines[0].renewal, w.target = renewal, good
		w.run(time.Minute)
		w.expect(t, record.PhaseSoaking, "heartbeat")
		return w
	}

	w := slow(35 * time.Second)
	w.run(30 * time.Second)
	w.expect(t, record.PhaseUpdated)

	w = slow(150 * time.Second)
	w.machines[0].ReadyChanged = w.now // it was NotReady between two passes
	w.run(ample)
	w.expect(t, record.PhaseHalted, `"heartbeat" failed`)

	// Renewals so far apart prove nothing, but ten minutes of a Ready Node do.
	w = slow(45 * time.Second)
	w.run(8 * time.Minute)
	w.expectAsked(t, good, "n0")
	w.run(2 * time.Minute)
	w.expect(t, record.PhaseUpdated)
}

func TestPodOfADaemonSetCountsByItsOwner(t *testing.T) {
	for name, c := range map[string]struct {
		replacement plan.Pod
		want        record.Phase
	}{
		"rejected":          {plan.Pod{Owner: "ds", Killed: "OutOfpods"}, record.PhaseHalted},
		"never scheduled":   {plan.Pod{Owner: "ds", Unscheduled: "Too many pods"}, record.PhaseHalted},
		"of a new template": {plan.Pod{Owner: "ds2"}, record.PhaseUpdated},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(2)
			canary := w.machines[0]
			canary.pods, w.target = []plan.Pod{{ID: "1", Owner: "ds", Ready: true}}, good
			w.run(5 * time.Second)
			c.replacement.ID, c.replacement.Arrived = "2", w.now
			canary.pods = []plan.Pod{c.replacement}
			w.run(ample)
			w.expect(t, c.want)
		})
	}
}

func TestPodThatIsReplacedAtTheEndOfTheSoakGetsTimeToStart(t *testing.T) {
	w := newWorld(2)
	canary := w.machines[0]
	canary.pods, w.target = []plan.Pod{{ID: "1", Owner: "db", Ready: true}}, good
	w.run(30 * time.Second)
	canary.pods = []plan.Pod{{Name: "default/db-0", ID: "2", Owner: "db", Arrived: w.now}}
	w.run(ample)
	w.expect(t, record.PhaseSoaking, "default/db-0 is starting")
	canary.pods[0].Ready = true
	w.run(10 * time.Second)
	w.expect(t, record.PhaseUpdated)
}

func TestOnlyAPodThatWasNotCrashingAlreadyCountsForItsCrash(t *testing.T) {
	for lastCrash, want := range map[time.Duration]record.Phase{time.Minute: record.PhaseUpdated, time.Hour: record.PhaseHalted} {
		w := newWorld(2)
		canary := w.machines[0]
		canary.pods, w.target = []plan.Pod{{ID: "1", Ready: true, Exited: w.now.Add(-lastCrash)}}, good
		w.run(5 * time.Second)
		canary.pods = []plan.Pod{{ID: "1", Ready: true, Exited: w.now, OutOfMemory: true}}
		w.run(ample)
		w.expect(t, want)
	}
}

func TestCrashThatAFailedTrialCausedDoesNotExcuseTheNext(t *testing.T) {
	w := newWorld(2)
	runOutOfMemory := func(m *machine) {
		if m.Current == good {
			m.pods = []plan.Pod{{ID: "app", Ready: true, Exited: w.now, OutOfMemory: true}}
		}
	}
	w.target = good
	for range 3 {
		w.runWith(time.Minute, runOutOfMemory)
		w.expect(t, record.PhaseHalted, "OOMKilled")
		w.retry()
	}
}

func TestManyUnreadyPodsWaiveTheCheckAloudAndOldEvictedOnesDoNot(t *testing.T) {
	for killed, want := range map[string]string{"Evicted": `"pods" failed`, "": `not checked for "pods"`} {
		w := newWorld(1)
		began := w.now
		pods := func(m *machine) {
			m.pods = []plan.Pod{{ID: "app", Ready: m.Current != podKiller}}
			for i := range 33 {
				m.pods = append(m.pods, plan.Pod{ID: fmt.Sprint(i), Killed: killed, ReadyChanged: began.Add(-time.Hour)})
			}
		}
		pods(w.machines[0])
		w.target = podKiller
		w.runWith(ample, pods)
		w.expect(t, w.record.Status.Phase, want)
	}
}

func TestNodeThatWasNotReadyIsNoCanary(t *testing.T) {
	w := newWorld(3)
	w.machines[0].off = true
	w.run(time.Second)
	w.rollTo(good)
	w.expect(t, record.PhaseWaiting, "no Ready node can be the canary", "node n0: NotReady")
	w.expectAsked(t, good, "")
	w.settings.MaxUnavailable = intstr.FromInt(2)
	w.sync()
	w.expectAsked(t, good, "n1")
}

// Kubelet 1.29 is often NotReady for ten seconds after a restart, such as that of a rollback.
func TestNodeThatIsNotReadyForAMomentIsExcusedNoCheck(t *testing.T) {
	w := newWorld(3)
	w.rollTo(fatal)
	w.machines[0].off = true
	w.run(time.Second)
	w.target = podless
	w.run(10 * time.Second)
	w.machines[0].off = false
	w.run(ample)
	w.expect(t, record.PhaseHalted, "node n0", "new pod")
}

func TestRevisionThatDoesNotCureANodeIsNotBlamedForIt(t *testing.T) {
	w := newWorld(1)
	w.machines[0].Blocked = api.CodeCrashLooping
	w.run(time.Second)
	w.rollTo(good)
	w.expect(t, record.PhaseWaiting, "CrashLooping")
	w.machines[0].Blocked = ""
	w.run(ample)
	w.expect(t, record.PhaseUpdated)
}

func TestPoolWhoseNodeIsInTwoPoolsIsNotUpdated(t *testing.T) {
	w := newWorld(1)
	w.machines[0].Contested = true
	w.sync()
	w.expect(t, record.PhaseUpdated)
	w.rollTo(good)
	w.expect(t, record.PhaseIncomplete, "InTwoPools")
}

// hungry has a node's pod run out of memory 10 s into a revision of that name. Without it, the pod needs 80 s to be Ready again.
func (w *world) hungry() func(*machine) {
	killed, unready := map[string]time.Time{}, map[string]time.Time{}
	return func(m *machine) {
		if is(m.Current, "hungry") && w.now.Sub(m.since) > 10*time.Second {
			killed[m.Name], unready[m.Name] = w.now, cmp.Or(unready[m.Name], w.now)
		}
		at := killed[m.Name]
		m.pods = []plan.Pod{{
			Name: "default/app", ID: "app", Ready: w.now.Sub(at) > 80*time.Second, ReadyChanged: unready[m.Name], Exited: at, OutOfMemory: !at.IsZero(),
		}}
	}
}

func TestPodThatIsStillInBackOffFromTheLastTrialIsJudgedAgainOrNamed(t *testing.T) {
	for name, c := range map[string]struct {
		next func(*world)
		want record.Phase
		says string
	}{
		"an edit that harms it too": {func(w *world) { w.target = "hungry2" }, record.PhaseHalted, "OOMKilled"},
		"a fix":                     {func(w *world) { w.target = good }, record.PhaseUpdated, good},
		"a retry":                   {(*world).retry, record.PhaseUpdated, "default/app has not recovered from the last try"},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(2)
			pods := w.hungry()
			w.target = "hungry1"
			w.runWith(time.Minute, pods)
			w.expect(t, record.PhaseHalted, "OOMKilled")
			c.next(w)
			w.runWith(ample, pods)
			w.expect(t, c.want, c.says)
		})
	}
}

func TestRetryDoesNotExcuseAPodThatWasReplacedInTheFailedTrial(t *testing.T) {
	w := newWorld(1)
	w.machines[0].pods = []plan.Pod{{ID: "1", Owner: "db", Ready: true}}
	pods := func(m *machine) {
		switch {
		case m.Current != good:
		case m.pods[0].ID == "1":
			m.pods = []plan.Pod{{ID: "2", Owner: "db", Arrived: w.now, Ready: true}}
		case w.now.Sub(m.since) > 10*time.Second:
			m.pods[0].Exited, m.pods[0].OutOfMemory = w.now, true
		}
	}
	w.target = good
	for range 2 {
		w.runWith(time.Minute, pods)
		w.expect(t, record.PhaseHalted, "OOMKilled")
		w.retry()
	}
}

func TestRiskThatIsInForceDoesNotExplainANodeThatIsFull(t *testing.T) {
	w := newWorld(3)
	w.expected, w.machines[0].full = []api.Check{api.CheckNewPod}, true
	w.rollTo(logless)
	w.expect(t, record.PhaseHalted, "node n1", "logs")
}

// downUntilCured has a node's kubelet keep exiting until it is given a revision.
func downUntilCured(names ...string) func(*machine) {
	return func(m *machine) {
		if m.Blocked = ""; slices.Contains(names, m.Name) && m.Current == empty {
			m.Ready, m.Blocked = false, api.CodeCrashLooping
		}
	}
}

func TestCanaryThatWasDownIsProbedOnceTheRevisionHasCuredIt(t *testing.T) {
	for revision, want := range map[string]record.Phase{good: record.PhaseUpdated, podless: record.PhaseHalted, logless: record.PhaseHalted} {
		w := newWorld(3)
		w.runWith(time.Minute, downUntilCured("n0"))
		w.target = revision
		w.runWith(ample, downUntilCured("n0"))
		if w.expect(t, want); w.record.Waived.Node != "" {
			t.Errorf("with %s: %s", revision, w.record.Waived.Message)
		}
	}
}

func TestCureOfAPoolThatIsWhollyDownIsNotHeldToAProbe(t *testing.T) {
	w := newWorld(2)
	w.machines[0].noLogs, w.machines[1].noLogs = true, true
	w.runWith(time.Minute, downUntilCured("n0", "n1"))
	w.target = good
	w.runWith(ample, downUntilCured("n0", "n1"))
	w.expect(t, record.PhaseUpdated, `not checked for "logs"`)
}
