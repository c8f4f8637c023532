package daemon

import (
	"context"
	"slices"
	"sync"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	sd "github.com/coreos/go-systemd/v22/daemon"

	"github.com/kubelet-agent/kubelet-agent/agent/internal/kubelet"
	"github.com/kubelet-agent/kubelet-agent/agent/internal/sizing"
	"github.com/kubelet-agent/kubelet-agent/agent/internal/txn"
	"github.com/kubelet-agent/kubelet-agent/api"
	"github.com/kubelet-agent/kubelet-agent/systemd"
)

func TestLoopIsReadyOnceTheRevisionIsInPlaceThenReportsServesAndStops(t *testing.T) {
	onNode(t, withConfig, func(n *node) {
		name := n.apply(numbered(3, ""))
		n.cutPower(false, false)
		var told []string
		p := n.parts()
		p.notify = func(message string) {
			if told = append(told, message); message == sd.SdNotifyReady && (!n.systemd.overridden() || n.disk.get(kubelet.MergedPath) == "") {
				t.Error("kubelet may start without its revision")
			}
		}
		d := newDaemon(p, n.options)
		defer d.observer.Close()
		ctx, stop := context.WithCancel(n.t.Context())
		var loop sync.WaitGroup
		loop.Go(func() { d.loop(ctx) })

		if outcome, err := d.serveApply(ctx, txn.Request{}); outcome.Failure.Code != api.CodeConflict || err != nil {
			t.Errorf("a pool's node took an admin's revision: %+v, %v", outcome, err)
		}
		if status, err := d.serveStatus(ctx, struct{}{}); status.CurrentConfig != name || status.Kubelet != "starting" {
			t.Errorf("the status is %+v, %v", status, err)
		}
		stop()
		loop.Wait()
		if want := []string{sd.SdNotifyReady, "STATUS=Done", sd.SdNotifyStopping}; !slices.Equal(told, want) {
			t.Errorf("systemd was told %q, and not %q", told, want)
		}
	})
}

func TestWatchdogIsFedThroughTheSlowestReloadButNotForAStepThatNeverEnds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var fedAt time.Time
		d := &daemon{parts: parts{notify: func(string) { fedAt = time.Now() }}}
		began := time.Now()
		d.busySince.Store(&began)
		ctx, stop := context.WithTimeout(t.Context(), time.Hour)
		defer stop()
		d.feedWatchdog(ctx, 30*time.Second)
		if fed := fedAt.Sub(began); fed < 90*time.Second+observeTimeout || fed > longestStep {
			t.Errorf("the watchdog was fed for %v", fed)
		}
	})
}

func TestHealerBringsKubeletBackOnceItsDependencyStartsAndBacksOffUntilThen(t *testing.T) {
	onNode(t, withConfig, func(n *node) {
		n.breakNetwork()
		n.systemd.queue(systemd.JobRestart)
		operations := n.operationsOf(func() { n.wait(4 * time.Minute) })
		n.wantStatus("", api.StateDegraded, api.CodeDependencyFailed, network)
		if tries := len(slices.DeleteFunc(operations, func(op string) bool { return op != "start" })); tries != 9 || n.status.Blocked != api.CodeDependencyFailed {
			n.failf("%d tries in four minutes", tries)
		}
		n.networkBroken = false
		n.wait(time.Minute + time.Second)
		if n.wantStatus("", api.StateDone, ""); n.recorded(api.CodeDependencyFailed) != 1 || n.recorded(api.CodeKubeletRecovered) != 1 {
			t.Errorf("the events are %+v", n.events)
		}
	})
}

func TestHealerOnlyReportsUnderAHold(t *testing.T) {
	onNode(t, withConfig, func(n *node) {
		n.server.State.Held = true
		n.connect()
		n.process.suspended = true
		n.wait(time.Hour)
		n.wantStatus("", api.StateDegraded, api.CodeUnresponsive, "the node is on hold")
		n.wantRuns(1, 0)
	})
}

