package lab

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

//go:embed boot.sh
var bootScript []byte

// powerOffSignal is SIGRTMIN+4, on which systemd starts poweroff.target.
const powerOffSignal = syscall.Signal(38)

// container is a node that shares the host's kernel, under systemd-nspawn.
type container struct{ *Node }

func (n container) nspawn() process  { return process(n.path("nspawn")) }
func (n container) systemd() process { return process(n.path("systemd")) }

func (n container) on() bool { return n.systemd().pid() != 0 }

func (n container) writeDisk(ctx context.Context) error {
	content, err := n.files()
	if err != nil {
		return err
	}
	// On the disk, /usr/local is in /var, and the rest of /usr is the upper layer of an overlay.
	relocate := strings.NewReplacer("/usr/local/", "/var/usrlocal/", "/usr/", "/sysroot/usr/")
	onDisk := map[string][]byte{}
	for path, data := range content {
		onDisk[relocate.Replace(path)] = data
	}
	return n.makeDisk(ctx, filepath.Join(n.lab.Options.System.rootfsDir(), "skeleton"), onDisk, func(root string) error {
		return os.MkdirAll(filepath.Join(root, "sysroot/work"), 0o755)
	})
}

func (n container) boot(ctx context.Context, script string) error {
	if err := n.release(); err != nil { // it may have shut itself down
		return err
	}
	cgroups, err := planConfinement("lab-" + n.lab.Name + "." + n.Name)
	if err != nil {
		return err
	}
	if err := writeJSON(n.path("cgroups.json"), cgroups.dirs); err != nil {
		return err
	}
	for _, dir := range cgroups.dirs {
		if err := makeCgroup(dir); err != nil {
			return err
		}
	}
	if err := os.WriteFile(n.path("boot.sh"), bootScript, 0o600); err != nil {
		return err
	}
	argv := slices.Concat(cgroups.wrapper, []string{"unshare", "--mount", "sh", "-e", n.path("boot.sh")}, cgroups.dirs)
	cmd := n.lab.Command(context.Background(), argv[0], argv[1:]...)
	cmd.Env = append(cmd.Env, "NODE="+n.Name, "NODE_DIR="+n.path(), "USR="+filepath.Join(n.lab.Options.System.rootfsDir(), "usr"),
		"KUBELET="+filepath.Join(binaryDir(n.Kubernetes), "kubelet"), "BRIDGE="+bridge, "LINK="+n.hostLink(),
		"ADDRESS="+n.Address(), "GATEWAY="+Gateway, "MAC="+n.mac(), "BEFORE_SYSTEMD="+script)
	if err := n.nspawn().start(cmd); err != nil {
		return err
	}
	if err := n.nspawn().awaitReady(ctx, n.Name+" to start systemd", n.recordSystemd); err != nil {
		return err
	}
	return n.nspawn().awaitReady(ctx, "systemd on "+n.Name, func() error {
		_, err := os.Stat(fmt.Sprintf("/proc/%d/root/run/systemd/private", n.systemd().pid()))
		return err
	})
}

// recordSystemd looks for the child of nspawn that has become systemd.
func (n container) recordSystemd() error {
	const parentField = 1
	parent := strconv.Itoa(n.nspawn().pid())
	processes, err := os.ReadDir("/proc")
	if err != nil {
		return err
	}
	for _, entry := range slices.Backward(processes) {
		pid, err := strconv.Atoi(entry.Name())
		if err != nil {
			continue
		}
		if fields := statFields(pid); len(fields) > parentField && fields[parentField] == parent {
			if name, _ := os.ReadFile(filepath.Join("/proc", entry.Name(), "comm")); string(name) == "systemd\n" {
				return n.systemd().record(pid)
			}
		}
	}
	return errors.New("it has not started")
}

func (n container) powerOff(ctx context.Context) error {
	if err := n.end(ctx, powerOffSignal); err != nil {
		return err
	}
	return n.release()
}

