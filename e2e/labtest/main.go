// Package labtest runs a package's tests against a lab that they share:
//
//	func TestMain(m *testing.M) { labtest.Main(m, lab.Options{Nodes: lab.Workers(1)}) }
//
//	func TestSomething(t *testing.T) {
//		node := labtest.Get(t).Node("worker-0")
//		node.Sh("systemctl restart kubelet")
//	}
//
// The tests run inside the lab's network with KUBECONFIG set, so any client or
// child process reaches the API server, nodes and pods, and nothing else.
// Methods that return no error end the test when they fail.
//
// With LAB_KEEP=1 the lab stays up, and the next run uses it as it is. Only
// tests may import this package.
package labtest

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"runtime"
	"syscall"
	"testing"

	"github.com/kubelet-agent/kubelet-agent/internal/dev/lab"
)

// insideVariable names the lab in whose network this process runs.
const insideVariable = "LABTEST_INSIDE"

var system = flag.String("system", "", fmt.Sprintf("what the nodes of the package's lab run: one of %v", lab.Systems))

// Set by [Main] before any test runs: the lab, or why there is none.
var (
	shared    *lab.Lab
	errAbsent = errors.New("TestMain has not called labtest.Main")
)

// Main starts a lab, runs the tests in a second process inside its network, and
// removes the lab however that process ends.
func Main(m *testing.M, options lab.Options) {
	flag.Parse()
	options.System = cmp.Or(lab.System(*system), options.System)
	switch name := os.Getenv(insideVariable); {
	case name != "":
		shared, errAbsent = lab.Open(name, os.Stderr)
	case testing.Short() || flag.Lookup("test.list").Value.String() != "":
		errAbsent = fmt.Errorf("%w with -short", lab.ErrUnsupported)
	default:
		var status int
		if status, errAbsent = supervise(options); errAbsent == nil {
			os.Exit(status)
		}
	}
	if errAbsent != nil && !errors.Is(errAbsent, lab.ErrUnsupported) {
		fmt.Fprintln(os.Stderr, "lab:", errAbsent)
		os.Exit(1)
	}
	os.Exit(m.Run())
}

// Prepare fetches the versions of Kubernetes that tests will add nodes of, since nothing
// can be fetched inside the lab's network. A TestMain calls it before [Main].
func Prepare(versions ...string) {
	prepare(func() error { return lab.Prepare(ctx, os.Stderr, versions...) })
}

// PrepareVM is [Prepare] for tests that add a virtual machine.
func PrepareVM() {
	prepare(func() error { return lab.PrepareVM(ctx, os.Stderr) })
}

func prepare(fetch func() error) {
	if !flag.Parsed() {
		flag.Parse()
	}
	if testing.Short() || lab.CheckHost() != nil {
		return // Main has the tests skipped
	}
	if err := fetch(); err != nil {
		fmt.Fprintln(os.Stderr, "lab:", err)
		os.Exit(1)
	}
}

// Name returns a name for a lab that a test starts itself.
func Name(suffix string) string { return cmp.Or(os.Getenv("LAB_NAME"), "test") + "-" + suffix }

func supervise(options lab.Options) (status int, err error) {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGQUIT, syscall.SIGHUP, syscall.SIGPIPE)
	defer stop()
	dir, err := os.Getwd()
	if err != nil {
		return 0, err
	}
	name, keep := Name(filepath.Base(dir)), os.Getenv("LAB_KEEP") != ""
	l, err := lab.Open(name, os.Stderr)
	if err != nil || !keep {
		if err := lab.Down(name); err != nil { // what a killed run has left
			return 0, err
		}
		if l, err = lab.Up(ctx, name, options, os.Stderr); err != nil {
			return 0, err
		}
	}
	status, err = runInside(ctx, l)
	if keep {
		fmt.Fprintf(os.Stderr, "lab: kept; remove it with: LAB_NAME=%s lab down\n", name)
		return status, err
	}
	return status, errors.Join(err, lab.Down(name))
}

func runInside(ctx context.Context, l *lab.Lab) (int, error) {
	self, err := os.Executable()
	if err != nil {
		return 0, err
	}
	// These tests mostly wait, so more can run at once than there are cores.
	// A -parallel on the command line comes later, and wins.
	parallel := fmt.Sprint("-test.parallel=", max(4, runtime.GOMAXPROCS(0)))
	cmd := l.Command(ctx, self, append([]string{parallel}, os.Args[1:]...)...)
	cmd.Env = append(cmd.Env, insideVariable+"="+l.Name, "NO_PROXY=*", "no_proxy=*",
		"PATH="+os.Getenv("PATH")+":"+l.BinDir())
	cmd.Stdin, cmd.Stdout, cmd.Stderr = os.Stdin, os.Stdout, os.Stderr
	err = cmd.Run()
	if exit := new(exec.ExitError); errors.As(err, &exit) {
		return max(exit.ExitCode(), 1), nil
	}
	return 0, err
}

// Require skips a test that starts its own lab where none can run. With CI=true
// that is a failure.
func Require(t testing.TB) {
	t.Helper()
	if testing.Short() {
		t.Skip("the lab does not run with -short")
	}
	if err := lab.CheckHost(); err != nil {
		skip(t, err)
	}
}

func skip(t testing.TB, why error) {
	t.Helper()
	if os.Getenv("CI") == "true" || !errors.Is(why, lab.ErrUnsupported) {
		t.Fatal(why)
	}
	t.Skip(why)
}
