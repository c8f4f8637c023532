package labtest

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/kubelet-agent/kubelet-agent/internal/dev/lab"
)

// Lab is the package's lab, bound to one test.
type Lab struct {
	// Config, Client and Dynamic have an administrator's rights, and no rate limit.
	Config  *rest.Config
	Client  kubernetes.Interface
	Dynamic dynamic.Interface
	// Raw has the methods that return errors.
	Raw *lab.Lab

	t testing.TB
}

// ctx is not the test's own, which has ended by the time its clean-ups run.
var ctx = context.Background()

// Get returns the package's lab. Where none can run it skips the test, or with
// CI=true fails it. A subtest calls it again for itself.
func Get(t testing.TB) *Lab {
	t.Helper()
	if errAbsent != nil {
		skip(t, errAbsent)
	}
	return Wrap(t, shared)
}

// Wrap is [Get] for a lab that the test has started itself.
func Wrap(t testing.TB, raw *lab.Lab) *Lab {
	t.Helper()
	l := &Lab{Raw: raw, Client: raw.Client, t: t}
	var err error
	l.Config, err = raw.RESTConfig()
	l.must(err)
	l.Dynamic, err = dynamic.NewForConfig(l.Config)
	l.must(err)
	return l
}

func (l *Lab) must(err error) {
	l.t.Helper()
	if err != nil {
		l.t.Fatal(err)
	}
}

// TryKubectl returns kubectl's standard output, trimmed. An error quotes its standard error.
func (l *Lab) TryKubectl(args ...string) (string, error) {
	out, err := lab.Output(l.Raw.Kubectl(ctx, args...))
	return strings.TrimSpace(out), err
}

// Kubectl returns kubectl's standard output, trimmed.
func (l *Lab) Kubectl(args ...string) string {
	l.t.Helper()
	out, err := l.TryKubectl(args...)
	l.must(err)
	return out
}

// TryApply returns all that "kubectl apply" prints for these manifests, warnings included.
func (l *Lab) TryApply(manifests string) (string, error) {
	return l.withManifests(manifests, "apply", "--validate=false")
}

// Apply is [Lab.TryApply] for manifests that must be admitted.
func (l *Lab) Apply(manifests string) string {
	l.t.Helper()
	out, err := l.TryApply(manifests)
	l.must(err)
	return out
}

// Delete deletes the objects in these manifests, if they exist.
func (l *Lab) Delete(manifests string) {
	l.t.Helper()
	_, err := l.withManifests(manifests, "delete", "--ignore-not-found")
	l.must(err)
}

func (l *Lab) withManifests(manifests string, args ...string) (string, error) {
	cmd := l.Raw.Kubectl(ctx, append(args, "--filename=-")...)
	cmd.Stdin = strings.NewReader(manifests)
	out, err := cmd.CombinedOutput()
	if err != nil {
		err = fmt.Errorf("kubectl %s: %w\n%s", args[0], err, out)
	}
	return string(out), err
}

var installAPI sync.Mutex // two applies at once would both try to create

// InstallAPI applies deploy/ without its workloads: the namespace, CRDs and RBAC.
func (l *Lab) InstallAPI() {
	l.t.Helper()
	installAPI.Lock()
	defer installAPI.Unlock()
	l.must(l.Raw.InstallAPI(ctx))
}

// StopAPI kills the API server until [Lab.StartAPI] or the end of the test.
func (l *Lab) StopAPI() {
	l.t.Helper()
	l.t.Cleanup(l.StartAPI)
	l.must(l.Raw.StopAPI())
}

// StartAPI returns when the API server is ready.
func (l *Lab) StartAPI() {
	l.t.Helper()
	l.must(l.Raw.StartAPI(ctx))
}

// Writes returns the requests to change an object that the API server has
// received since then, but for those to Leases.
func (l *Lab) Writes(since time.Time) []lab.Write {
	l.t.Helper()
	writes, err := l.Raw.Writes(since)
	l.must(err)
	return writes
}
