package plan_test

import (
	"testing"
	"time"

	"github.com/kubelet-agent/kubelet-agent/internal/pool/plan"
	"github.com/kubelet-agent/kubelet-agent/internal/pool/record"
)

func TestCanaryIsNotLeftOnAHarmfulRevisionThatAnEditHasOvertaken(t *testing.T) {
	for name, c := range map[string]struct {
		edit  func(*world)
		phase record.Phase
	}{
		"it refuses the edit": {func(w *world) { w.target = fatal }, record.PhaseHalted},
		"the pool is paused":  {func(w *world) { w.target, w.settings.Paused = good+"2", true }, record.PhasePaused},
		"the MCO is at work":  {func(w *world) { w.target, w.settings.MCOUpdating = good+"2", true }, record.PhaseWaiting},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(2)
			w.rollTo(good)
			// The edit comes before the controller has seen that the canary has the revision.
			for w.target = podless; w.machines[0].Current != podless; w.act(w.machines[0]) {
				w.sync()
			}
			c.edit(w)
			w.run(ample)
			if w.expect(t, c.phase); w.machines[0].Current != good {
				t.Errorf("the canary is left on %s", w.machines[0].Current)
			}
			w.settings.Paused, w.settings.MCOUpdating = false, false
			w.rollTo(good + "3")
			w.expect(t, record.PhaseUpdated)
		})
	}
}

func TestOvertakenCanaryIsNotBlamedForAReboot(t *testing.T) {
	for name, reboot := range map[string]func(w *world, m *machine){
		"after its trial": func(w *world, m *machine) {
			w.run(time.Minute)
			m.off = true
			w.run(time.Minute)
		},
		"by the MCO": func(w *world, m *machine) {
			m.MCOBusy, m.off = true, true
			w.run(time.Minute)
		},
	} {
		w := newWorld(2)
		w.rollTo(good)
		w.target = good + "2"
		w.run(15 * time.Second)
		w.target, w.settings.Paused = good+"3", true
		m := w.machines[0]
		reboot(w, m)
		m.off = false
		w.run(time.Minute)
		m.MCOBusy = false
		if w.run(ample); m.Current != good+"2" {
			t.Errorf("after a reboot %s it has %s", name, m.Current)
		}
	}
}

func TestOvertakenTrialWaitsForAPodThatIsStarting(t *testing.T) {
	w := newWorld(2)
	w.rollTo(good)
	m := w.machines[0]
	m.pods = []plan.Pod{{Name: "default/old", ID: "old", Owner: "daemons", Arrived: m.Created, Ready: true}}
	w.target = good + "2"
	w.run(10 * time.Second)
	m.pods = []plan.Pod{{Name: "default/new", ID: "new", Owner: "daemons", Arrived: w.now}}
	w.target, w.settings.Paused = good+"3", true
	if w.run(10 * time.Minute); m.Current != good {
		t.Errorf("the pod never became Ready, and the canary is left on %s", m.Current)
	}
}

func TestCrashInATrialWithoutAVerdictDoesNotExcuseTheNext(t *testing.T) {
	for name, interrupt := range map[string]func(*world){
		"a pause":        func(w *world) { w.target, w.settings.Paused = good+"2", true },
		"a refused edit": func(w *world) { w.target = fatal },
		"a revert":       func(w *world) { w.target = good },
		"an undo":        func(w *world) { w.pin = &record.Pin{Revision: good} },
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(3)
			w.rollTo(good)
			for _, m := range w.machines {
				m.pods = []plan.Pod{{Name: "default/app", ID: "app", Arrived: m.Created, Ready: true}}
			}
			crash := func(m *machine) {
				if m.pods[0].Ready = !is(m.Current, podKiller); !m.pods[0].Ready {
					m.pods[0].Exited = w.now
				}
			}
			w.target = podKiller
			w.runWith(10*time.Second, crash)
			interrupt(w)
			w.runWith(2*time.Minute, crash)
			w.target, w.settings.Paused, w.pin = podKiller+"2", false, nil
			w.runWith(ample, crash)
			w.expect(t, record.PhaseHalted, "node n0: CanaryUnwell", "default/app")
			w.expectAsked(t, good, "n0 n1 n2")
		})
	}
}
