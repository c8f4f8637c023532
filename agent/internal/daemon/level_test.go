package daemon

import (
	"context"
	"encoding/json"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubelet-agent/kubelet-agent/agent/internal/state"
	"github.com/kubelet-agent/kubelet-agent/agent/internal/txn"
	"github.com/kubelet-agent/kubelet-agent/agent/internal/txn/store"
	"github.com/kubelet-agent/kubelet-agent/api"
	"github.com/kubelet-agent/kubelet-agent/systemd"
)

const (
	bootLevelPath    = state.RunDir + "/log-level.json"
	durableLevelPath = state.Dir + "/log-level.json"

	// debugLevel is no revision's.
	debugLevel = 10
	levelLasts = 10 * time.Minute
)

var withGPU = []corev1.Pod{requesting("nvidia.com/gpu", "1", metav1.ObjectMeta{Namespace: "ml", Name: "train"})}

// askLevel puts a request on the Node. The zero request removes it.
func (n *node) askLevel(r api.LogLevelRequest) {
	n.server.Node = n.server.Node.DeepCopy()
	n.server.Node.Annotations = map[string]string{api.AnnotationLogLevel: r.String()}
	n.connect()
}

// levelRequest is made by an admin whose clock is that far ahead.
func levelRequest(level int32, duration, ahead time.Duration) api.LogLevelRequest {
	return api.LogLevelRequest{Level: level, Seconds: int32(duration.Seconds()), Until: time.Now().Add(duration + ahead).UTC()}
}

func (n *node) raise() {
	n.t.Helper()
	n.askLevel(levelRequest(debugLevel, levelLasts, 0))
	n.settle()
	n.wantLevel(debugLevel, api.LogLevelInForce)
}

func (n *node) wantLevel(level int, phase api.LogLevelPhase, words ...string) {
	n.t.Helper()
	status := n.status.LogLevel
	if n.process == nil || int(n.process.Logging.Verbosity) != level || status.Phase != phase {
		n.failf("want --v=%d and %q; kubelet is %+v", level, phase, n.process)
	}
	for _, word := range words {
		if !strings.Contains(status.Waiting+status.Failure, word) {
			n.failf("the log level's status lacks %q", word)
		}
	}
}

func (n *node) setPods(pods []corev1.Pod) {
	n.server.Pods = pods
	n.connect()
}

func (n *node) setHold(held bool) {
	n.server.State.Held = held
	n.connect()
}

func TestLevelExpiresIsNotAppliedAgainAndLeavesNothing(t *testing.T) {
	for _, command := range []string{withConfig, withDir, strings.Replace(withDir, " --v=2", "", 1)} {
		for _, spec := range []string{"", "{}", numbered(3, static+limitsTasks)} {
			onNode(t, command, func(n *node) {
				var name string
				if spec != "" {
					name = n.apply(spec)
				}
				usual, runs, files := int(n.process.Logging.Verbosity), n.runs, n.agentFiles()
				n.judge = func() {
					if s := n.status; s.Current != name || s.State == api.StateDegraded || s.Failed.Revision != "" {
						n.failf("the level shows in the revision's state")
					}
				}
				n.raise()
				if writes := slices.DeleteFunc(n.operationsOf(func() { n.startAgent(); n.wait(9 * time.Minute) }), isRead); len(writes) > 0 {
					n.failf("at rest with a level: %q", writes)
				}
				n.wantLevel(debugLevel, api.LogLevelInForce)
				n.wait(time.Minute)
				n.startAgent()
				n.wait(time.Hour)
				n.wantLevel(usual, api.LogLevelEnded)
				n.wantRuns(runs, 2)

				n.askLevel(api.LogLevelRequest{})
				n.settle()
				if n.wantLevel(usual, ""); !slices.Equal(n.agentFiles(), files) {
					n.failf("the files were %q, and are %q", files, n.agentFiles())
				}
			})
		}
	}
}

