package lab

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"runtime"
	"strconv"
	"strings"

	"github.com/vishvananda/netns"
)

// The lab's addresses exist only in its own network namespaces, which have no
// route out, so every lab uses the same ones.
const (
	// Gateway is the control plane's address, and the nodes' default route.
	Gateway = "10.88.0.1"
	// APIServer is where nodes and tests reach the API.
	APIServer = "https://" + Gateway + ":443"

	// The API server also listens on its Service's address, so pods reach it
	// with neither kube-proxy nor NAT.
	apiServiceAddress = "10.96.0.1"
	serviceRange      = "10.96.0.0/24"

	bridge = "br0"
	// firstNodeHost is the last byte of the first node's address.
	firstNodeHost = 10
	maxNodes      = 254 - firstNodeHost
)

// network is the process that holds the control plane's network namespace.
func (l *Lab) network() process { return process(l.path("network")) }

func (l *Lab) startNetwork(ctx context.Context) error {
	if err := l.network().start(exec.Command("unshare", "--net", "sleep", "infinity")); err != nil {
		return err
	}
	err := l.network().awaitReady(ctx, "a network namespace", func() error {
		// Until then the process is in the host's network, which must not be touched.
		name, err := os.ReadFile(fmt.Sprintf("/proc/%d/comm", l.network().pid()))
		if err == nil && string(name) != "sleep\n" {
			err = errors.New("unshare has not finished")
		}
		return err
	})
	if err != nil {
		return err
	}
	return run(l.Command(ctx, "sh", "-ec", strings.Join([]string{
		"ip link set lo up",
		"ip address add " + apiServiceAddress + "/32 dev lo",
		// Without an address of its own, a bridge changes it as nodes come and go.
		"ip link add " + bridge + " address 02:00:0a:58:00:01 type bridge",
		"ip address add " + Gateway + "/24 dev " + bridge,
		"ip link set " + bridge + " up",
		"echo 1 >/proc/sys/net/ipv4/ip_forward",
	}, "\n")))
}

// Command prepares a program of the host's to run in the lab's network, with
// KUBECONFIG set.
func (l *Lab) Command(ctx context.Context, program string, args ...string) *exec.Cmd {
	// With no such process the path does not exist, and the command fails.
	namespace := "/proc/" + strconv.Itoa(l.network().pid()) + "/ns/net"
	cmd := exec.CommandContext(ctx, "nsenter", append([]string{"--net=" + namespace, "--", program}, args...)...)
	cmd.Env = append(os.Environ(), "KUBECONFIG="+l.Kubeconfig())
	return cmd
}

// dial connects from inside the lab's network. The address must be numeric.
func (l *Lab) dial(ctx context.Context, network, address string) (net.Conn, error) {
	namespace, err := netns.GetFromPid(l.network().pid())
	if err != nil {
		return nil, fmt.Errorf("the lab %q is %w", l.Name, ErrNotRunning)
	}
	defer namespace.Close()

	runtime.LockOSThread()
	own, err := netns.Get()
	if err != nil {
		runtime.UnlockOSThread()
		return nil, err
	}
	defer own.Close()
	defer func() {
		if netns.Set(own) == nil { // otherwise the thread must end with its goroutine
			runtime.UnlockOSThread()
		}
	}()
	if err := netns.Set(namespace); err != nil {
		return nil, fmt.Errorf("entering the lab's network: %w", err)
	}
	return new(net.Dialer).DialContext(ctx, network, address)
}

// noProxy keeps requests from a proxy that the environment names, which the
// lab's network cannot reach.
func noProxy(*http.Request) (*url.URL, error) { return nil, nil }
