package lab

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"
)

// hostTool is a program that the lab runs, with its Debian package.
type hostTool struct{ program, debian string }

// hostTools are those that every lab needs.
var hostTools = []hostTool{
	{"ip", "iproute2"},
	{"mkfs.ext4", "e2fsprogs"},
	{"mmdebstrap", "mmdebstrap"},
	{"mount", "mount"},
	{"nsenter", "util-linux"},
	{"systemd-nspawn", "systemd-container"},
	{"unshare", "util-linux"},
}

// debianKeyring verifies the nodes' packages. Ubuntu does not come with it.
const debianKeyring = "/usr/share/keyrings/debian-archive-keyring.gpg"

// Prepare installs the host's tools, and fills the cache for these versions of
// Kubernetes. [Up] does the same for what it starts with; this is for the nodes
// that a test adds from inside the lab's network, where nothing can be fetched.
func Prepare(ctx context.Context, progress io.Writer, versions ...string) error {
	l, err := newLab("prepare", progress)
	if err != nil {
		return err
	}
	if advice := checkInotify(); advice != nil {
		l.sayf("%v", advice)
	}
	l.Options = Options{}.withDefaults()
	for _, version := range versions {
		l.Options.Nodes = append(l.Options.Nodes, NodeSpec{Kubernetes: version})
	}
	return l.prepare(ctx)
}

func (l *Lab) prepare(ctx context.Context) error {
	versions := []string{l.Options.Kubernetes}
	for _, spec := range l.Options.Nodes {
		versions = append(versions, cmp.Or(spec.Kubernetes, l.Options.Kubernetes))
	}
	if err := l.installTools(ctx, hostTools); err != nil {
		return err
	}
	for _, version := range versions {
		if err := l.fetchBinaries(ctx, version); err != nil {
			return err
		}
	}
	if err := cached(l.Options.System.rootfsDir(), func(dir string) error { return l.buildRootfs(ctx, dir) }); err != nil {
		return err
	}
	if l.Options.Product {
		_, err := Programs(ctx, l.Progress, "kubelet-agent", "kubelet-agent-controller")
		return err
	}
	return nil
}

func missingPackages(tools []hostTool) []string {
	var missing []string
	for _, tool := range tools {
		if _, err := exec.LookPath(tool.program); err != nil && !slices.Contains(missing, tool.debian) {
			missing = append(missing, tool.debian)
		}
	}
	if _, err := os.Stat(debianKeyring); err != nil {
		missing = append(missing, "debian-archive-keyring")
	}
	return missing
}

func (l *Lab) installTools(ctx context.Context, tools []hostTool) error {
	if len(missingPackages(tools)) == 0 {
		return nil
	}
	unlock, err := lockCache()
	if err != nil {
		return err
	}
	defer unlock()
	missing := missingPackages(tools)
	if len(missing) == 0 { // another lab has just installed them
		return nil
	}
	list := strings.Join(missing, " ")
	if _, err := exec.LookPath("apt-get"); err != nil {
		return fmt.Errorf("%w until you install what Debian calls: %s", ErrUnsupported, list)
	}
	l.sayf("installing on this machine, with apt-get: %s", list)
	// One unreachable third-party source fails the update, and need not fail the installation.
	updateErr := run(exec.CommandContext(ctx, "apt-get", "update"))
	install := exec.CommandContext(ctx, "apt-get", append([]string{"install", "--yes", "--no-install-recommends"}, missing...)...)
	install.Env = append(os.Environ(), "DEBIAN_FRONTEND=noninteractive")
	if err := run(install); err != nil {
		return errors.Join(updateErr, err)
	}
	return nil
}