func TestLevelExpiresWithNoAPIServerBeforeOrAfterAReboot(t *testing.T) {
	for _, spec := range []string{"", numbered(3, "")} {
		for off, wantRuns := range map[time.Duration]int{time.Minute: 2, levelLasts: 1} {
			onNode(t, withDir, func(n *node) {
				if spec != "" {
					n.apply(spec)
				}
				usual, runs, end := int(n.process.Logging.Verbosity), n.runs+1, time.Now().Add(levelLasts)
				n.raise()
				n.setAPI(false)
				n.stopAgent()
				n.wait(off)
				n.cutPower(false, true)
				if n.wait(10 * time.Second); off < levelLasts {
					n.wantLevel(debugLevel, api.LogLevelInForce)
					n.wait(time.Until(end) + 10*time.Second)
				}
				n.wantLevel(usual, api.LogLevelEnded)
				n.setAPI(true)
				n.wait(time.Hour)
				n.wantRuns(runs, wantRuns)
				if n.wantStatus(n.server.State.Desired.Revision, api.StateDone, ""); n.status.LogLevel.Failure != "" {
					n.failf("the expiry counts as a failure")
				}
			})
		}
	}
}

func TestPrepareLeavesOutALevelThatHasExpiredWithNoDaemon(t *testing.T) {
	onNode(t, withConfig, func(n *node) {
		n.raise()
		n.stopAgent()
		for _, want := range []int{debugLevel, baseNumber} {
			n.systemd.queue(systemd.JobRestart)
			n.wait(levelLasts)
			n.wantLevel(want, api.LogLevelInForce) // the last that the agent said
		}
	})
}

func TestNoClockMakesALevelLastLonger(t *testing.T) {
	onNode(t, withConfig, func(n *node) {
		n.askLevel(levelRequest(debugLevel, levelLasts, 72*time.Hour))
		n.wait(levelLasts - time.Second)
		n.wantLevel(debugLevel, api.LogLevelInForce)
		n.wait(time.Minute)
		n.cutPower(false, true)
		n.wait(time.Minute)
		n.wantLevel(baseNumber, api.LogLevelEnded)

		n.askLevel(levelRequest(debugLevel, levelLasts, -time.Hour))
		n.settle()
		n.wantLevel(baseNumber, api.LogLevelEnded, "this node's clock says")
		n.askLevel(levelRequest(debugLevel, 25*time.Hour, 0))
		n.settle()
		n.wantLevel(baseNumber, api.LogLevelEnded, "24 hours")

		// Virtual time cannot go back, so the stored times go forward.
		setClockBack := func() {
			for _, path := range []string{bootLevelPath, durableLevelPath} {
				n.disk.put(path, strings.ReplaceAll(n.disk.get(path), `"2000-`, `"2001-`))
			}
		}
		n.raise()
		n.setAPI(false)
		setClockBack()
		n.startAgent()
		n.wait(levelLasts + time.Minute)
		n.wantLevel(baseNumber, api.LogLevelEnded)

		n.setAPI(true)
		n.raise()
		n.setAPI(false)
		setClockBack()
		n.boot(true)
		n.wait(10 * time.Second)
		n.wantLevel(baseNumber, api.LogLevelEnded)
	})
}

func TestLevelIsExtendedReplacedAndWithdrawn(t *testing.T) {
	onNode(t, withConfig, func(n *node) {
		n.apply(numbered(3, ""))
		runs := n.runs
		n.askLevel(levelRequest(3, time.Minute, 0)) // the revision's own
		n.settle()
		n.wantLevel(3, api.LogLevelInForce)
		n.wait(time.Minute)
		n.wantRuns(runs, 0)

		for range 3 {
			n.raise()
			n.wait(levelLasts / 2)
		}
		n.wantRuns(runs, 1)
		for _, level := range []int{7, 3, 0} {
			n.askLevel(levelRequest(int32(level), levelLasts, 0))
			n.settle()
			n.wantLevel(level, api.LogLevelInForce)
		}
		n.askLevel(api.LogLevelRequest{})
		n.settle()
		n.wantLevel(3, "")
		n.wantRuns(runs, 5)
	})
}

func TestLevelStaysAboveAChangeAndItsRollback(t *testing.T) {
	onNode(t, withDir, func(n *node) {
		n.apply(numbered(3, ""))
		n.raise()
		name := n.apply(numbered(4, static))
		n.wantLevel(debugLevel, api.LogLevelInForce)
		n.ask(numbered(5, fatal))
		n.settle()
		n.wantLevel(debugLevel, api.LogLevelInForce)
		n.wait(levelLasts)
		n.wantLevel(4, api.LogLevelEnded)
		n.wantRunning(4)
		n.wantStatus(name, api.StateDegraded, api.CodeRolledBack)
	})
}

