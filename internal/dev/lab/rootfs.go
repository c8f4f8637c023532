package lab

import (
	"context"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/kubelet-agent/kubelet-agent/internal/dev/image"
)

// BusyboxImage is on every node. Unless given a command, it sleeps until it is
// told to end, so it also serves as the pods' sandbox.
const BusyboxImage = "localhost/busybox:lab"

// bootstrapArgs make the nodes' system. Tests use curl, iptables and rpm.
var bootstrapArgs = []string{
	"--variant=minbase", "--quiet", "--keyring=" + debianKeyring,
	"--include=systemd,systemd-sysv,dbus,containerd,runc,containernetworking-plugins,busybox-static,iproute2,procps,curl,iptables,rpm",
	"--dpkgopt=path-exclude=/usr/share/doc/*", "--dpkgopt=path-exclude=/usr/share/man/*",
	"--dpkgopt=path-exclude=/usr/share/locale/*", "--dpkgopt=force-unsafe-io",
}

// arrangeRootfs splits the system as RHCOS does: a /usr that all nodes share,
// and a skeleton of the rest, which is copied to each node's disk.
const arrangeRootfs = `
mv skeleton/usr usr
cd skeleton
mkdir usr
mv ../usr/local var/usrlocal
ln -s ../var/usrlocal ../usr/local
rm -rf dev/* var/cache/* var/lib/dpkg var/lib/apt var/lib/dbus/machine-id etc/systemd/system/timers.target.wants
: >../usr/bin/kubelet
: >etc/resolv.conf
`

// rootfsDir holds the shared /usr, the skeleton of a disk, and the busybox image.
func (s System) rootfsDir() string {
	r := debianReleases[s]
	args := slices.Concat(bootstrapArgs, r.options, []string{r.suite}, r.mirror)
	return cacheEntry("rootfs", strings.Join(args, " ")+arrangeRootfs)
}

func (l *Lab) buildRootfs(ctx context.Context, dir string) error {
	l.sayf("building the nodes' system, %s, in %s (once; about a minute)", l.Options.System, cacheDir())
	r := debianReleases[l.Options.System]
	args := slices.Concat(bootstrapArgs, r.options, []string{r.suite, filepath.Join(dir, "skeleton")}, r.mirror)
	if err := debootstrap(ctx, dir, args, arrangeRootfs); err != nil {
		return err
	}
	return writeBusyboxImage(ctx, dir)
}

// debootstrap runs mmdebstrap, and then a script in dir.
func debootstrap(ctx context.Context, dir string, args []string, script string) error {
	// In a mount namespace of its own, an interrupted build leaves no mount behind.
	if err := run(exec.CommandContext(ctx, "unshare", append([]string{"--mount", "mmdebstrap"}, args...)...)); err != nil {
		return err
	}
	arrange := exec.CommandContext(ctx, "sh", "-ec", script)
	arrange.Dir = dir
	return run(arrange)
}

func writeBusyboxImage(ctx context.Context, dir string) error {
	busybox := filepath.Join(dir, "usr/bin/busybox")
	applets, err := Output(exec.CommandContext(ctx, busybox, "--list"))
	if err != nil {
		return err
	}
	links := map[string]string{}
	for _, applet := range strings.Fields(applets) {
		links["/bin/"+applet] = "busybox"
	}
	delete(links, "/bin/busybox")
	return image.WriteArchive(filepath.Join(dir, "busybox.tar"), BusyboxImage, image.Spec{
		Arch:     runtime.GOARCH,
		Programs: map[string]string{"/bin/busybox": busybox},
		Links:    links,
		Config: v1.Config{
			Env: []string{"PATH=/bin"},
			Cmd: []string{"sh", "-c", "trap 'exit 0' TERM; sleep 2147483647 & wait"},
		},
	})
}