func (n container) powerCut() error {
	if pid := n.systemd().pid(); pid != 0 {
		// It may have been going down anyway. An init that is exiting has no mounts left, but lasts as long as a frozen child.
		if err := n.cut(pid); err != nil && n.On() && !errors.Is(err, os.ErrNotExist) {
			return fmt.Errorf("cutting the power of %s: %w", n.Name, err)
		}
	}
	return n.release()
}

// cut stops the processes before the disk, so that none lives to see an I/O
// error. Meanwhile it holds the node's mounts, as unmounting would sync them.
func (n container) cut(pid int) error {
	// From linux/ext4.h: EXT4_IOC_SHUTDOWN and EXT4_GOING_FLAGS_NOLOGFLUSH.
	const shutdown, withoutFlush = 0x8004587d, 2

	mounts, err := os.Open(fmt.Sprintf("/proc/%d/ns/mnt", pid))
	if err != nil {
		return err
	}
	defer mounts.Close()
	disk, err := os.Open(fmt.Sprintf("/proc/%d/root", pid))
	if err != nil {
		return err
	}
	defer disk.Close()
	if err := n.checkIsOwnDisk(disk); err != nil {
		return err
	}
	if err := n.end(context.Background(), unix.SIGKILL); err != nil {
		return err
	}
	return unix.IoctlSetPointerInt(int(disk.Fd()), shutdown, withoutFlush)
}

// end signals systemd, and waits until it has ended, and with it the node's other processes.
// It keeps thawing them, as runc may freeze a container until runc itself has died.
func (n container) end(ctx context.Context, signal syscall.Signal) error {
	cgroups, err := n.cgroups()
	if err != nil {
		return err
	}
	if err := n.systemd().signal(signal); err != nil {
		return err
	}
	return Await(ctx, "the processes of "+n.Name+" to end", func() error {
		if !n.On() {
			return nil
		}
		return errors.Join(errors.New("its systemd is still running"), thaw(cgroups...))
	})
}

// cgroups returns those that the lab made for the node's last boot.
func (n container) cgroups() ([]string, error) {
	var dirs []string
	if err := readJSON(n.path("cgroups.json"), &dirs); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	return dirs, nil
}

// checkIsOwnDisk makes certain that no other file system is ever shut down.
func (n container) checkIsOwnDisk(dir *os.File) error {
	var stat unix.Stat_t
	if err := unix.Fstat(int(dir.Fd()), &stat); err != nil {
		return err
	}
	if !n.isDisk(fmt.Sprintf("/sys/dev/block/%d:%d", unix.Major(stat.Dev), unix.Minor(stat.Dev))) {
		return errors.New("its root is not on its own disk")
	}
	return nil
}

// isDisk reports whether the block device, named by its directory in /sys, is the node's disk.
func (n container) isDisk(device string) bool {
	backing, err := os.ReadFile(filepath.Join(device, "loop", "backing_file"))
	if err != nil {
		return false
	}
	theirs, theirErr := os.Stat(strings.TrimSpace(string(backing)))
	ours, ourErr := os.Stat(n.path("disk.img"))
	return theirErr == nil && ourErr == nil && os.SameFile(theirs, ours)
}

// release frees what the last boot held. Pods' cgroups would otherwise survive
// a reboot, as they never do a real one.
func (n container) release() error {
	cgroups, err := n.cgroups()
	if err != nil {
		return err
	}
	if err := errors.Join(n.nspawn().kill(), removeCgroups(cgroups)); err != nil {
		return err
	}
	n.unplug() // The kernel would remove the link too, but in its own time.
	return Await(context.Background(), "the disk of "+n.Name+" to be released", func() error {
		devices, err := filepath.Glob("/sys/block/loop*")
		if i := slices.IndexFunc(devices, n.isDisk); i >= 0 {
			return errors.New(filepath.Base(devices[i]) + " still holds it")
		}
		return err
	})
}

func (n container) command(ctx context.Context, argv []string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, "nsenter", append([]string{"--target", strconv.Itoa(n.systemd().pid()), "--all", "--"}, argv...)...)
	cmd.Env = nodeEnvironment
	return cmd
}