func TestLevelExpiresWhileARevisionWaitsForItsDrain(t *testing.T) {
	onNode(t, withConfig, func(n *node) {
		n.raise()
		n.drains = false
		name := n.ask(numbered(4, static))
		n.reach(txn.Draining)
		n.judge = func() {
			if !n.status.DesiredDrain.WantsDrain() {
				n.failf("the drain was released")
			}
		}
		n.wait(levelLasts)
		n.wantLevel(baseNumber, api.LogLevelEnded)
		n.wantStatus("", api.StateWorking, api.CodeDraining)
		n.drains, n.judge = true, nil
		n.settle()
		n.wantStatus(name, api.StateDone, "")
	})
}

func TestLevelThatFailsBlamesNoRevision(t *testing.T) {
	for want, fault := range map[string]func(*node){
		"the fatal error": func(n *node) {
			n.broken = true
			n.reach(txn.Confirming)
			n.broken = false
		},
		"rebooted": func(n *node) {
			n.reach(txn.Gating)
			n.cutPower(false, true)
		},
		"kept exiting": func(n *node) {
			n.settle()
			n.breakKubelet()
			n.await("the level's end", func() bool { return n.status.LogLevel.Failure != "" })
			n.broken = false
		},
		"no space left": func(n *node) {
			n.failOn(syscall.ENOSPC, "create /var")
			n.await("the refusal", func() bool { return n.status.LogLevel.Failure != "" })
			n.before = nil
		},
	} {
		onNode(t, withConfig, func(n *node) {
			name := n.apply(numbered(3, ""))
			n.askLevel(levelRequest(debugLevel, levelLasts, 0))
			fault(n)
			n.wait(5 * time.Minute)
			n.wantLevel(3, api.LogLevelEnded, want)
			n.wantStatus(name, api.StateDone, "")
		})
	}
}

func TestLevelCostsNeitherPodsNorTheNode(t *testing.T) {
	for want, obstruct := range map[string]func(n *node, on bool){
		"ml/train holds a device": func(n *node, on bool) { n.setPods(map[bool][]corev1.Pod{true: withGPU}[on]) },
		"the CA is gone":          func(n *node, on bool) { n.forecast.obstacles = map[bool][]api.Finding{true: trap}[on] },
		"the pool asks for a drain": func(n *node, on bool) {
			n.server.State.Disruption = api.DisruptionDrain
			n.setPods(map[bool][]corev1.Pod{true: {{}}}[on])
		},
	} {
		onNode(t, withConfig, func(n *node) {
			name, runs := n.apply(numbered(3, "")), n.runs
			obstruct(n, true)
			n.askLevel(levelRequest(debugLevel, levelLasts, 0))
			n.settle()
			n.wantLevel(3, api.LogLevelEnded, "was refused", want)

			obstruct(n, false)
			n.raise()
			obstruct(n, true)
			n.wait(levelLasts)
			n.setAPI(false) // What was known of the pods still holds.
			n.startAgent()
			n.wait(time.Minute)
			n.wantLevel(debugLevel, api.LogLevelEnding, want)
			n.setAPI(true)
			n.settle()
			code := api.CodeDrainBlocked
			if n.forecast.obstacles != nil {
				code = api.CodeRestartAtRisk
			}
			n.wantStatus(name, api.StateDegraded, code, want)
			n.wantRuns(runs, 1)

			obstruct(n, false)
			n.wait(time.Minute)
			n.wantLevel(3, api.LogLevelEnded)
			if n.wantStatus(name, api.StateDone, ""); n.status.DesiredDrain != "" {
				n.failf("the node was drained")
			}
		})
	}
}

func TestRevisionThatRemovesAnObstacleDoesNotVouchForTheEndOfALevel(t *testing.T) {
	onNode(t, withConfig, func(n *node) {
		n.raise()
		n.forecast.obstacles, n.drains = trap, false
		n.wait(levelLasts)
		n.forecast.curedBy = n.ask(numbered(4, static))
		n.wait(time.Minute)
		n.wantStatus("", api.StateWorking, api.CodeDraining)
		n.wantLevel(debugLevel, api.LogLevelEnding, "the CA is gone")
	})
}

