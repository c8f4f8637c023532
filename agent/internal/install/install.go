// Package install puts the agent's program and unit on a host, replaces them
// with a way back, and takes them off again. Of this module it imports files,
// systemd, host, kubelet, state and wake.
//
// The RPM puts the same two files under /usr. Those are never written here, and
// the installed ones take precedence over them.
package install

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/kubelet-agent/kubelet-agent/files"
	"github.com/kubelet-agent/kubelet-agent/systemd"
)

// Unit is the name of the agent's unit.
const Unit = "kubelet-agent.service"

const (
	unitDir  = "/etc/systemd/system"
	unitPath = unitDir + "/" + Unit
	// This link is all that enabling the unit means.
	wantsPath        = unitDir + "/multi-user.target.wants/" + Unit
	packagedUnitPath = "/usr/lib/systemd/system/" + Unit

	configDir = "/etc/kubelet-agent"
	argsPath  = configDir + "/install.env"
)

//go:embed kubelet-agent.service
var unitFile []byte

// Systemd is what an installation needs of systemd.
type Systemd interface {
	Unit(ctx context.Context, name string) (systemd.Unit, error)
	Service(ctx context.Context, name string) (systemd.Service, error)
	Restart(ctx context.Context, name string) (*systemd.Job, error)
	Stop(ctx context.Context, name string) (*systemd.Job, error)
	ResetFailed(ctx context.Context, name string) error
	Reload(ctx context.Context) error
}

// Host is the machine to install on.
type Host struct {
	Systemd Systemd
	// Logf tells the admin of each step.
	Logf func(format string, args ...any)

	// Tests set these.
	root   string
	disk   files.Disk
	statfs func(path string, s *unix.Statfs_t) error
}

func (h Host) path(name string) string { return filepath.Join(h.root, name) }

// Release is one build of the agent, and the flags to run it with.
type Release struct {
	Program []byte
	Args    []string
}

// upgradeSettle is how long a new agent must live before the old one is let go.
// It has signalled ready by then, and so has read its state and seen kubelet.
const upgradeSettle = 5 * time.Second

// Install makes the release the host's running, enabled agent, and does nothing
// if it already is. If the release does not become ready, the host gets back
// what it had. Kubelet is never touched, and systemd is reloaded only when the
// text of the unit changes.
func (h Host) Install(ctx context.Context, release Release) error {
	args, err := EncodeArgs(release.Args)
	if err != nil {
		return err
	}
	unlock, err := files.Lock(h.path(unitDir))
	if err != nil {
		return err
	}
	defer unlock()
	if target, _ := os.Readlink(h.path(unitPath)); target == os.DevNull {
		return fmt.Errorf("%s is masked on this host, so it is left alone; to install it, run: systemctl unmask %[1]s", Unit)
	}

	// SELinux may let a pod write the files, and not ask systemd to start them.
	if _, err := h.Systemd.Unit(ctx, Unit); err != nil {
		return err
	}
	program, err := h.chooseProgramPath()
	if err != nil {
		return err
	}

	// Once begun, it ends on the new agent or on the old. Each wait has a deadline.
	ctx = context.WithoutCancel(ctx)
	change := swap{h, []file{
		{argsPath, args, 0o644},
		{unitPath, unitFor(program), 0o644},
		{program, release.Program, 0o755},
	}}
	if err := change.begin(); err != nil {
		return errors.Join(err, change.undo())
	}
	if !change.pending() {
		return errors.Join(h.enable(), h.ensureRunning(ctx))
	}
	return h.try(ctx, change, program)
}

// try starts the files that a swap has put in place, and ends the swap.
func (h Host) try(ctx context.Context, change swap, program string) error {
	oldUnit := change.before(unitPath)
	if len(oldUnit) == 0 {
		oldUnit, _ = os.ReadFile(h.path(packagedUnitPath)) // absent unless the RPM is there
	}
	upgrade := len(oldUnit) > 0
	how := start{reload: upgrade && string(oldUnit) != string(unitFor(program))}
	if upgrade {
		how.settle = upgradeSettle
	}

	h.Logf("starting %s with %s", Unit, program)
	failure := h.restart(ctx, how)
	if failure == nil {
		if err := errors.Join(h.enable(), change.commit()); err != nil {
			return err
		}
		h.Logf("%s is installed, enabled and ready", Unit)
		return nil
	}

	failure = fmt.Errorf("the new agent did not become ready (see journalctl -u kubelet-agent): %w", failure)
	if !upgrade {
		if err := errors.Join(h.stop(ctx), change.undo()); err != nil {
			return fmt.Errorf("%w; removing it again: %w", failure, err)
		}
		return fmt.Errorf("%w; it has been removed again", failure)
	}
	if err := errors.Join(change.undo(), h.restart(ctx, start{reload: how.reload})); err != nil {
		return fmt.Errorf("%w; putting the old one back: %w", failure, err)
	}
	return fmt.Errorf("%w; the old one is back in service", failure)
}

func (h Host) ensureRunning(ctx context.Context) error {
	if h.Ready(ctx) == nil {
		h.Logf("%s is up to date and ready", Unit)
		return nil
	}
	h.Logf("%s is up to date but not running; starting it", Unit)
	return h.restart(ctx, start{})
}

// enable makes the link itself. Asked to make it, systemd would call every unit
// out of date until the next reload.
func (h Host) enable() error {
	link := h.path(wantsPath)
	if target, _ := os.Readlink(link); target == unitPath {
		return nil
	}
	if err := errors.Join(h.disk.MkdirAll(filepath.Dir(link), 0o755), h.disk.Remove(link)); err != nil {
		return err
	}
	if err := errors.Join(os.Symlink(unitPath, link), files.OS{}.Sync(filepath.Dir(link))); err != nil {
		return fmt.Errorf("enabling %s: %w", Unit, err)
	}
	return nil
}

// EncodeArgs returns the environment file that passes args to the agent. It
// refuses a word that systemd would not pass on as it is.
func EncodeArgs(args []string) ([]byte, error) {
	for _, arg := range args {
		if arg == "" || strings.ContainsFunc(arg, func(r rune) bool { return r <= ' ' || strings.ContainsRune(`"'\`, r) }) {
			return nil, fmt.Errorf("the agent's flag %q is empty, or holds a space, quote or backslash", arg)
		}
	}
	const header = "# Written by \"kubelet-agent install\". Your own flags go in KUBELET_AGENT_ARGS, in " + configDir + "/env.\n"
	return files.SetEnv([]byte(header), map[string]string{"KUBELET_AGENT_INSTALL_ARGS": strings.Join(args, " ")})
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return !errors.Is(err, fs.ErrNotExist)
}
