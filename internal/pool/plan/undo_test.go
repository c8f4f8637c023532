package plan_test

import (
	"testing"
	"time"

	"github.com/kubelet-agent/kubelet-agent/internal/pool/record"
)

const regretted = "good-but-regretted"

func regretfulWorld(nodes int) *world {
	w := newWorld(nodes)
	w.rollTo(good)
	w.rollTo(regretted)
	return w
}

func TestUndoPassesAPauseAndNodesThatAreUnavailableAndKeepsTheBudget(t *testing.T) {
	w := regretfulWorld(5)
	w.settings.Paused, w.machines[0].Cordoned, w.machines[1].off = true, true, true
	w.run(time.Second)
	w.pin = &record.Pin{Revision: good}
	w.sync()
	w.expectAsked(t, good, "n0 n1 n2")
	w.run(ample)
	w.expectAsked(t, good, "n0 n1 n2 n3 n4")
	w.machines[1].off = false
	w.run(ample)
	w.expect(t, record.PhaseUpdated, good, "pinned")
}

func TestRevertThatHasToWaitSuggestsUndo(t *testing.T) {
	for want, obstruct := range map[record.Phase]func(*world){
		record.PhasePaused:  func(w *world) { w.settings.Paused = true },
		record.PhaseWaiting: func(w *world) { w.machines[0].Cordoned = true },
	} {
		w := regretfulWorld(2)
		obstruct(w)
		w.rollTo(good)
		w.expect(t, want, "kubectl kubelet undo worker")
		w.pin = &record.Pin{Revision: good}
		w.run(ample)
		w.expect(t, record.PhaseUpdated)
	}
}

func TestRevisionThatWasLeftNeedsACanaryToReturn(t *testing.T) {
	for name, leave := range map[string]func(*world){
		"by a revert":   func(w *world) { w.target = good },
		"by a deletion": func(w *world) { w.target = empty },
		"by an undo":    func(w *world) { w.pin = &record.Pin{Revision: good} },
	} {
		t.Run(name, func(t *testing.T) {
			w := regretfulWorld(3)
			leave(w)
			w.run(10 * time.Second)
			w.expect(t, record.PhaseUpdated)
			w.target, w.pin = regretted, nil
			w.run(20 * time.Second)
			w.expect(t, record.PhaseSoaking)
			w.expectAsked(t, regretted, "n0")
		})
	}
}

func TestUndoGoesAheadThoughTheConfigsAreInvalid(t *testing.T) {
	w := regretfulWorld(2)
	w.renderError, w.pin = "maxPod is not a field", &record.Pin{Revision: good}
	w.rollTo("")
	w.expect(t, record.PhaseUpdated, good)
	if got := w.record.Status.RenderError; got != w.renderError {
		t.Errorf("of the configs the status says %q", got)
	}
}

func TestUndoSpendsItsBudgetOnNodesThatItTakesDown(t *testing.T) {
	w := newWorld(12)
	w.rollTo(good)
	w.record.Proved, w.pin = []string{downer, good}, &record.Pin{Revision: downer}
	w.run(ample)
	w.expectAsked(t, downer, "n0 n1 n2")
}

func TestUndoPassesANodeThatWasSwitchedOffAsARevertReachedIt(t *testing.T) {
	w := regretfulWorld(3)
	w.target = good
	w.sync()
	w.machines[0].off = true
	w.run(time.Minute)
	w.pin = &record.Pin{Revision: good}
	w.run(ample)
	w.expectAsked(t, good, "n0 n1 n2")
}

func TestNodeThatAnUndoDoesNotCureIsStillNamed(t *testing.T) {
	w := newWorld(1)
	w.target = good
	w.run(time.Minute)
	at := w.now
	stayDown := func(m *machine) { m.Ready, m.ReadyChanged = false, at }
	w.runWith(time.Minute, stayDown)
	w.pin = &record.Pin{Revision: empty}
	w.runWith(ample, stayDown)
	w.expect(t, record.PhaseUpdated, empty, "node n0: WentDown")
}