func TestLevelRespectsAHoldAndAStop(t *testing.T) {
	onNode(t, withConfig, func(n *node) {
		n.apply(numbered(3, ""))
		n.setHold(true)
		n.askLevel(levelRequest(debugLevel, levelLasts, 0))
		n.wait(time.Minute)
		n.wantLevel(3, api.LogLevelApplying, api.AnnotationHold)
		n.setHold(false)
		n.settle()
		n.setHold(true)
		n.wait(levelLasts)
		n.wantLevel(debugLevel, api.LogLevelEnding, api.AnnotationHold)
		n.setHold(false)
		if n.step(); n.status.LogLevel.Waiting != "" {
			n.failf("the hold is named after its end")
		}
		n.settle()
		n.wantLevel(3, api.LogLevelEnded)

		n.raise()
		runs := n.runs
		n.stopped = true
		n.systemd.queue(systemd.JobStop)
		n.wait(levelLasts)
		n.stopped = false
		n.systemd.queue(systemd.JobStart)
		n.wait(time.Minute)
		n.wantLevel(3, api.LogLevelEnded)
		n.wantRuns(runs, 1)
	})
}

func TestReleasedFormatShowsNothingOfALevel(t *testing.T) {
	onNode(t, withConfig, func(n *node) {
		n.apply(numbered(3, ""))
		before := n.disk.get(store.DurablePath)
		n.judge = func() {
			if n.disk.get(store.DurablePath) != before || n.disk.get(bootRecordPath) != before {
				n.failf("the record is now %s", n.disk.get(bootRecordPath))
			}
		}
		n.raise()
		var format state.Format
		if err := json.Unmarshal([]byte(n.disk.get(durableLevelPath)), &format); err != nil || format.Version != 1 {
			n.failf("the level's file has version %d: %v", format.Version, err)
		}

		// A released agent restarts kubelet without the level, and leaves the level's file as it is.
		n.stopAgent()
		level := n.disk.get(bootLevelPath)
		n.disk.erase(bootLevelPath)
		n.systemd.queue(systemd.JobRestart)
		n.wait(time.Minute)
		n.wantLevel(3, api.LogLevelInForce)
		n.disk.put(bootLevelPath, level)
		n.startAgent()
		n.step()
		n.wantLevel(3, api.LogLevelApplying)
		n.settle()
		n.wantLevel(debugLevel, api.LogLevelInForce)
		n.wait(levelLasts)
	})
}

func TestDamagedLevelEndsAndKeepsTheRevision(t *testing.T) {
	for _, content := range []string{"{", `{"version":2}`} {
		onNode(t, withConfig, func(n *node) {
			name := n.apply(numbered(3, ""))
			n.raise()
			n.setAPI(false)
			n.disk.put(bootLevelPath, content)
			n.startAgent()
			n.wait(20 * time.Second)
			if n.wantLevel(3, ""); n.status.Current != name {
				n.failf("the revision was lost")
			}
		})
	}
}

func TestUninstallEndsALevel(t *testing.T) {
	onNode(t, withDir, func(n *node) {
		n.raise()
		node := n.agent.node
		n.stopAgent()
		n.systemd.stopAtOnce() // the lab sees to a running kubelet's restart
		if err := node.Uninstall(context.Background()); err != nil || n.agentFiles() != nil {
			n.failf("%v; files %q", err, n.agentFiles())
		}
	})
}

func TestRevisionThatComesWithALevelIsPreflightedWithItsOwnFacts(t *testing.T) {
	for _, heldBack := range []bool{false, true} {
		onNode(t, withConfig, func(n *node) {
			if heldBack {
				n.forecast.obstacles = trap
				n.ask("kubeletConfig: {podLogsDir: /data}")
				n.wait(time.Minute)
				n.forecast.obstacles = nil
			} else {
				n.ask("kubeletConfig: {podLogsDir: /data}")
			}
			n.disk.put("/data/orders.db", "")
			n.askLevel(levelRequest(debugLevel, levelLasts, 0))
			n.wait(time.Minute)
			n.wantStatus("", api.StateDegraded, api.CodePreflightFailed, "/data/orders.db")
			n.wantLevel(debugLevel, api.LogLevelInForce)
		})
	}
}

