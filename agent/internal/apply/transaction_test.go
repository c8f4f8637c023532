package apply

import (
	"context"
	"errors"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"go.uber.org/zap"

	"github.com/kubelet-agent/kubelet-agent/agent/internal/layout"
	"github.com/kubelet-agent/kubelet-agent/api"
	"github.com/kubelet-agent/kubelet-agent/internal/dev/faultfs"
	"github.com/kubelet-agent/kubelet-agent/internal/mco"
	"github.com/kubelet-agent/kubelet-agent/systemd"
)

func TestAtRestNothingIsWrittenAndWithNoRevisionNothingIsAsked(t *testing.T) {
	m := newMachine(t, withDir)
	m.settle()
	var operations []string
	m.before = func(op string) error { operations = append(operations, op); return nil }
	m.step()
	if operations != nil || m.ours() != nil || m.reloads != 0 {
		t.Errorf("with no revision: %q, files %q, %d reloads", operations, m.ours(), m.reloads)
	}

	m.apply(numbered(3, ""))
	operations = nil
	m.startAgent()
	m.settle()
	if writes := slices.DeleteFunc(operations, func(op string) bool { return strings.HasPrefix(op, "read") }); len(writes) > 0 {
		t.Errorf("with a revision: %q", writes)
	}
}

func TestRollbackNeedsNoFreeSpaceAndNoReload(t *testing.T) {
	for _, command := range []string{withConfig, withDir} {
		for old, from := range map[int]string{2: "{}", 3: numbered(3, static)} {
			m := newMachine(t, command)
			current := m.apply(from)
			m.ask(numbered(4, fatal))
			m.reach(gating)
			m.before = func(op string) error {
				if op == "reload" || strings.HasPrefix(op, "create") || strings.HasPrefix(op, "mkdir") {
					return syscall.ENOSPC
				}
				return nil
			}
			m.stepUntil(func() bool { return m.status.State == api.StateDegraded })
			m.wantStatus(current, api.StateDegraded, api.CodeRolledBack, "kubelet exited: the last words of run-")
			m.wantRunning(old)

			// The failure reaches the disk once there is room.
			m.before = nil
			m.settle()
			cutPower(faultfs.LoseAll, true)(m)
			runs := m.runs
			if m.settle(); m.runs != runs {
				t.Error("the failed attempt was made again")
			}
		}
	}
}

func TestRevisionThatKeepsTakingTheMachineDownIsGivenUp(t *testing.T) {
	m := newMachine(t, withConfig)
	m.ask(numbered(4, ""))
	for range maxTries {
		m.reach(gating)
		cutPower(faultfs.LoseAll, true)(m)
		m.wantRunning(2)
	}
	m.settle()
	m.wantStatus("", api.StateDegraded, api.CodeRolledBack, "3 tries")
	m.apply(numbered(4, "")) // a retry
}

func TestSilenceIsRolledBackAtTheDeadlineButNotWhileTheAPIIsAway(t *testing.T) {
	m := newMachine(t, withConfig)
	m.ask(numbered(4, ", contentType: text/plain"))
	m.reach(gating)
	m.view.Reachable = false
	for range 10 {
		m.step()
	}
	m.now = m.now.Add(time.Hour)
	m.step()
	m.wantStatus("", api.StateWorking, api.CodeApplying, "applying")

	m.view.Reachable = true
	back := m.now
	m.reach(confirming)
	if waited := m.now.Sub(back); waited < time.Minute {
		t.Errorf("kubelet had %v to post a status after the API server's return", waited)
	}
	m.settle()
	m.wantStatus("", api.StateDegraded, api.CodeRolledBack, "posted no Node status within 2m0s")
}

func TestRestartWaitsOutTheSecondOfTheLastHeartbeat(t *testing.T) {
	m := newMachine(t, withConfig) // kubelet has posted in this very second
	m.apply(numbered(4, ""))
}

