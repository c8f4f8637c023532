package plan_test

import (
	"fmt"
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

// appWorld has a pod on each node, which [world.crashApp] crashes.
func appWorld() *world {
	w := newWorld(3)
	w.rollTo(good)
	for _, m := range w.machines {
		m.pods = []plan.Pod{{Name: "default/app", ID: "app", Arrived: m.Created, Ready: true}}
	}
	return w
}

// crashApp keeps the pod down under podKiller, and for a back-off after it.
func (w *world) crashApp(m *machine) {
	const backoff = 40 * time.Second
	pod := &m.pods[0]
	if is(m.Current, podKiller) {
		pod.Exited = w.now
	}
	if ready := w.now.Sub(pod.Exited) > backoff; ready != pod.Ready {
		pod.Ready, pod.ReadyChanged = ready, w.now
	}
}

func TestCrashInATrialWithoutAVerdictDoesNotExcuseTheNext(t *testing.T) {
	interruptions := map[string]func(*world){
		"a pause":        func(w *world) { w.target, w.settings.Paused = good+"2", true },
		"a refused edit": func(w *world) { w.target = fatal },
		"a revert":       func(w *world) { w.target = good },
		"an undo":        func(w *world) { w.pin = &record.Pin{Revision: good} },
	}
	for name, c := range map[string]struct {
		soaked, gap time.Duration
		next        string
	}{
		"in the soak":                       {10 * time.Second, 2 * time.Minute, podKiller + "2"},
		"while the agent applies it":        {0, 2 * time.Minute, podKiller + "2"},
		"and the same again in the backoff": {10 * time.Second, 15 * time.Second, podKiller},
	} {
		for interruption, interrupt := range interruptions {
			t.Run(interruption+" "+name, func(t *testing.T) {
				w := appWorld()
				canary := w.machines[0]
				for w.target = podKiller; canary.applying.Revision != podKiller; w.act(canary) {
					w.sync()
				}
				w.runWith(c.soaked, w.crashApp)
				interrupt(w)
				w.runWith(c.gap, w.crashApp)
				w.target, w.settings.Paused, w.pin = c.next, false, nil
				w.runWith(10*time.Minute, w.crashApp)
				w.expect(t, record.PhaseHalted, "node n0: CanaryUnwell", "default/app")
				w.expectAsked(t, good, "n0 n1 n2")
			})
		}
	}
}

func TestTrialWithoutAVerdictIsNotBlamedForOtherPods(t *testing.T) {
	t.Run("that were too many to list", func(t *testing.T) {
		w := appWorld()
		m := w.machines[0]
		for i := range 40 {
			m.pods = append(m.pods, plan.Pod{Name: fmt.Sprint("default/p", i), ID: fmt.Sprint(i), Arrived: m.Created, ReadyChanged: m.Created})
		}
		w.target = good + "2"
		w.run(10 * time.Second)
		w.rollTo(good + "3")
		w.expect(t, record.PhaseUpdated)
	})
	t.Run("that break long after it", func(t *testing.T) {
		w := appWorld()
		w.target = good + "2"
		w.run(10 * time.Second)
		w.rollTo(good)
		w.now = w.now.Add(24 * time.Hour)
		pod := &w.machines[0].pods[0]
		pod.Ready, pod.ReadyChanged, pod.Exited = false, w.now, w.now
		w.run(time.Minute)
		w.rollTo(good + "3")
		w.expect(t, record.PhaseUpdated)
	})
}
