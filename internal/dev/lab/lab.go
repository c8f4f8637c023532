// Package lab runs a real Kubernetes cluster on one Linux machine: etcd and the
// control plane as plain processes, and nodes that boot systemd, containerd and
// kubelet under systemd-nspawn, or on request in a virtual machine.
//
// Every namespace, mount and loop device of a lab belongs to one of its
// processes and goes when that process does. What remains (cgroups and a
// directory) is recorded in the directory, so [Down] needs nothing else after a crash.
//
// Only cmd/lab, the demo and tests may import it.
package lab

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"sync"

	"golang.org/x/sync/errgroup"
	"k8s.io/client-go/kubernetes"
)

// DefaultKubernetes is the version that a lab runs unless told otherwise.
const DefaultKubernetes = "1.34.3"

// OldestKubernetes is the version in OpenShift 4.12, the oldest that is tested.
const OldestKubernetes = "1.25.3"

// Options describes a lab. The zero value starts only etcd and an API server.
type Options struct {
	// Kubernetes is the control plane's version, and the default for nodes.
	Kubernetes string `json:"kubernetes"`
	// System is what all the nodes run.
	System System `json:"system"`
	// Nodes are booted at once; [Lab.AddNode] adds more. The scheduler and the
	// controller manager start with the first node.
	Nodes []NodeSpec `json:"nodes"`
	// OpenShift installs OpenShift's CRDs and pools, and marks every node as
	// the Machine Config Operator leaves it when it is done.
	OpenShift bool `json:"openshift"`
	// Product installs kubelet-agent from deploy/.
	Product bool `json:"product"`
	// LimitCriticalPods has the API server do as GKE's does: it admits a pod of a
	// critical priority class only in a namespace that has a quota for that class.
	LimitCriticalPods bool `json:"limitCriticalPods"`
	// NoAudit turns off the log behind [Lab.Writes], which a benchmark should not pay for.
	NoAudit bool `json:"noAudit"`
}

func (o Options) withDefaults() Options {
	o.System = cmp.Or(o.System, DefaultSystem)
	o.Kubernetes = cmp.Or(o.Kubernetes, debianReleases[o.System].onlyKubernetes, DefaultKubernetes)
	return o
}

// Lab is a running cluster. Any number of processes may open the same one.
type Lab struct {
	Name    string
	Options Options
	// Client has an administrator's rights, and works from outside the lab's network too.
	Client kubernetes.Interface
	// Progress receives a line for each slow step.
	Progress io.Writer

	dir       string
	authority *authority
}

// ErrNotRunning is the error of [Open] when there is no such lab.
var ErrNotRunning = errors.New("not running")

// validName keeps names usable in paths, cgroups and host names.
var validName = regexp.MustCompile(`^[a-z0-9]([-a-z0-9]{0,48}[a-z0-9])?$`)

func checkName(kind, name string) error {
	if !validName.MatchString(name) {
		return fmt.Errorf("%q cannot name a %s: use up to 50 lower-case letters, digits and inner dashes", name, kind)
	}
	return nil
}

// DefaultName is the lab that LAB_NAME selects.
func DefaultName() string { return cmp.Or(os.Getenv("LAB_NAME"), "default") }

func stateDir(name string) string { return filepath.Join("/var/lib/kubelet-agent-lab", name) }

func newLab(name string, progress io.Writer) (*Lab, error) {
	if err := errors.Join(CheckHost(), checkName("lab", name)); err != nil {
		return nil, err
	}
	return &Lab{Name: name, Progress: &lineWriter{w: progress}, dir: stateDir(name)}, nil
}

// Up starts a lab, and returns when all its nodes and pods are Ready. If it
// fails, it leaves nothing behind.
func Up(ctx context.Context, name string, options Options, progress io.Writer) (*Lab, error) {
	l, err := newLab(name, progress)
	if err != nil {
		return nil, err
	}
	l.Options = options.withDefaults()
	if err := errors.Join(l.Options.System.Check(), l.Options.System.checkKubelet(l.Options.Kubernetes)); err != nil {
		return nil, err
	}
	if err := l.prepare(ctx); err != nil {
		return nil, err
	}
	if err := os.MkdirAll(filepath.Dir(l.dir), 0o700); err != nil {
		return nil, err
	}
	if err := os.Mkdir(l.dir, 0o700); errors.Is(err, fs.ErrExist) {
		return nil, fmt.Errorf("the lab %q exists: remove it with 'lab down', or choose another LAB_NAME", name)
	} else if err != nil {
		return nil, err
	}
	if err := l.start(ctx); err != nil {
		return nil, errors.Join(err, Down(name))
	}
	return l, nil
}

func (l *Lab) start(ctx context.Context) error {
	l.sayf("starting etcd and the API server of Kubernetes %s", l.Options.Kubernetes)
	if err := l.startNetwork(ctx); err != nil {
		return err
	}
	if err := l.writeCredentials(); err != nil {
		return err
	}
	group, groupCtx := errgroup.WithContext(ctx)
	group.Go(func() error { return l.startControlPlane(groupCtx) })
	group.Go(l.writeProductImage)
	if err := group.Wait(); err != nil {
		return err
	}
	if l.Options.OpenShift {
		if err := l.imitateOpenShift(ctx); err != nil {
			return err
		}
	}
	if err := l.addNodes(ctx); err != nil {
		return err
	}
	if l.Options.Product {
		if err := l.InstallProduct(ctx); err != nil {
			return err
		}
	}
	return writeJSON(l.path("lab.json"), l.Options) // This comes last, because it marks the lab as complete.
}

func (l *Lab) addNodes(ctx context.Context) error {
	group, ctx := errgroup.WithContext(ctx)
	for _, spec := range l.Options.Nodes {
		n, err := l.reserveNode(spec) // in order, so that names and addresses are the same every time
		if err != nil {
			return errors.Join(err, group.Wait())
		}
		group.Go(func() error { return n.create(ctx) })
	}
	return group.Wait()
}

// Open finds a lab that [Up] has started.
func Open(name string, progress io.Writer) (*Lab, error) {
	l, err := newLab(name, progress)
	if err != nil {
		return nil, err
	}
	if err := readJSON(l.path("lab.json"), &l.Options); err != nil || l.network().pid() == 0 {
		return nil, fmt.Errorf("the lab %q is %w", name, ErrNotRunning)
	}
	l.Options = l.Options.withDefaults() // an older checkout may have started it
	if l.authority, err = loadAuthority(l.path("pki", "ca.pem")); err != nil {
		return nil, err
	}
	return l, l.connect()
}

// Down removes whatever exists of a lab, in whatever state it is.
func Down(name string) error {
	l, err := newLab(name, io.Discard)
	if err != nil {
		return err
	}
	nodes, err := l.Nodes()
	errs := []error{err}
	for _, n := range nodes {
		errs = append(errs, n.PowerCut())
	}
	for _, process := range recordedProcesses(l.dir) {
		errs = append(errs, process.kill())
	}
	if err := errors.Join(errs...); err != nil {
		return fmt.Errorf("removing the lab %q, whose records stay in %s: %w", name, l.dir, err)
	}
	return os.RemoveAll(l.dir)
}

func (l *Lab) path(parts ...string) string {
	return filepath.Join(append([]string{l.dir}, parts...)...)
}

func (l *Lab) sayf(format string, args ...any) { fmt.Fprintf(l.Progress, "lab: "+format+"\n", args...) }

// lineWriter lets nodes that start side by side share one writer.
type lineWriter struct {
	mu sync.Mutex
	w  io.Writer
}

func (w *lineWriter) Write(p []byte) (int, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.w.Write(p)
}