func TestSomebodysRestartDuringTheGateIsNoFailureButMustSettleToo(t *testing.T) {
	m := newMachine(t, withConfig)
	name := m.ask(numbered(4, ""))
	m.reach(gating)
	m.step()
	m.startKubelet()
	restarted := m.now
	m.settle()
	m.wantStatus(name, api.StateDone, "")
	if lived := m.now.Sub(restarted); lived < DefaultSettle {
		t.Errorf("committed after %v", lived)
	}
}

func TestExitThatSystemdHasAlreadyMadeGoodIsStillAFailure(t *testing.T) {
	m := newMachine(t, withConfig)
	m.ask(numbered(4, ""))
	m.reach(gating)
	m.step()
	m.service.Restarts++
	m.startKubelet()
	m.settle()
	m.wantStatus("", api.StateDegraded, api.CodeRolledBack, "last words of run-2")
}

func TestRevisionIsLiftedOnlyIfKubeletRunsWithoutIt(t *testing.T) {
	m := newMachine(t, withDir)
	name := m.apply(numbered(3, ", imageGCHighThresholdPercent: 82"))

	m.broken = true
	m.crashLoop()
	m.reach(confirming)
	m.reach(resting)
	m.broken = false
	m.startKubelet()
	m.settle()
	m.wantStatus(name, api.StateDone, "")
	m.wantRunning(3)

	m.write(ownPath, ownConfig+"imageGCLowThresholdPercent: 84\n")
	m.service.Main = systemd.Run{Started: 1, Exited: 20_000_001}
	m.crashLoop()
	began := m.now
	m.settle()
	if trial := m.now.Sub(began); trial < 40*time.Second {
		t.Errorf("a kubelet that used to last 20 s was believed after %v", trial)
	}
	m.wantStatus("", api.StateDegraded, api.CodeRevisionLifted, name, "last words")
	m.boot(true)
	m.settle()
	m.wantRunning(2)
}

func TestKubeletThatIsKilledOrExitsTwiceKeepsItsRevision(t *testing.T) {
	m := newMachine(t, withConfig)
	m.apply(numbered(3, ""))
	m.broken = true
	for _, signal := range []int{0, 0, 9, 9, 9, 0, 0} {
		m.startKubelet()
		m.service.Main.Signal = signal
		if m.step(); m.status.Restarting {
			t.Fatalf("got %+v", m.status)
		}
	}
}

func TestOneCrashDoesNotSkipADrain(t *testing.T) {
	m := newMachine(t, withConfig)
	m.ask(numbered(4, static))
	m.reach(draining)
	m.unit.ActiveState, m.service.MainPID = systemd.Activating, 0
	for began := m.now; m.agent.journal.Change.Phase == draining; {
		m.view.State.LastAppliedDrain = ""
		now := m.now
		if m.step(); m.status.Restarting != (now.Sub(began) >= sickAfter) {
			t.Fatalf("after %v: %+v", now.Sub(began), m.status)
		}
	}
}

func TestRollbackGoesToTheNodesOwnConfigIfTheOldRevisionNoLongerFits(t *testing.T) {
	m := newMachine(t, withConfig)
	m.apply(numbered(3, ""))
	m.agent.journal.Current.Revision.KubeletConfig = []byte(`{"maxPods": "what a later release refuses"}`)
	m.ask(numbered(4, fatal))
	m.settle()
	m.wantStatus("", api.StateDegraded, api.CodeRolledBack)
	m.wantRunning(2)
}

func TestRestartThatSystemdRefusesIsUndoneOrNamed(t *testing.T) {
	m := newMachine(t, withConfig)
	refusal := systemd.ErrNoSuchUnit
	m.before = func(op string) error {
		if op == "restart" {
			return refusal
		}
		return nil
	}
	m.ask(numbered(4, ""))
	m.settle()
	m.wantStatus("", api.StateDegraded, api.CodeRolledBack, refusal.Error())

	refusal = systemd.ErrConflict // this one may pass
	name := m.ask(numbered(4, ""))
	m.stepUntil(func() bool { return m.status.State == api.StateDegraded })
	m.wantStatus("", api.StateDegraded, api.CodeApplying, refusal.Error())
	m.before = nil
	m.settle()
	m.wantStatus(name, api.StateDone, "")
}

