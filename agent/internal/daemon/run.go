package daemon

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"runtime/debug"
	"strings"
	"sync"
	"time"

	sd "github.com/coreos/go-systemd/v22/daemon"
	"go.uber.org/zap"

	"github.com/kubelet-agent/kubelet-agent/agent/internal/cluster"
	"github.com/kubelet-agent/kubelet-agent/agent/internal/control"
	"github.com/kubelet-agent/kubelet-agent/agent/internal/forecast"
	"github.com/kubelet-agent/kubelet-agent/agent/internal/observe"
	"github.com/kubelet-agent/kubelet-agent/agent/internal/report"
	"github.com/kubelet-agent/kubelet-agent/agent/internal/state"
	"github.com/kubelet-agent/kubelet-agent/agent/internal/usage"
	"github.com/kubelet-agent/kubelet-agent/files"
	"github.com/kubelet-agent/kubelet-agent/internal/version"
	"github.com/kubelet-agent/kubelet-agent/internal/wake"
	"github.com/kubelet-agent/kubelet-agent/systemd"
)

const (
	daemonLock = state.RunDir + "/daemon.lock"
	bootIDFile = "/proc/sys/kernel/random/boot_id"

	// gcPercent is half of Go's default. The live heap is small, so a collection costs little, and
	// garbage would otherwise be much of the agent's own memory.
	gcPercent = 50
)

// Run puts the daemon together on the real node, and works until ctx ends.
func Run(ctx context.Context, o Options, log *zap.Logger) error {
	if err := o.Check(); err != nil {
		return err
	}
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

	bootID, err := readBootID()
	if err != nil {
		return err
	}

	debug.SetGCPercent(gcPercent)
	manager := systemd.New()
	defer manager.Close()
	woken, sources := wake.NewSignal(), observe.Machine(manager)
	client := cluster.New(log, woken.Send)
	reporter := report.New(client, log, state.File{FS: sources.FS, Path: historyFile, ReadOnly: o.ObserveOnly})
	monitor := forecast.NewMonitor(log, woken.Send)
	sampler := usage.NewMonitor(log, state.File{FS: sources.FS, Path: usageFile, ReadOnly: o.ObserveOnly}, woken.Send)
	d := newDaemon(parts{
		log: log, bootID: bootID, woken: woken, notify: notify,
		sources: sources, systemd: manager, cluster: client, reporter: reporter, forecast: monitor, usage: sampler,
	}, o)
	defer d.observer.Close()
	log.Info("kubelet-agent " + version.String() + " has started")

	ctx, cancel := context.WithCancel(ctx)
	var background sync.WaitGroup
	defer background.Wait()
	defer cancel() // or a panic in the loop would wait here for the watchdog
	background.Go(func() { client.Run(ctx) })
	background.Go(func() { reporter.Run(ctx) })
	background.Go(func() { monitor.Run(ctx) })
	background.Go(func() { sampler.Run(ctx, d.record) })
	if timeout, err := sd.SdWatchdogEnabled(false); err == nil && timeout > 0 {
		background.Go(func() { d.feedWatchdog(ctx, timeout) })
	}

	// Neither server is worth a node: without them the agent still heals.
	commands := http.NewServeMux()
	StatusMethod.Handle(commands, d.serveStatus)
	ModeMethod.Handle(commands, d.serveMode)
	ApplyMethod.Handle(commands, d.serveApply)
	UsageMethod.Handle(commands, d.serveUsage)
	background.Go(func() {
		if err := serve(ctx, commands, func() (net.Listener, error) { return control.Listen(control.Socket) }); err != nil {
			log.Error("the commands status, apply and usage will not work", zap.Error(err))
		}
	})
	if o.MetricsAddress != "" {
		background.Go(func() {
			if err := serve(ctx, d.metricsHandler(), func() (net.Listener, error) { return net.Listen("tcp", o.MetricsAddress) }); err != nil {
				log.Error("metrics will not be served", zap.Error(err))
			}
		})
	}

	d.loop(ctx)
	return nil
}

func readBootID() (string, error) {
	id, err := os.ReadFile(bootIDFile)
	if err != nil {
		return "", fmt.Errorf("learning which boot this is: %w", err)
	}
	return strings.TrimSpace(string(id)), nil
}

// notify does nothing outside a unit. Inside one, if a message is lost systemd
// restarts the agent, which is all that could be done about it.
func notify(message string) { _, _ = sd.SdNotify(false, message) }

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
