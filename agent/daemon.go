package agent

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"strings"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/kubelet-agent/kubelet-agent/agent/internal/apply"
	"github.com/kubelet-agent/kubelet-agent/agent/internal/cluster"
	"github.com/kubelet-agent/kubelet-agent/agent/internal/control"
	"github.com/kubelet-agent/kubelet-agent/agent/internal/heal"
	"github.com/kubelet-agent/kubelet-agent/agent/internal/report"
	"github.com/kubelet-agent/kubelet-agent/agent/internal/state"
	"github.com/kubelet-agent/kubelet-agent/files"
	"github.com/kubelet-agent/kubelet-agent/internal/version"
	"github.com/kubelet-agent/kubelet-agent/internal/wake"
	"github.com/kubelet-agent/kubelet-agent/systemd"
)

const (
	daemonLock  = state.RunDir + "/daemon.lock"
	holdFile    = state.Dir + "/hold.json"
	targetFile  = state.Dir + "/cluster.json"
	historyFile = state.Dir + "/history.json"
	bootIDFile  = "/proc/sys/kernel/random/boot_id"
)

// run puts the daemon together, and works until ctx ends.
func run(ctx context.Context, o runOptions, log *zap.Logger) error {
	if err := os.MkdirAll(state.RunDir, 0o755); err != nil {
		return err
	}
	unlock, err := files.TryLock(daemonLock)
	if errors.Is(err, files.ErrLocked) {
		return errors.New("another agent is running on this node")
	}
	if err != nil {
		return err
	}
	defer unlock()

	manager := systemd.New()
	defer manager.Close()
	d, err := newDaemon(o, log, manager)
	if err != nil {
		return err
	}
	defer d.applier.Close()
	defer d.healer.Close()
	log.Info("kubelet-agent " + version.String() + " has started")

	ctx, cancel := context.WithCancel(ctx)
	var background sync.WaitGroup
	defer background.Wait()
	defer cancel() // or a panic in the loop would wait here for the watchdog
	background.Go(func() { d.cluster.Run(ctx) })
	background.Go(func() { d.reporter.Run(ctx) })

	// Neither server is worth a node: without them the agent still heals.
	commands := http.NewServeMux()
	statusMethod.Handle(commands, d.serveStatus)
	stanceMethod.Handle(commands, d.serveStance)
	applyMethod.Handle(commands, d.serveApply)
	background.Go(func() {
		if err := serve(ctx, commands, func() (net.Listener, error) { return control.Listen(control.Socket) }); err != nil {
			log.Error("the commands status and apply will not work", zap.Error(err))
		}
	})
	if o.metricsAddress != "" {
		background.Go(func() {
			if err := serve(ctx, d.metrics.handler(), func() (net.Listener, error) { return net.Listen("tcp", o.metricsAddress) }); err != nil {
				log.Error("metrics will not be served", zap.Error(err))
			}
		})
	}

	d.loop(ctx)
	return nil
}

func newDaemon(o runOptions, log *zap.Logger, manager *systemd.Client) (*daemon, error) {
	bootID, err := os.ReadFile(bootIDFile)
	if err != nil {
		return nil, fmt.Errorf("learning which boot this is: %w", err)
	}
	stored := func(path string) state.File { return state.File{Path: path, ReadOnly: o.observeOnly} }
	d := &daemon{
		log:         log,
		bootID:      strings.TrimSpace(string(bootID)),
		observeOnly: o.observeOnly,
		hold:        hold{file: stored(holdFile), log: log},
		target:      targetMemory{file: stored(targetFile), log: log},
		systemd:     manager,
		woken:       wake.NewSignal(),
		tasks:       make(chan func(context.Context)),
	}
	d.metrics = newMetrics(d.latest.Load)
	d.cluster = cluster.New(log, d.woken.Send)
	d.reporter = report.New(d.cluster, log, stored(historyFile))
	d.applier, err = apply.New(apply.Config{
		Systemd: manager, Log: log, Wake: d.woken.Send, Record: d.record, Refresh: d.cluster.Refresh,
		ObserveOnly: o.observeOnly, Settle: o.settle, GateTimeout: o.gateTimeout,
	})
	if err != nil {
		return nil, err
	}
	d.healer, err = heal.New(heal.Config{
		Systemd: manager, Log: log, Wake: d.woken.Send, Record: d.record,
		ObserveOnly: o.observeOnly, StuckAfter: o.stuckAfter, UnresponsiveAfter: o.unresponsiveAfter, LeaveAlone: o.leaveAlone,
		Lock: apply.Lock,
	})
	if err != nil {
		d.applier.Close()
		return nil, err
	}
	return d, nil
}

// serve answers requests until ctx ends.
func serve(ctx context.Context, handler http.Handler, listen func() (net.Listener, error)) error {
	listener, err := listen()
	if err != nil {
		return err
	}
	server := &http.Server{Handler: handler, ReadHeaderTimeout: 10 * time.Second, IdleTimeout: 2 * time.Minute}
	defer context.AfterFunc(ctx, func() { _ = server.Close() })()
	if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}
