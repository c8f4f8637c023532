package daemon

import (
	"context"
	"errors"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/kubelet-agent/kubelet-agent/agent/internal/txn"
	"github.com/kubelet-agent/kubelet-agent/api"
	"github.com/kubelet-agent/kubelet-agent/systemd"
)

func TestRollbackNeedsNoFreeSpaceAndNoReload(t *testing.T) {
	for _, command := range []string{withConfig, withDir} {
		for old, from := range map[int]string{baseNumber: "{}", 3: numbered(3, static)} {
			onNode(t, command, func(n *node) {
				current := n.apply(from)
				n.ask(numbered(4, fatal))
				n.reach(txn.Gating)
				n.failOn(syscall.ENOSPC, "reload", "create", "mkdir")
				n.await("the rollback", func() bool { return n.status.Failed.Revision != "" })
				n.wantStatus(current, api.StateDegraded, api.CodeRolledBack, "kubelet exited: Error: the fatal error of run-")
				n.wantRunning(old)

				// The failure reaches the disk once there is room.
				n.before = nil
				n.settle()
				runs := n.runs
				n.cutPower(false, true)
				n.settle()
				n.wantRuns(runs, 1)
			})
		}
	}
}

func TestAMomentsTroubleFailsNoChangeAndAFullDiskRefusesIt(t *testing.T) {
	onNode(t, withConfig, func(n *node) {
		n.failOn(syscall.EIO, "create")
		name := n.ask(numbered(3, ""))
		n.wait(3 * time.Second)
		n.before = nil
		n.settle()
		n.wantStatus(name, api.StateDone, "")

		runs := n.runs
		n.failOn(syscall.ENOSPC, "create /var")
		n.ask(numbered(4, ""))
		n.settle()
		n.wantStatus(name, api.StateDegraded, api.CodePreflightFailed, "no space left")
		n.wantRuns(runs, 0)
	})
}

func TestRevisionThatKeepsTakingTheMachineDownIsGivenUp(t *testing.T) {
	onNode(t, withConfig, func(n *node) {
		n.ask(numbered(4, ""))
		for range 3 {
			n.reach(txn.Gating)
			n.cutPower(false, true)
			n.wait(time.Second)
			n.wantRunning(baseNumber)
		}
		n.settle()
		n.wantStatus("", api.StateDegraded, api.CodeRolledBack, "3 tries")
		n.apply(numbered(4, "")) // a retry
	})
}

func TestSilenceIsRolledBackAtTheDeadlineWhichAnOutageDoesNotUseUp(t *testing.T) {
	onNode(t, withConfig, func(n *node) {
		n.ask(numbered(4, silent))
		n.reach(txn.Gating)
		n.setAPI(false)
		n.wait(gateTimeout)
		n.setAPI(true)
		back := time.Now()
		n.reach(txn.Confirming)
		if waited := time.Since(back); waited < gateTimeout-2*txn.DefaultSettle {
			t.Errorf("kubelet had %v to post a status after the API server's return", waited)
		}
		n.settle()
		n.wantStatus("", api.StateDegraded, api.CodeRolledBack, "posted no Node status within 40s")
	})
}

func TestRevisionThatCutsTheNodeOffFailsAtTheSecondTryOrOnTheControlPlaneAtTheFirst(t *testing.T) {
	for role, tries := range map[string]int{"worker": 2, "control-plane": 1} {
		onNode(t, withConfig, func(n *node) {
			n.server.Node.Labels = map[string]string{"node-role.kubernetes.io/" + role: ""}
			runs := n.runs
			n.ask(numbered(4, cutsOff))
			n.settle()
			n.wantStatus("", api.StateDegraded, api.CodeRolledBack, "lost the API server")
			n.wantRuns(runs, 2*tries)
		})
	}
}

func TestNoNumberOfLongOutagesFailsARevision(t *testing.T) {
	onNode(t, withConfig, func(n *node) {
		name := n.ask(numbered(4, ""))
		for range 5 {
			n.reach(txn.Gating)
			n.setAPI(false)
			n.wait(time.Hour)
			n.wantStatus("", api.StateWorking, api.CodeApplying)
			n.wantRunning(baseNumber)
			n.setAPI(true)
		}
		n.settle()
		n.wantStatus(name, api.StateDone, "")
	})
}

func TestKubeletThatHangsOnceInTheGateIsRestartedAndTwiceFailsTheRevision(t *testing.T) {
	for hangs, want := range map[int]api.Code{1: "", 2: api.CodeRolledBack} {
		onNode(t, withConfig, func(n *node) {
			n.ask(numbered(4, ""))
			for range hangs {
				runs := n.runs
				n.await("a new kubelet", func() bool { return n.runs > runs && n.process != nil })
				n.wait(time.Second)
				n.process.hung = true
				n.await("the report", func() bool { return n.status.Reason.Code == api.CodeUnresponsive })
			}
			n.settle()
			if n.status.Reason.Code != want {
				n.failf("after %d hangs, want %q", hangs, want)
			}
		})
	}
}

