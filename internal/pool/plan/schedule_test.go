package plan_test

import (
	"errors"
	"testing"
	"time"

	"github.com/kubelet-agent/kubelet-agent/internal/pool/plan"
	"github.com/kubelet-agent/kubelet-agent/internal/pool/record"
)

// window is open for the first part of each period.
type window struct{ period, length time.Duration }

func (w window) At(now time.Time) (bool, time.Time) {
	start := now.Truncate(w.period)
	if end := start.Add(w.length); now.Before(end) {
		return true, end
	}
	return false, start.Add(w.period)
}

// nightly has closed before a world's first rollout.
var nightly = window{24 * time.Hour, time.Second}

func afterDev(status record.Status, down ...string) []plan.Earlier {
	return []plan.Earlier{{Pool: "dev", Record: &record.Record{Status: status, Down: down}}}
}

var (
	devUpdated = afterDev(record.Status{Phase: record.PhaseUpdated})
	devRolling = afterDev(record.Status{Phase: record.PhaseRolling})
	devHalted  = afterDev(record.Status{Phase: record.PhaseHalted})
)

func eachWait(t *testing.T, test func(*testing.T, plan.Schedule)) {
	t.Run("window", func(t *testing.T) { test(t, plan.Schedule{Window: nightly}) })
	t.Run("order", func(t *testing.T) { test(t, plan.Schedule{After: devHalted}) })
}

func TestRolloutStopsWhenItsWindowClosesAndGoesOnInTheNext(t *testing.T) {
	w := newWorld(3)
	w.schedule.Window = window{time.Hour, 20 * time.Second}
	w.rollTo(good)
	w.expect(t, record.PhaseWaiting, "1 of 3", "window, which opens at 01:00 UTC on Thu 1 Jan 2026")
	w.expectAsked(t, good, "n0")
	if !w.record.IsProved(good) || w.last.After == 0 {
		t.Errorf("the soak did not go on, or no timer is set: %+v", w.last)
	}
	w.run(time.Hour)
	if w.expect(t, record.PhaseUpdated); w.last.After != 0 {
		t.Errorf("at rest there is a timer of %s", w.last.After)
	}
}

func TestPoolBeginsOnlyWhenEarlierOnesAreUpdatedWithThePresentConfigs(t *testing.T) {
	for name, c := range map[string]struct {
		after []plan.Earlier
		want  string
	}{
		"no record":    {[]plan.Earlier{{Pool: "dev"}}, "pool dev to be updated"},
		"stale record": {afterDev(record.Status{Phase: record.PhaseUpdated, Inputs: "older"}), "pool dev to be updated"},
		"rolling":      {devRolling, "pool dev to be updated"},
		"halted":       {append([]plan.Earlier{{Pool: "infra"}}, devHalted...), "pool dev, which has stopped (Halted)"},
		"paused":       {afterDev(record.Status{Phase: record.PhasePaused}), "(Paused)"},
		"undone":       {afterDev(record.Status{Phase: record.PhaseUpdated, Undone: good}), "(Undone)"},
		"refused":      {afterDev(record.Status{Phase: record.PhaseUpdated, RenderError: "no"}), "(Invalid)"},
		"nodes down":   {afterDev(record.Status{Phase: record.PhaseUpdated}, "d0"), "(NodesDown)"},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(2)
			w.schedule.After = c.after
			w.rollTo(good)
			w.expect(t, record.PhaseWaiting, c.want)
			if w.expectAsked(t, good, ""); w.probes > 0 {
				t.Error("a node has been probed")
			}
			w.schedule.After = devUpdated
			w.run(time.Second)
			w.schedule.After = c.after // it has begun, and goes on
			w.run(ample)
			w.expect(t, record.PhaseUpdated, good)
			w.rollTo("good2")
			w.expectAsked(t, "good2", "")
		})
	}
}

// A node after the canary is let go as soon as its agent is done, and turns NotReady up to a minute later.
func TestPoolWaitsUntilTheLastNodeOfAnEarlierOneCouldHaveGoneDown(t *testing.T) {
	for name, c := range map[string]struct {
		nodes    int
		goesDown bool
		// The nodes of the later pool that have been asked, 50 s after the earlier one is Updated and in the end.
		soon, atLast string
	}{
		"it goes down":         {nodes: 2, goesDown: true},
		"it stays Ready":       {nodes: 2, atLast: "n0"},
		"it is its own canary": {nodes: 1, soon: "n0", atLast: "n0"},
	} {
		t.Run(name, func(t *testing.T) {
			dev, w := newWorld(c.nodes), newWorld(1)
			dev.target, w.target = good, good
			runBoth := func(d time.Duration) {
				for range int(d / time.Second) {
					dev.run(time.Second)
					w.schedule.After = []plan.Earlier{{Pool: "dev", Record: dev.record}}
					w.run(time.Second)
				}
			}
			for runBoth(time.Second); dev.record.Status.Phase != record.PhaseUpdated; {
				runBoth(time.Second)
			}
			runBoth(50 * time.Second)
			if w.expectAsked(t, good, c.soon); c.soon == "" && w.last.After == 0 {
				t.Error("no timer ends the wait")
			}
			dev.machines[c.nodes-1].off = c.goesDown
			runBoth(ample)
			w.expectAsked(t, good, c.atLast)
		})
	}
}