func TestAdminsCopyOfTheOverriddenLineIsNotTakenForTheOverride(t *testing.T) {
	m := newMachine(t, withConfig+" "+flagsWord)
	m.apply(numbered(3, ""))
	m.wantRunning(3)
	m.apply("{}")
	if m.step(); m.reloads != 2 {
		t.Errorf("%d reloads", m.reloads)
	}
}

func TestNoChangeBeginsWhileTheMachineConfigOperatorIsAtWork(t *testing.T) {
	m := newMachine(t, withConfig)
	m.view.Node.Annotations = map[string]string{mco.AnnotationState: "Working"}
	name := m.ask(numbered(4, ""))
	m.settle()
	m.wantStatus("", api.StateWorking, api.CodeApplying, "Machine Config Operator")
	m.view.Node.Annotations[mco.AnnotationState] = "Done"
	m.settle()
	m.wantStatus(name, api.StateDone, "")
}

func TestBadRevisionThatCameWhileKubeletWasDownIsBlamedOnlyAfterAFairTry(t *testing.T) {
	m := newMachine(t, withConfig)
	m.broken = true
	m.startKubelet()
	m.ask(numbered(4, fatal))
	m.settle()
	m.wantStatus("", api.StateWorking, api.CodeApplying)

	m.broken = false
	m.startKubelet()
	m.settle()
	m.wantStatus("", api.StateDegraded, api.CodeRolledBack)
}

func TestHoldAndObserveOnlyChangeNothing(t *testing.T) {
	m := newMachine(t, withConfig)
	m.ask(numbered(4, ""))
	m.before = func(op string) error {
		if !strings.HasPrefix(op, "read") {
			t.Errorf("the agent did this: %s", op)
		}
		return nil
	}
	m.held = true
	m.settle()
	m.wantStatus("", api.StateWorking, api.CodeHeld)
	m.held, m.observeOnly = false, true
	m.startAgent()
	m.settle()
	m.wantStatus("", api.StateWorking, api.CodeObserveOnly, "would apply", "maxPods 4")
}

func TestAgreeingWithAnEditThatKubeletHasNotReadIsNoEmptyChange(t *testing.T) {
	m := newMachine(t, withConfig)
	m.write(ownPath, strings.Replace(ownConfig, "maxPods: 2", "maxPods: 9", 1))
	m.must(os.Chtimes(m.root+ownPath, time.Time{}, m.now.Add(time.Hour)))
	m.apply("kubeletConfig: {maxPods: 9}")
	if got := m.config.Typed().MaxPods; got != 9 {
		t.Errorf("kubelet runs with maxPods %d", got)
	}
}

func TestKubeletStartedPastTheOverrideIsNotClaimed(t *testing.T) {
	m := newMachine(t, withConfig)
	name := m.apply(numbered(3, ""))
	m.must(os.Remove(m.root + overridePath))
	m.load()
	m.startKubelet()
	m.step()
	m.wantStatus("", api.StateWorking, api.CodeApplying, name)
	m.settle()
	m.wantStatus(name, api.StateDone, "")
	m.wantRunning(3)
}

func TestLostJournalNeverPassesForTheEmptyRevision(t *testing.T) {
	m := newMachine(t, withConfig)
	m.apply(numbered(3, ""))
	m.write(bootJournal, "")
	m.write(durableJournal, "{")
	m.startAgent()
	m.apply("{}")
	m.wantRunning(2)
	if m.recorded(api.CodeStateDamaged) != 1 || m.read(durableJournal+".damaged") != "{" {
		t.Errorf("events %+v, files %q", m.events, m.ours())
	}
}

func TestOverrideThatSystemdReadsOtherwiseIsWithdrawn(t *testing.T) {
	m := newMachine(t, withConfig)
	m.service.ExecStart[0].Args = append(m.service.ExecStart[0].Args, "--from-a-file-that-the-agent-missed")
	m.ask(numbered(4, ""))
	m.settle()
	m.wantStatus("", api.StateDegraded, api.CodeRolledBack, "systemd reads the override")
	if m.read(overridePath) != "" || m.reloads != 2 || m.runs != 1 {
		t.Errorf("files %q, %d reloads, %d runs", m.ours(), m.reloads, m.runs)
	}
}