func TestKubeletThatIsKilledOnceInTheGateGetsAnotherTry(t *testing.T) {
	for kills, want := range map[int]api.Code{1: "", 2: api.CodeRolledBack} {
		onNode(t, withConfig, func(n *node) {
			n.ask(numbered(4, ""))
			for range kills {
				n.reach(txn.Gating)
				n.wait(2 * time.Second)
				n.systemd.exit(systemd.Run{Signal: 9}, "signal", "")
				n.reach(txn.Confirming)
			}
			n.settle()
			if n.status.Reason.Code != want {
				n.failf("after %d kills, want %q", kills, want)
			}
		})
	}
}

func TestKubeletThatPostsNoUnchangedStatusIsJudgedByItsLease(t *testing.T) {
	onNode(t, withConfig, func(n *node) {
		n.server.Node.Status.NodeInfo.KubeletVersion = "v1.32.2"
		n.judge = func() {
			if n.process != nil {
				n.process.posted = true
			}
		}
		name := n.apply(numbered(3, ""))
		n.ask(numbered(4, silent))
		n.settle()
		n.wantStatus(name, api.StateDegraded, api.CodeRolledBack, "posted no Node status")
	})
}

func TestRestartWaitsOutTheSecondOfTheLastHeartbeat(t *testing.T) {
	onNode(t, withConfig, func(n *node) {
		n.wait(time.Until(time.Now().Truncate(time.Second).Add(time.Second)))
		n.process.posted = false
		n.post()
		n.apply(numbered(4, ""))
	})
}

func TestSomebodysRestartDuringTheGateIsNoFailureButMustSettleToo(t *testing.T) {
	onNode(t, withConfig, func(n *node) {
		name := n.ask(numbered(4, ""))
		n.reach(txn.Gating)
		n.wait(4 * time.Second)
		n.systemd.queue(systemd.JobRestart)
		restarted := time.Now()
		n.reach(txn.Idle)
		n.wantStatus(name, api.StateDone, "")
		if lived := time.Since(restarted); lived < txn.DefaultSettle {
			t.Errorf("committed after %v", lived)
		}
	})
}

func TestExitThatSystemdHasAlreadyMadeGoodIsStillAFailure(t *testing.T) {
	onNode(t, withConfig, func(n *node) {
		n.ask(numbered(4, ""))
		n.reach(txn.Gating)
		n.wait(2 * time.Second)
		n.failOn(syscall.ETIMEDOUT, "read the unit")
		n.systemd.exit(systemd.Run{Status: 1}, "exit-code", "once only")
		n.wait(restartDelay + time.Second)
		n.before = nil
		n.settle()
		n.wantStatus("", api.StateDegraded, api.CodeRolledBack, "once only")
	})
}

func TestRetryThatArrivesDuringAChangeIsATryOfItsOwn(t *testing.T) {
	for _, phase := range []txn.Phase{txn.Gating, txn.Confirming} {
		onNode(t, withConfig, func(n *node) {
			runs := n.runs
			n.ask(numbered(4, fatal))
			n.reach(phase)
			n.ask(numbered(4, fatal))
			n.settle()
			if n.wantRuns(runs, 4); n.status.Failed != n.server.State.Desired {
				n.failf("the retry has not failed")
			}
		})
	}
}

func TestChangeDoesNotStartAKubeletThatAnAdminStopsAtAnyMoment(t *testing.T) {
	for _, op := range []string{"reload", "reset", "try-restart"} {
		onNode(t, withConfig, func(n *node) {
			n.once(op, func() {
				n.stopped = true
				n.systemd.stopAtOnce()
			})
			name := n.ask(numbered(4, ""))
			n.wait(time.Hour)
			n.wantStatus("", api.StateDegraded, api.CodeStoppedByOperator)

			n.stopped = false
			n.systemd.queue(systemd.JobStart)
			n.wait(time.Minute)
			n.wantStatus(name, api.StateDone, "")
			n.wantRunning(4)
		})
	}
}

func TestRollbackWorksWhereTryRestartPassesOverAUnitThatIsActivating(t *testing.T) {
	onNode(t, withConfig, func(n *node) {
		n.restartsOnlyActive = true
		n.ask(numbered(4, fatal))
		n.settle()
		n.wantStatus("", api.StateDegraded, api.CodeRolledBack)
	})
}