func TestOrderIsJudgedWhenTheWindowOpens(t *testing.T) {
	w := newWorld(1)
	w.schedule = plan.Schedule{Window: nightly, After: devUpdated}
	w.rollTo(good)
	w.schedule = plan.Schedule{After: devHalted}
	w.run(ample)
	w.expectAsked(t, good, "")
}

func TestFrozenPoolDoesNotBeginWhatAnEarlierOneHasLeftBehind(t *testing.T) {
	w := newWorld(1)
	w.schedule.After = devHalted
	w.rollTo(fatal)
	w.schedule.After, w.renderError = devUpdated, "the fix conflicts with another config here"
	w.rollTo("")
	w.expectAsked(t, fatal, "")
}

func TestRevertWaitsAndSuggestsUndoWhichDoesNot(t *testing.T) {
	eachWait(t, func(t *testing.T, s plan.Schedule) {
		w := regretfulWorld(2)
		w.schedule = s
		w.rollTo(good)
		w.expect(t, record.PhaseWaiting, "waiting for", "kubectl kubelet undo worker")
		w.expectAsked(t, good, "")
		w.pin, w.schedule.Err = &record.Pin{Revision: good}, errors.New("unreadable")
		w.run(ample)
		if outcome, _ := w.record.Outcome(); outcome != record.OutcomeUpdated {
			t.Errorf("pinned to what its configs render, the pool is %s", outcome)
		}
		w.rollTo(regretted)
		if outcome, _ := w.record.Outcome(); outcome != record.OutcomeUndone {
			t.Errorf("pinned to another revision, the pool is %s", outcome)
		}
	})
}

func TestNewNodesDoNotWait(t *testing.T) {
	eachWait(t, func(t *testing.T, s plan.Schedule) {
		for _, target := range []string{good, "good2"} {
			w := newWorld(1)
			w.rollTo(good)
			w.schedule, w.target = s, target
			m := w.joinWaiting()
			if w.sync(); (w.record.Status.Wait.Code == "") != (target == good) {
				t.Errorf("on its way to %s the pool says: %s", target, w.record.Status.Message)
			}
			if w.run(3 * time.Second); m.Joining || m.admittedOn != good {
				t.Errorf("joining is %t, and it was let in on %q", m.Joining, m.admittedOn)
			}
		}
	})
}

func TestFirstNodesOfAPoolWaitForEarlierPoolsButForNoWindow(t *testing.T) {
	for want, s := range map[string]plan.Schedule{good: {Window: nightly}, empty: {After: devHalted}} {
		w := newWorld(0)
		w.schedule, w.target = s, good
		first, second := w.joinWaiting(), w.joinWaiting()
		if w.run(ample); first.admittedOn != want || second.admittedOn != want {
			t.Errorf("they were let in on %q and %q, want %s", first.admittedOn, second.admittedOn, want)
		}
	}
}

func TestRollbacksDoNotWait(t *testing.T) {
	eachWait(t, func(t *testing.T, s plan.Schedule) {
		for name, c := range map[string]struct {
			tried, then string
			phase       record.Phase
			back        string
		}{
			"a canary fails":                 {podKiller, podKiller, record.PhaseHalted, "n0 n1"},
			"it fails after an edit":         {podKiller, good, record.PhaseWaiting, "n0 n1"},
			"it is well after an edit":       {good, "good2", record.PhaseWaiting, "n1"},
			"a revert has nothing to change": {fatal, empty, record.PhaseUpdated, "n0 n1"},
		} {
			t.Run(name, func(t *testing.T) {
				w := newWorld(2)
				w.target = c.tried
				w.run(5 * time.Second)
				w.schedule = s
				w.rollTo(c.then)
				w.expect(t, c.phase)
				w.expectAsked(t, empty, c.back)
			})
		}
	})
}

func TestCanaryThatAnEditHasOvertakenIsStillJudgedWhileThePoolWaits(t *testing.T) {
	eachWait(t, func(t *testing.T, s plan.Schedule) {
		for name, edits := range map[string][]string{
			"only a probe shows the harm": {podless, good},
			"the edit is reverted":        {podless, empty},
			"the edit is put back":        {podKiller, good, podKiller},
		} {
			t.Run(name, func(t *testing.T) {
				w := newWorld(2)
				w.target = edits[0]
				for w.sync(); w.machine("n0").Desired.Revision != edits[0]; {
					w.run(time.Second)
				}
				w.schedule = s
				for _, w.target = range edits[1:] {
					w.sync()
				}
				w.run(ample)
				w.expectAsked(t, empty, "n0 n1")
			})
		}
	})
}

func TestUnreadableScheduleStartsNoNode(t *testing.T) {
	w := newWorld(2)
	w.schedule.Err = errors.New("this is a cycle")
	w.rollTo(good)
	w.expect(t, record.PhaseInvalid, "this is a cycle")
	w.expectAsked(t, good, "")
}
