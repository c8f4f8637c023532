package plan_test

import (
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/kubelet-agent/kubelet-agent/api"
	"github.com/kubelet-agent/kubelet-agent/internal/pool/plan"
	"github.com/kubelet-agent/kubelet-agent/internal/pool/record"
)

func TestNodeThatGoesDownAfterItsChangeIsNamedAndTakesTheFix(t *testing.T) {
	w := newWorld(3)
	w.settings.Soak, w.target = 0, downer
	w.run(ample)
	w.expect(t, record.PhaseWaiting, "node n0: WentDown")
	w.rollTo(good)
	w.expect(t, record.PhaseUpdated)
}

func TestRolloutDoesNotEndWhileANodeThatItTookDownIsNotReady(t *testing.T) {
	w := newWorld(3)
	w.settings.MaxUnavailable, w.target = intstr.FromInt(3), good
	w.runUntilProved(t)
	w.machines[0].off = true
	w.run(ample)
	w.expect(t, record.PhaseWaiting, "node n0: WentDown", "retry")
	w.retry()
	w.sync()
	w.expect(t, record.PhaseUpdated, "node n0: NotReady")
}

func TestNodeThatGoesDownSoonAfterARolloutIsNamedAndALaterOneIsOnlyNotReady(t *testing.T) {
	w := newWorld(2)
	w.target = good
	w.run(time.Minute)
	w.machines[0].off = true
	w.run(ample)
	w.machines[1].off = true
	w.run(time.Second)
	w.expect(t, record.PhaseUpdated, "node n0: WentDown", "node n1: NotReady")
}

func TestNodeThatJoinsBringsNoSuspicionOnAnOldRollout(t *testing.T) {
	w := newWorld(2)
	w.rollTo(good)
	w.now = w.now.Add(24 * time.Hour)
	w.machines[1].off = true
	w.run(time.Minute)
	w.join().pods = []plan.Pod{}
	w.run(time.Minute)
	w.expect(t, record.PhaseUpdated, "node n1: NotReady")
}

func TestNodeThatWentDownIsRememberedThroughAnyChangeUntilItIsReadyOrAnAdminRetries(t *testing.T) {
	for name, next := range map[string]func(*world){
		"an undo":  func(w *world) { w.pin = &record.Pin{Revision: empty} },
		"a revert": func(w *world) { w.target = empty },
		"a fix":    func(w *world) { w.target = good + "2" },
	} {
		// First it is the canary in its soak, and then a node of a pool that is Updated.
		for _, after := range []time.Duration{10 * time.Second, time.Minute} {
			w := newWorld(3)
			w.settings.MaxUnavailable, w.target = intstr.FromInt(2), good
			w.run(after)
			at := w.now
			stayDown := func(*machine) { w.machines[0].Ready, w.machines[0].ReadyChanged = false, at }
			w.runWith(time.Minute, stayDown)
			next(w)
			if w.runWith(ample, stayDown); len(w.record.Down) != 1 {
				t.Errorf("down after %v, and then %s: %+v", after, name, w.record.Status)
			}
			w.retry()
			if w.runWith(ample, stayDown); w.record.Down != nil {
				t.Errorf("down after %v, and then %s and a retry: %+v", after, name, w.record.Status)
			}
		}
	}
}

// Machine health checks and autoscalers replace a node that stays NotReady.
func TestDeletingANodeThatAChangeHasTakenDownDoesNotClearThePool(t *testing.T) {
	for name, end := range map[string]func(*world){
		"a retry": (*world).retry,
		"a fix":   func(w *world) { w.target = good + "2" },
		"an undo": func(w *world) { w.pin = &record.Pin{Revision: empty} },
	} {
		w := newWorld(2)
		w.target = good
		w.run(time.Minute)
		w.machines[1].off = true
		if w.run(time.Minute); w.last.After == 0 {
			t.Error("no timer notices that the node stays down")
		}
		for range 3 {
			w.machines[1].ReadyChanged = w.now // between False and Unknown
			w.run(time.Minute)
		}
		w.remove(w.machines[1])
		w.run(ample)
		w.expect(t, record.PhaseUpdated, "node n1: WentDown", "retry")
		if outcome, _ := w.record.Outcome(); outcome != record.OutcomeNodesDown {
			t.Errorf("the outcome is %s", outcome)
		}
		end(w)
		if w.run(ample); w.record.Down != nil {
			t.Errorf("after %s: %+v", name, w.record.Status)
		}
	}
}