func TestOverrideDeletedDuringItsReloadIsRestoredAgain(t *testing.T) {
	m := newMachine(t, withConfig)
	name := m.apply(numbered(3, ""))
	m.write(overridePath, "junk")
	m.before = func(op string) error {
		if op == "reload" {
			m.before = nil
			m.must(os.Remove(m.root + overridePath))
		}
		return nil
	}
	m.settle()
	m.wantStatus(name, api.StateDone, "")
	m.startKubelet()
	m.wantRunning(3)
}

func TestStoppingTheAgentInMidChangeIsNotTheRevisionsFault(t *testing.T) {
	m := newMachine(t, withConfig)
	name := m.ask(numbered(4, ""))
	m.reach(switching)
	ctx, stop := context.WithCancel(context.Background())
	m.before = func(op string) error {
		if op == "reload" {
			stop()
			return ctx.Err()
		}
		return nil
	}
	m.agent.Step(ctx, Input{Now: m.now, Cluster: m.view, KubeletRunning: true})
	m.before = nil
	m.startAgent()
	m.settle()
	m.wantStatus(name, api.StateDone, "")
}

func TestFightIsDampedAndEndsWhenTheOtherWriterStops(t *testing.T) {
	m := newMachine(t, withConfig)
	name := m.apply(numbered(3, ""))
	good, began := m.read(mergedPath), m.now
	for i := range 600 {
		m.now = began.Add(time.Duration(i) * time.Second / 2)
		m.write(mergedPath, "junk")
		m.step()
	}
	m.wantStatus(name, api.StateDegraded, api.CodeConflict, mergedPath)
	if repairs := m.recorded(api.CodeFileRestored); repairs < fightRepairs || repairs > 2*fightRepairs {
		t.Errorf("%d repairs in five minutes", repairs)
	}
	m.settle()
	m.wantStatus(name, api.StateDone, "")
	if m.read(mergedPath) != good {
		t.Error("the file was left as the other writer wants it")
	}
}

func TestRemoveLeavesNothingOfTheAgents(t *testing.T) {
	m := newMachine(t, withDir)
	m.apply(numbered(3, static))
	m.unit.ActiveState = "inactive" // the lab sees to a running kubelet's restart
	for range 2 {
		m.must((&host{root: m.root, fs: m.disk, systemd: m}).remove(context.Background(), zap.NewNop()))
	}
	if m.ours() != nil || m.read(layout.SizingFile) != ownSizing {
		t.Errorf("files %q, sizing %q", m.ours(), m.read(layout.SizingFile))
	}
	m.startKubelet()
	m.wantRunning(2)
}

func TestRequestThatCannotBeginIsAnswered(t *testing.T) {
	m := newMachine(t, withConfig)
	m.now = time.Now()
	_, revision := m.revision(numbered(4, ""))
	outcome, err := m.agent.Submit(Request{Revision: revision})
	m.must(err)
	if _, err := m.agent.Submit(Request{}); err == nil {
		t.Error("a second request was taken meanwhile")
	}
	m.before = func(string) error { return errors.New("systemd does not answer") }
	m.stepUntil(func() bool { return len(outcome) > 0 })
	if got := <-outcome; got.Applied || got.Failure.Code != api.CodePreflightFailed {
		t.Errorf("got %+v", got)
	}
}

func TestAnExitIsNotJudgedBeforeHealingHasSeenIt(t *testing.T) {
	m := newMachine(t, withConfig)
	m.healerLags = true
	m.ask(numbered(4, fatal))
	m.stepUntil(func() bool { return m.unit.Exited() })
	m.step()
	if phase := m.agent.journal.Change.Phase; phase != gating {
		t.Fatalf("the change has gone on to %q", phase)
	}
	m.healerLags = false
	m.reach(confirming)
}
