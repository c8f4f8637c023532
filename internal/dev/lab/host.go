package lab

import (
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// ErrUnsupported means that no lab can run for this user on this machine.
var ErrUnsupported = errors.New("the lab cannot run here")

// CheckHost says why this process cannot run a lab, if that is so. What [Up] can
// install for itself is no obstacle.
func CheckHost() error {
	if os.Geteuid() != 0 {
		return fmt.Errorf("%w: it needs root, for namespaces, cgroups and loop devices", ErrUnsupported)
	}
	var capabilities [2]unix.CapUserData
	err := unix.Capget(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &capabilities[0])
	if err == nil && capabilities[0].Effective&(1<<unix.CAP_SYS_ADMIN) == 0 {
		return fmt.Errorf("%w: root lacks CAP_SYS_ADMIN, as in a container that is not privileged", ErrUnsupported)
	}
	for _, need := range []struct{ path, what string }{
		{"/dev/loop-control", "loop devices"},
		{"/sys/fs/cgroup", "cgroups"},
	} {
		if _, err := os.Stat(need.path); err != nil {
			return fmt.Errorf("%w: it needs %s, and there is no %s", ErrUnsupported, need.what, need.path)
		}
	}
	return nil
}

// checkInotify returns advice, as a few nodes fit within any usual limit. Past it,
// systemd and kubelet fail in ways that name no cause.
func checkInotify() error {
	const enough = 512
	setting, _ := os.ReadFile("/proc/sys/fs/inotify/max_user_instances") // unknown counts as enough
	if limit, err := strconv.Atoi(strings.TrimSpace(string(setting))); err == nil && limit < enough {
		return fmt.Errorf("each node takes up to 20 inotify instances, and this host allows only %d: "+
			"for more than a few nodes, run 'sysctl fs.inotify.max_user_instances=1024'", limit)
	}
	return nil
}
