package lab

import (
	"context"
	"errors"
	"io"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
)

var vmTools = []hostTool{
	{"qemu-system-x86_64", "qemu-system-x86"},
	{"ssh", "openssh-client"},
}

// vmBootstrapArgs add to a container's system what it gets from its host. The kernel's
// package insists on some maker of initrds, and this one is the quickest.
var vmBootstrapArgs = slices.Concat(bootstrapArgs, []string{
	"--include=linux-image-cloud-amd64,tiny-initramfs,kmod,openssh-server,selinux-policy-default,policycoreutils",
	debianReleases[Debian13].suite,
})

// arrangeVMSystem moves the network plugins to where the SELinux policy lets containerd run them,
// and masks systemd's generators, which would all run again at every reload.
const arrangeVMSystem = `
cp root/boot/vmlinuz-* vmlinuz
cd root
rm -rf boot/* var/cache/* var/lib/apt var/lib/dbus/machine-id etc/systemd/system/timers.target.wants etc/systemd/system/sshd.service .autorelabel
: >etc/resolv.conf
mkdir -p etc/systemd/system-generators opt/cni
mv usr/lib/cni opt/cni/bin
ln -s /opt/cni/bin usr/lib/cni
for generator in usr/lib/systemd/system-generators/*; do ln -s /dev/null "etc/systemd/system-generators/${generator##*/}"; done
`

// vmSystemDir holds the virtual machine's kernel and root file system.
func vmSystemDir() string {
	return cacheEntry("vm", strings.Join(vmBootstrapArgs, " ")+arrangeVMSystem)
}

// PrepareVM is [Prepare] for a node with [NodeSpec.VM].
func PrepareVM(ctx context.Context, progress io.Writer) error {
	l, err := newLab("prepare", progress)
	if err != nil {
		return err
	}
	if err := l.installTools(ctx, hostTools); err != nil {
		return err
	}
	return l.prepareVM(ctx)
}

func (l *Lab) prepareVM(ctx context.Context) error {
	if err := l.installTools(ctx, vmTools); err != nil {
		return err
	}
	return cached(vmSystemDir(), func(dir string) error {
		l.sayf("building the virtual machine's system in %s (once; about two minutes)", cacheDir())
		return debootstrap(ctx, dir, append(slices.Clip(vmBootstrapArgs), filepath.Join(dir, "root")), arrangeVMSystem)
	})
}

func (n vm) writeDisk(ctx context.Context) error {
	if err := n.lab.prepareVM(ctx); err != nil {
		return err
	}
	if err := run(exec.CommandContext(ctx, "ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", n.path("ssh.key"))); err != nil {
		return err
	}
	content, err := n.files()
	own, ownErr := renderLayout(layoutData{Node: n.Node}, "vm")
	key, keyErr := os.ReadFile(n.path("ssh.key.pub"))
	if err := errors.Join(err, ownErr, keyErr); err != nil {
		return err
	}
	maps.Copy(content, own)
	content["/root/.ssh/authorized_keys"] = key

	return n.makeDisk(ctx, filepath.Join(vmSystemDir(), "root"), content, func(root string) error {
		return run(exec.CommandContext(ctx, "cp", filepath.Join(binaryDir(n.Kubernetes), "kubelet"), filepath.Join(root, "usr/bin")))
	})
}

// runOffline runs a script on the disk of a node that is off, at the host's speed. No policy
// labels what the script makes, so the whole disk then gets the policy's default labels.
func (n vm) runOffline(ctx context.Context, script string) error {
	cmd := exec.CommandContext(ctx, "unshare", "--mount", "sh", "-ec", `
		mount -o loop,nobarrier,noinit_itable "$0" "$1"
		chroot "$1" sh -ec "$2"
		chroot "$1" setfiles -m -F /etc/selinux/default/contexts/files/file_contexts /
		umount "$1"`, n.path("disk.img"), n.path("root"), script)
	cmd.Env = nodeEnvironment
	return run(cmd)
}
