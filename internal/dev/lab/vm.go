package lab

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
)

// vm is a node that QEMU runs. It emulates the CPU, so that the host needs no
// hardware virtualization. Commands reach it over one SSH connection.
type vm struct{ *Node }

// kernelArgs leave out what is slow under emulation. The kernel has the
// drivers for NVMe and ext4 built in, and so needs no initrd.
const kernelArgs = "root=/dev/nvme0n1 rootwait rw console=ttyS0 quiet panic=-1 mitigations=off no_timer_check security=selinux enforcing=1"

func (n *Node) checkVM() error {
	switch {
	case !n.VM:
		return nil
	case runtime.GOARCH != "amd64":
		return fmt.Errorf("%w: a virtual machine needs an amd64 host", ErrUnsupported)
	case n.Layout == Kubeadm || n.Layout == Flatcar || n.Layout == RHCOSTelco:
		return fmt.Errorf("the layout %s needs mounts that only a container gets; give a virtual machine another, such as %s", n.Layout, RHCOS412)
	}
	return nil
}

func (n vm) qemu() process { return process(n.path("qemu")) }
func (n vm) ssh() process  { return process(n.path("ssh")) }

func (n vm) on() bool { return n.qemu().pid() != 0 }

func (n vm) boot(ctx context.Context, script string) error {
	if err := n.powerCut(); err != nil { // it may have shut itself down
		return err
	}
	if script != "" {
		if err := n.runOffline(ctx, script); err != nil {
			return err
		}
	}
	plug := `ip tuntap add "$0" mode tap; ip link set "$0" master "$1" up`
	if err := run(n.lab.Command(ctx, "sh", "-ec", plug, n.hostLink(), bridge)); err != nil {
		return err
	}
	err := n.qemu().start(n.lab.Command(context.Background(), "qemu-system-x86_64",
		// The kernel patches its own code through a passing breakpoint. A second emulated CPU
		// can keep its translation of that breakpoint, and the kernel then panics on it.
		"-machine", "q35", "-accel", "tcg", "-cpu", "qemu64", "-smp", "1", "-m", "3G",
		"-nodefaults", "-display", "none", "-no-reboot", "-serial", "stdio",
		"-kernel", filepath.Join(vmSystemDir(), "vmlinuz"), "-append", kernelArgs,
		// What has reached disk.img outlasts QEMU, so the host need not flush its own disk.
		"-drive", "id=disk,if=none,format=raw,cache=unsafe,file="+n.path("disk.img"), "-device", "nvme,drive=disk,serial=lab",
		"-netdev", "tap,id=net,script=no,downscript=no,ifname="+n.hostLink(), "-device", "virtio-net-pci,netdev=net,romfile=,mac="+n.mac()))
	if err != nil {
		return err
	}
	return n.qemu().awaitReady(ctx, "sshd on "+n.Name, n.connect)
}

// connect keeps one attempt at a connection going, and passes once that has succeeded.
func (n vm) connect() error {
	if n.ssh().pid() == 0 {
		// The address exists only in the lab's network, where nobody can pose as the node.
		err := n.ssh().start(n.lab.Command(context.Background(), "ssh", "-F", "none", "-M", "-N", "-S", n.path("ssh.sock"), "-i", n.path("ssh.key"),
			"-o", "BatchMode=yes", "-o", "StrictHostKeyChecking=no", "-o", "UserKnownHostsFile=/dev/null", "-o", "LogLevel=error",
			"-o", "KexAlgorithms=curve25519-sha256", "root@"+n.Address()))
		if err != nil {
			return err
		}
	}
	_, err := os.Stat(n.path("ssh.sock"))
	return err
}

func (n vm) command(ctx context.Context, argv []string) *exec.Cmd {
	words := slices.Concat([]string{"exec", "env"}, nodeEnvironment, argv)
	for i, word := range words {
		words[i] = "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
	}
	// This runs in the host's network. With that ProxyCommand it fails if the connection has gone, and makes none of its own.
	return exec.CommandContext(ctx, "ssh", "-F", "none", "-S", n.path("ssh.sock"), "-o", "ProxyCommand=false",
		"-o", "RequestTTY=yes", "-o", "LogLevel=error", n.Name, strings.Join(words, " "))
}

func (n vm) powerOff(ctx context.Context) error {
	// The node may be going down already, or end the connection before it answers.
	asked := run(n.Command(ctx, "systemctl", "start", "--no-block", "poweroff.target"))
	err := Await(ctx, n.Name+" to power off", func() error {
		if n.on() {
			return errors.Join(errors.New("QEMU is still running"), asked)
		}
		return nil
	})
	if err != nil {
		return err
	}
	return n.powerCut()
}

func (n vm) powerCut() error {
	err := errors.Join(n.qemu().kill(), n.ssh().kill(), os.RemoveAll(n.path("ssh.sock")))
	n.unplug()
	return err
}