func TestHealerGivesWayToAStopThatEndsAfterTheSnapshot(t *testing.T) {
	onNode(t, withConfig, func(n *node) {
		n.breakNetwork()
		n.once("reset", func() {
			n.stopped, n.networkBroken = true, false
			n.systemd.stopAtOnce()
		})
		n.systemd.queue(systemd.JobRestart)
		n.wait(time.Hour)
		n.wantStatus("", api.StateDegraded, api.CodeStoppedByOperator)
	})
}

func TestKubeletThatFrozeBeforeTheAgentStartedIsRestarted(t *testing.T) {
	onNode(t, withConfig, func(n *node) {
		n.process.hung = true
		n.startAgent()
		n.wait(2 * time.Minute)
		n.wantRuns(1, 1)
	})
}

func TestFaultThatTheGateDoesNotHandleIsHealedDuringAChange(t *testing.T) {
	for name, fault := range map[string]func(*node){
		"a dependency": func(n *node) {
			n.breakNetwork()
			n.after(3*gateTimeout, func() { n.networkBroken = false })
		},
		"the sizing file": func(n *node) {
			n.failOn(syscall.EIO, "read "+sizing.Path) // or the agent would restore it in time
			n.disk.erase(sizing.Path)
			n.after(2*time.Second, func() { n.before = nil })
		},
	} {
		t.Run(name, func(t *testing.T) {
			onNode(t, withConfig, func(n *node) {
				revision := n.ask(numbered(3, ""))
				n.reach(txn.Gating)
				fault(n)
				n.await("the commit", func() bool { return n.phase() != txn.Gating })
				n.settle()
				if n.wantStatus(revision, api.StateDone, ""); n.recorded(api.CodeKubeletRecovered) != 1 {
					t.Errorf("the events are %+v", n.events)
				}
			})
		})
	}
}

func TestAgentThatCannotReadSystemdStopsSayingDone(t *testing.T) {
	onNode(t, withConfig, func(n *node) {
		n.failOn(syscall.ETIMEDOUT, "read the unit")
		n.wake()
		n.wait(100 * time.Second) // as long as a reload may take
		n.wantStatus("", api.StateDone, "")
		n.wait(time.Minute)
		n.wantStatus("", api.StateDegraded, api.CodeSystemdUnreachable, "timed out")
		n.before = nil
		n.wait(2 * time.Second)
		n.wantStatus("", api.StateDone, "")
	})
}

func TestTroubleStandsWhileTheNodeCannotBeJudged(t *testing.T) {
	for name, hinder := range map[string]func(n *node) (end func()){
		"systemd cannot be read": func(n *node) func() {
			n.failOn(syscall.ETIMEDOUT, "read the unit")
			n.wait(time.Minute)
			return func() { n.before = nil }
		},
		"a start of the running kubelet waits for another job": func(n *node) func() {
			m := n.systemd
			m.job = systemd.QueuedJob{ID: m.newJob(kubelet.Unit), Unit: kubelet.Unit, Type: systemd.JobStart}
			m.kubeletUnit().JobID = m.job.ID
			n.wait(5 * time.Second)
			return func() { m.endJob(kubelet.Unit, m.job.ID, "", systemd.JobDone) }
		},
	} {
		t.Run(name, func(t *testing.T) {
			onNode(t, withConfig+" --kubeconfig=/etc/kubeconfig", func(n *node) {
				wantTrouble := func() {
					n.t.Helper()
					status, err := n.agent.serveStatus(n.t.Context(), struct{}{})
					if status.Well || status.State != api.StateDegraded || status.Reason.Code != api.CodeAPIServerUnreachable {
						n.failf("the status is %+v, %v", status, err)
					}
				}
				n.setAPI(false)
				n.wait(time.Minute)
				wantTrouble()
				end := hinder(n)
				wantTrouble()

				end()
				n.setAPI(true)
				n.wait(2 * time.Second)
				if status, err := n.agent.serveStatus(n.t.Context(), struct{}{}); !status.Well {
					n.failf("after the outage the status is %+v, %v", status, err)
				}
			})
		})
	}
}