func TestNodeThatIsDeletedInTheGateIsNotRegisteredAgain(t *testing.T) {
	onNode(t, withConfig, func(n *node) {
		n.ask(numbered(4, silent))
		n.reach(txn.Gating)
		n.wait(2 * time.Second)
		runs := n.runs
		n.server.Node, n.server.NodeGone, n.server.State = nil, true, api.NodeState{}
		n.connect()
		n.wait(time.Hour)
		n.wantStatus("", api.StateWorking, api.CodeApplying, "has been deleted")
		n.wantRuns(runs, 0)
	})
}

func TestOneCrashDoesNotSkipADrain(t *testing.T) {
	onNode(t, withConfig, func(n *node) {
		n.ask(numbered(3, fatal)) // its exit is not the first of a crash loop
		n.await("the rollback", func() bool { return n.status.Failed.Revision != "" })
		n.drains = false
		name := n.ask(numbered(4, static))
		n.reach(txn.Draining)
		n.systemd.exit(systemd.Run{Status: 1}, "exit-code", "once only")
		if n.runUntil(time.Hour, func() bool { return n.phase() != txn.Draining }) {
			n.failf("the change went on with no drain")
		}
		n.wantStatus("", api.StateWorking, api.CodeDraining)
		n.wantRunning(baseNumber)

		n.drains = true
		n.settle()
		n.wantStatus(name, api.StateDone, "")
	})
}

func TestNoDrainIsAwaitedOfAKubeletThatHasBeenDownForAMinute(t *testing.T) {
	onNode(t, withConfig, func(n *node) {
		n.drains = false
		n.ask(numbered(4, static))
		n.reach(txn.Draining)
		n.breakNetwork()
		n.systemd.queue(systemd.JobRestart)
		down := time.Now()
		n.reach(txn.Gating)
		if waited := time.Since(down); waited < time.Minute || waited > time.Minute+2*time.Second {
			t.Errorf("the drain was awaited for %v", waited)
		}
	})
}

func TestRollbackGoesToTheBaseConfigIfTheOldRevisionNoLongerFits(t *testing.T) {
	onNode(t, withConfig, func(n *node) {
		n.apply(numbered(3, ""))
		n.agent.txn.Current.Revision.KubeletConfig = []byte(`{"maxPods": "what a later release refuses"}`)
		n.ask(numbered(4, fatal))
		n.settle()
		if n.wantRunning(baseNumber); n.status.Current != "" || n.status.Failed != n.server.State.Desired {
			n.failf("want no revision, and the desired attempt failed")
		}
	})
}

func TestRestartThatSystemdRefusesIsUndoneOrNamed(t *testing.T) {
	onNode(t, withConfig, func(n *node) {
		n.failOn(systemd.ErrNoSuchUnit, "try-restart")
		n.ask(numbered(4, ""))
		n.settle()
		n.wantStatus("", api.StateDegraded, api.CodeRolledBack, systemd.ErrNoSuchUnit.Error())

		n.failOn(systemd.ErrConflict, "try-restart") // this one may pass
		name := n.ask(numbered(4, ""))
		n.wait(time.Minute)
		n.wantStatus("", api.StateDegraded, api.CodeApplying, systemd.ErrConflict.Error())
		n.before = nil
		n.settle()
		n.wantStatus(name, api.StateDone, "")
	})
}

func TestNoChangeBeginsWhileTheMachineConfigOperatorIsAtWork(t *testing.T) {
	onNode(t, withConfig, func(n *node) {
		n.server.Observed.MCOWorking = true
		name := n.ask(numbered(4, ""))
		n.wait(time.Hour)
		n.wantStatus("", api.StateWorking, api.CodeApplying, "Machine Config Operator")
		n.server.Observed.MCOWorking = false
		n.connect()
		n.settle()
		n.wantStatus(name, api.StateDone, "")
	})
}

func TestBadRevisionThatCameWhileKubeletWasDownIsBlamedOnlyAfterAFairTry(t *testing.T) {
	onNode(t, withConfig, func(n *node) {
		n.breakKubelet()
		n.ask(numbered(4, fatal))
		if n.wait(5 * time.Minute); n.status.Failed.Revision != "" {
			n.failf("the revision was blamed")
		}
		n.broken = false
		n.wait(time.Minute)
		n.wantStatus("", api.StateDegraded, api.CodeRolledBack)
	})
}

func TestHoldAndObserveOnlyChangeNothing(t *testing.T) {
	onNode(t, withConfig, func(n *node) {
		n.server.State.Held = true
		n.ask(numbered(4, ""))
		n.before = func(op string) error {
			if !strings.HasPrefix(op, "read") && !strings.Contains(op, "hold.json") && !strings.HasPrefix(op, "sync") {
				t.Errorf("the agent did this: %s", op)
			}
			return nil
		}
		n.wait(time.Minute)
		n.wantStatus("", api.StateWorking, api.CodeHeld)
		n.server.State.Held, n.options.ObserveOnly = false, true
		n.startAgent()
		n.wait(time.Minute)
		n.wantStatus("", api.StateWorking, api.CodeObserveOnly, "would apply", "maxPods 4")
	})
}

