package observe

import (
	"context"
	"os/exec"
	"time"

	"github.com/kubelet-agent/kubelet-agent/agent/internal/cluster"
	"github.com/kubelet-agent/kubelet-agent/agent/internal/healthz"
	"github.com/kubelet-agent/kubelet-agent/agent/internal/host"
	"github.com/kubelet-agent/kubelet-agent/agent/internal/kubelet"
	"github.com/kubelet-agent/kubelet-agent/agent/internal/netwatch"
	"github.com/kubelet-agent/kubelet-agent/files"
	"github.com/kubelet-agent/kubelet-agent/systemd"
)

// Sources are all that an [Observer] reads from. A test replaces them to run the
// agent without root.
type Sources struct {
	FS       host.FS
	Systemd  Systemd
	Overlays *kubelet.Cache

	Now            func() systemd.Instant
	Subscribe      func(handle func(systemd.Event), units ...string) Subscription
	JobLog         func(ctx context.Context, lines int, units ...string) ([]systemd.Entry, error)
	InvocationLog  func(ctx context.Context, unit, invocationID string, lines int) ([]systemd.Entry, error)
	SyncJournal    func(ctx context.Context) error
	Healthz        func(ctx context.Context, url string) error
	AskRuntime     func(ctx context.Context, socket string) error
	FindLacks      func(kubelet.Layout) Lacks
	KubeletVersion func(ctx context.Context, binary string) string
	WatchFiles     func(wake func()) (FileWatcher, error)
	WatchNetwork   func(wake func()) (NetworkWatcher, error)
	Uplinks        func() ([]string, error)
	Processes      func(ctx context.Context, unit string) ([]uint32, error)
}

// Systemd is the part of a [systemd.Client] that reads.
type Systemd interface {
	kubelet.Units
	Walk(ctx context.Context, graph systemd.Graph, edges func(systemd.Unit) []string, roots ...string) error
	Jobs(ctx context.Context) ([]systemd.QueuedJob, error)
	SystemState(ctx context.Context) (systemd.SystemState, error)
}

// Subscription is a [systemd.Subscription].
type Subscription interface {
	Follow(units ...string)
	Close()
}

// FileWatcher is a [files.Watcher].
type FileWatcher interface {
	Watch(paths ...string) error
	Close() error
}

// NetworkWatcher is a [netwatch.Watcher].
type NetworkWatcher interface {
	State() ([]string, error)
	Close()
}

// Cluster is the part of a [cluster.Client] that reads.
type Cluster interface {
	View() cluster.View
	Refresh()
	Lease(ctx context.Context) (cluster.Lease, error)
}

// Machine returns the sources of the real node.
func Machine(client *systemd.Client) Sources {
	return Sources{
		FS: host.OS{}, Systemd: client, Overlays: &kubelet.Cache{Size: 2}, Now: systemd.Now,
		JobLog: systemd.JobLog, InvocationLog: systemd.InvocationLog, SyncJournal: systemd.SyncJournal,
		Healthz: healthz.Ask, AskRuntime: healthz.AskRuntime, FindLacks: findLacks, KubeletVersion: askVersion,
		Uplinks: netwatch.Uplinks, Processes: client.Processes,
		Subscribe: func(handle func(systemd.Event), units ...string) Subscription {
			return client.Subscribe(handle, units...)
		},
		WatchFiles:   func(wake func()) (FileWatcher, error) { return files.NewWatcher(wake) },
		WatchNetwork: func(wake func()) (NetworkWatcher, error) { return netwatch.New(wake) },
	}
}

// askVersion returns "" for a binary that does not say.
func askVersion(ctx context.Context, binary string) string {
	const timeout = 2 * time.Second // the loop waits for this
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	out, _ := exec.CommandContext(ctx, binary, "--version").Output()
	return kubelet.ParseVersion(string(out))
}