func TestLevelHasNotEndedWhileABrokenBaseConfigKeepsItsFiles(t *testing.T) {
	onNode(t, withConfig, func(n *node) {
		n.apply(numbered(3, ""))
		n.raise()
		n.edit(basePath, "{")
		n.wait(levelLasts)
		n.systemd.queue(systemd.JobRestart)
		n.wait(time.Minute)
		n.wantLevel(debugLevel, api.LogLevelEnding)
		n.edit(basePath, baseConfig)
		n.wait(time.Minute)
		n.wantLevel(3, api.LogLevelEnded)
	})
}

func TestOverdueLevelDegradesTheNodeAndStopsNoRevision(t *testing.T) {
	onNode(t, withConfig, func(n *node) {
		name := n.apply(numbered(3, ""))
		n.raise()
		n.server.State.Disruption = api.DisruptionDrain
		n.setPods([]corev1.Pod{{}})
		n.wait(levelLasts)
		n.wantStatus(name, api.StateDegraded, api.CodeDrainBlocked, "temporary log level")
		n.apply(numbered(4, ""))
		n.wantLevel(4, api.LogLevelEnded)
	})
}

func TestEndOfALevelKnowsOfAPodThatCameBeforeAnOutage(t *testing.T) {
	onNode(t, withConfig, func(n *node) {
		n.raise()
		n.setPods(withGPU)
		n.wait(levelLasts / 2)
		n.setAPI(false)
		n.wait(levelLasts)
		n.wantLevel(debugLevel, api.LogLevelEnding, "ml/train")
	})
}

// unlistedPods is an API server that answers all but the list of pods.
type unlistedPods struct{ *node }

func (unlistedPods) Refresh() {}

func TestEndOfALevelWaitsForThePodsWhileTheAPIServerIsThere(t *testing.T) {
	onNode(t, withConfig, func(n *node) {
		n.raise()
		n.tweak = func(p *parts) { p.cluster = unlistedPods{n} }
		n.startAgent()
		n.wait(levelLasts + time.Minute)
		n.wantLevel(debugLevel, api.LogLevelEnding, "has not listed")
		n.Refresh()
		n.wait(time.Minute)
		n.wantLevel(baseNumber, api.LogLevelEnded)
	})
}

func TestFullDiskThatRefusedALevelDoesNotFailARevisionLater(t *testing.T) {
	onNode(t, withConfig, func(n *node) {
		n.drains = false
		name := n.ask(numbered(4, static))
		n.reach(txn.Draining)
		n.failOn(syscall.ENOSPC, "create /var")
		n.askLevel(levelRequest(debugLevel, levelLasts, 0))
		n.wait(time.Minute)
		n.wantLevel(baseNumber, api.LogLevelEnded, "no space left")
		n.before, n.drains = nil, true
		n.settle()
		n.wantStatus(name, api.StateDone, "")
	})
}

func TestLevelEndsOnAFullDisk(t *testing.T) {
	for _, last := range []int{3, 4} {
		onNode(t, withDir, func(n *node) {
			n.apply(numbered(3, ""))
			n.raise()
			n.apply(numbered(last, ""))
			n.startAgent()
			n.settle()
			n.failOn(syscall.ENOSPC, "create /var", "create /etc")
			n.wait(levelLasts)
			n.wantLevel(last, api.LogLevelEnded)
		})
	}
}

func TestChangeOfLevelFromBeforeADowngradeBringsBackNoRevision(t *testing.T) {
	onNode(t, withConfig, func(n *node) {
		n.apply(numbered(3, ""))
		n.askLevel(levelRequest(debugLevel, levelLasts, 0))
		n.reach(txn.Gating)
		level := n.disk.get(bootLevelPath)
		n.askLevel(api.LogLevelRequest{})
		n.settle()
		name := n.apply(numbered(4, ""))

		// A released agent would have left the file as it was.
		n.stopAgent()
		n.askLevel(api.LogLevelRequest{})
		n.disk.put(bootLevelPath, level)
		n.systemd.queue(systemd.JobRestart)
		n.wait(time.Minute)
		n.wantRunning(4)
		n.startAgent()
		n.settle()
		n.wantLevel(4, "")
		n.wantStatus(name, api.StateDone, "")
	})
}