func TestStoppingTheAgentInMidChangeIsNotTheRevisionsFault(t *testing.T) {
	onNode(t, withConfig, func(n *node) {
		name := n.ask(numbered(4, ""))
		n.failOn(context.Canceled, "reload")
		n.reach(txn.Switching)
		n.before = nil
		n.startAgent()
		n.settle()
		n.wantStatus(name, api.StateDone, "")
	})
}

func TestWhatWouldHideTheRevisionIsRefusedByName(t *testing.T) {
	const ordinary = ", allowedUnsafeSysctls: [net.*]"
	for _, tc := range []struct{ command, path, content, want string }{
		{command: withConfig + " --allowed-unsafe-sysctls=kernel.sem", want: "--allowed-unsafe-sysctls"},
		{withConfig, unitPath, "[Service]\nExecStart=/usr/local/bin/start-kubelet.sh", "neither --config nor --config-dir"},
		{withConfig, unitPath, "[Service]\nExecStart=:" + withConfig, "prefix ':'"},
		{withDir, "/etc/kubelet.d/zzz/a.conf", baseConfig, "/etc/kubelet.d/zzz/a.conf"},
		{withDir, "/etc/systemd/system/kubelet.service.d/zzz.conf", "[Service]\nExecStart=\nExecStart=" + withDir, "zzz.conf"},
	} {
		onNode(t, tc.command, func(n *node) {
			if tc.path != "" {
				n.disk.put(tc.path, tc.content)
				n.systemd.load()
			}
			n.ask(numbered(4, ordinary))
			n.settle()
			n.wantStatus("", api.StateDegraded, api.CodePreflightFailed, tc.want)
		})
	}
}

func TestUnreadableBaseConfigMakesARevisionWaitNotFail(t *testing.T) {
	onNode(t, withConfig, func(n *node) {
		n.edit(basePath, "kind: [")
		empty := n.apply("{}")
		name := n.ask(numbered(4, ""))
		n.wait(time.Hour)
		n.wantStatus(empty, api.StateWorking, api.CodeApplying, basePath)
		n.edit(basePath, baseConfig)
		n.settle()
		n.wantStatus(name, api.StateDone, "")
	})
}

// submit is an admin's "kubelet-agent apply".
func (n *node) submit(spec string) request {
	_, revision := n.revision(spec)
	r := request{txn.Request{Revision: revision}, make(chan error, 1), make(chan txn.Outcome, 1)}
	n.agent.submit(r)
	n.wake()
	return r
}

func TestAdminHearsOfARevisionOnlyOnceItWouldOutlastAPowerCut(t *testing.T) {
	onNode(t, withConfig, func(n *node) {
		r := n.submit(numbered(4, ""))
		n.before = func(string) error { n.killed = len(r.outcome) > 0; return nil }
		n.await("the answer", func() bool { return len(r.outcome) > 0 })
		n.before = nil
		n.cutPower(false, true)
		n.settle()
		if outcome := <-r.outcome; !outcome.Applied || outcome.Revision != n.status.Current {
			n.failf("the admin heard %+v", outcome)
		}
		n.wantRunning(4)
	})
}

func TestAdminHearsOfARevertOnlyOnceNothingIsLeftOfTheRevision(t *testing.T) {
	onNode(t, withDir, func(n *node) {
		n.submit(numbered(4, ""))
		n.wait(time.Minute)
		r := n.submit("{}")
		var late []string
		n.before = func(op string) error {
			if len(r.outcome) > 0 && !isRead(op) {
				late = append(late, op)
			}
			return nil
		}
		n.wait(time.Minute)
		if outcome := <-r.outcome; !outcome.Applied || late != nil {
			n.failf("the admin heard %+v, and then the agent went on: %q", outcome, late)
		}
	})
}

func TestRequestThatCannotBeginIsAnswered(t *testing.T) {
	onNode(t, withConfig, func(n *node) {
		n.failOn(errors.New("systemd does not answer"), "read the unit")
		first, second := n.submit(numbered(4, "")), n.submit("{}")
		if len(second.refusal) == 0 {
			t.Error("a second request was taken meanwhile")
		}
		n.await("the answer", func() bool { return len(first.outcome) > 0 })
		if got := <-first.outcome; got.Applied || got.Failure.Code != api.CodePreflightFailed {
			t.Errorf("got %+v", got)
		}
	})
}
