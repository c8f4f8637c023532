package forecast

import (
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"k8s.io/utils/ptr"

	"github.com/kubelet-agent/kubelet-agent/agent/internal/kubelet"
	"github.com/kubelet-agent/kubelet-agent/api"
)

// checkNetwork checks kubelet's addresses and port, which the sandbox does not have.
func (s start) checkNetwork() {
	if c := s.overlay.Effective.Typed(); ptr.Deref(c.EnableServer, true) {
		if isForeign(c.Address) {
			s.reject("it listens on " + c.Address + ", which is not an address of this node")
		}
		// The node may have several addresses, so only a kubelet that listens on all is sure to collide.
		if net.ParseIP(c.Address).IsUnspecified() && s.isTaken(c.Port) {
			s.reject(fmt.Sprintf("it listens on port %d, which another program has", c.Port))
		}
	}
	// An address that the running kubelet lacks too is a matter for diagnose.
	given := s.base.Flag("node-ip")
	if s.running.MainPID != 0 && given != s.runningLayout().Flag("node-ip") && slices.ContainsFunc(strings.Split(given, ","), isForeign) {
		s.find(api.Finding{
			Code: api.CodeNodeIPMissing, Subject: s.suspect(""),
			Message: "the Node's address will be wrong or missing: no interface has kubelet's --node-ip, " + given,
		})
	}
}

// isForeign reports whether text is an address, and none of this node's.
func isForeign(text string) bool {
	address := net.ParseIP(text)
	own, err := net.InterfaceAddrs()
	return err == nil && address != nil && !address.IsUnspecified() && !address.IsLoopback() && !slices.ContainsFunc(own, func(a net.Addr) bool {
		network, ok := a.(*net.IPNet)
		return ok && network.IP.Equal(address)
	})
}

// isTaken reports whether a process other than a kubelet listens on a port. Behind a wrapper that
// forks, kubelet is not its unit's main process.
func (s start) isTaken(port int32) bool {
	table := s.files.Text("/proc/1/net/tcp") + "\n" + s.files.Text("/proc/1/net/tcp6")
	sockets := listeners(table, port)
	holds := func(pattern string) (owners []string) {
		descriptors, _ := filepath.Glob(pattern) // the pattern is valid
		for _, path := range descriptors {
			if target, _ := os.Readlink(path); slices.Contains(sockets, target) {
				owners = append(owners, filepath.Dir(filepath.Dir(path)))
			}
		}
		return owners
	}
	if sockets == nil || holds(fmt.Sprintf("/proc/%d/fd/*", s.running.MainPID)) != nil {
		return false
	}
	return slices.ContainsFunc(holds("/proc/[0-9]*/fd/*"), func(process string) bool {
		cgroups, err := os.ReadFile(process + "/cgroup")
		return err == nil && !strings.Contains(string(cgroups), kubelet.Unit)
	})
}

// listeners returns the sockets in the kernel's table that listen on a port, as a descriptor's link names them.
func listeners(table string, port int32) (sockets []string) {
	const address, state, inode, listening = 1, 3, 9, "0A"
	for line := range strings.Lines(table) {
		if f := strings.Fields(line); len(f) > inode && f[state] == listening && strings.HasSuffix(f[address], fmt.Sprintf(":%04X", port)) {
			sockets = append(sockets, "socket:["+f[inode]+"]")
		}
	}
	return sockets
}