func TestChangeDoesNotSpreadAsTheNodesThatItTakesDownAreReplaced(t *testing.T) {
	for target, want := range map[string]record.Phase{good + "2": record.PhaseWaiting, empty: record.PhaseUpdated} {
		w := newWorld(4)
		w.rollTo(good)
		w.target = target
		w.loseOnUpdate(w.machines[1])
		if w.expect(t, want); target != empty {
			w.expect(t, want, "waiting for budget (1 unavailable", "node n1: WentDown")
			w.expectAsked(t, target, "n0")
		}
	}
}

func TestLostNodeDoesNotHoldUpAnUndoToThePresentTarget(t *testing.T) {
	w := regretfulWorld(4)
	w.target = good
	w.loseOnUpdate(w.machines[1])
	w.expect(t, record.PhaseWaiting, "waiting for budget (1 unavailable")
	w.pin = &record.Pin{Revision: good}
	w.run(ample)
	w.expect(t, record.PhaseUpdated)
}

// loseOnUpdate has a node go down as it takes the target, and be deleted minutes later.
func (w *world) loseOnUpdate(lost *machine) {
	w.runWith(10*time.Minute, func(m *machine) {
		if m == lost && m.Current == w.target && m.Ready {
			m.off, m.Ready, m.ReadyChanged = true, false, w.now
		}
	})
	w.remove(lost)
	w.run(ample)
}

// A cloud deletes the Node of a machine that has been scaled down soon after it turns NotReady.
func TestNodeThatIsScaledDownAfterARolloutRaisesNoAlarm(t *testing.T) {
	w := newWorld(2)
	w.target = good
	w.run(time.Minute)
	w.machines[1].off = true
	w.run(2 * time.Minute)
	w.remove(w.machines[1])
	w.run(ample)
	if outcome, _ := w.record.Outcome(); outcome != record.OutcomeUpdated {
		t.Errorf("the outcome is %s", outcome)
	}
}

// press puts the nodes after the canary under pressure, a while after kubelet has started with a revision.
func (w *world) press(revision string, after time.Duration) func(*machine) {
	return func(m *machine) {
		if m.Pressure = nil; m.Name != "n0" && is(m.Current, revision) && w.now.Sub(m.since) >= after {
			m.Pressure, m.PressureChanged = []string{"DiskPressure"}, m.since.Add(after)
		}
	}
}

func TestPressureThatAChangeBringsToALaterNodeStopsItsSpreadAndIsNamed(t *testing.T) {
	w := newWorld(10)
	w.target = good
	w.runWith(ample, w.press(good, 4*time.Second))
	w.expect(t, record.PhaseWaiting, "node n1: "+string(record.CodeUnderPressure), "DiskPressure")
	w.expectAsked(t, empty, "n4 n5 n6 n7 n8 n9")

	w.target = empty
	w.runWith(ample, w.press(good, 4*time.Second))
	if w.expect(t, record.PhaseUpdated); w.record.Down != nil {
		t.Errorf("after a revert, %v are still listed", w.record.Down)
	}
}

func TestPressureThatANodeHadBeforeItsRestartBlamesNothing(t *testing.T) {
	w := newWorld(4)
	w.runWith(time.Minute, w.press("", 0))
	w.target = good
	w.runWith(ample, w.press("", 4*time.Second))
	if w.expect(t, record.PhaseUpdated); w.record.Down != nil {
		t.Errorf("%v are listed", w.record.Down)
	}
}

func TestNodeWhoseKubeletIsReportedDownAfterARolloutIsListedWithItsCause(t *testing.T) {
	w := newWorld(2)
	w.target = good
	w.run(time.Minute)
	w.machines[1].Blocked = api.CodeDependencyFailed
	w.run(ample)
	if w.expect(t, record.PhaseUpdated, "node n1: DependencyFailed"); len(w.record.Down) != 1 {
		t.Errorf("%v are listed", w.record.Down)
	}
}
