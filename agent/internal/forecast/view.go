package forecast

import (
	"context"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/kubelet-agent/kubelet-agent/agent/internal/host"
)

// view is the node's files as an occasion will find them. It notes each that is read.
type view struct {
	host.OS
	seen Fingerprints
	// The present boot ran its services between these times. If bootEnded is zero, no file is lost.
	bootBegan, bootEnded time.Time
	// bootScripts is the text in which the next boot may name a file that it makes.
	bootScripts string
	// lost are the files that were asked for, and that the boot will have removed.
	lost []string
}

// viewAfterBoot returns the files without those that last only until the boot.
func (o occasion) viewAfterBoot(ctx context.Context) (*view, error) {
	v := &view{seen: o.answer.Sources}
	for name, reached := range map[string]*time.Time{"sysinit.target": &v.bootBegan, "multi-user.target": &v.bootEnded} {
		target, err := o.systemd.Unit(ctx, name)
		if err != nil {
			return nil, fmt.Errorf("asking systemd about the boot: %w", err)
		}
		if target.Up() {
			*reached = timeOf(target.ActiveEnter)
		}
	}
	if v.bootEnded.IsZero() {
		o.unchecked("which files last only until the boot: the present boot is not complete")
	}
	var scripts []string
	for _, u := range o.plan.atBoot {
		scripts = append(scripts, u.commandLines()...)
	}
	unnoted := host.Reader{FS: v.OS}
	for _, dir := range []string{"/usr/lib/tmpfiles.d", "/etc/tmpfiles.d"} {
		for _, path := range unnoted.Glob(dir + "/*.conf") {
			scripts = append(scripts, unnoted.Text(path))
		}
	}
	v.bootScripts = strings.Join(scripts, "\n")
	return v, nil
}

// remade are directories in which a service of the host replaces its files at any time.
var remade = []string{"/run/systemd/resolve/", "/run/NetworkManager/", "/run/resolvconf/"}

// loses reports whether a file exists, and will not after the boot. A file in memory is taken
// to return if the present boot has made it, or if a unit or tmpfiles.d names it.
func (v *view) loses(path string) bool {
	if v.bootEnded.IsZero() {
		return false
	}
	target, err := filepath.EvalSymlinks(path)
	if err != nil || !inMemory(target) || !bornAt(target).After(v.bootEnded) {
		return false
	}
	isRemade := slices.ContainsFunc(remade, func(dir string) bool { return strings.HasPrefix(target, dir) })
	return !isRemade && !writes(v.bootScripts, path)
}

// writes reports whether scripts name a path other than as the value of a long flag, which is how a reader is given it.
func writes(scripts, path string) bool {
	isSeparator := func(r rune) bool { return strings.ContainsRune(" \t\n\"'>;", r) }
	words := strings.FieldsFunc(scripts, isSeparator)
	for i, word := range words {
		if word == path && (i == 0 || !strings.HasPrefix(words[i-1], "--")) {
			return true
		}
	}
	return false
}

// inMemory counts /tmp in, which is emptied or aged even where it is on a disk.
func inMemory(path string) bool {
	var s unix.Statfs_t
	return strings.HasPrefix(path, "/tmp/") || !ofKernel(path) && unix.Statfs(path, &s) == nil && s.Type == unix.TMPFS_MAGIC
}

func ofKernel(path string) bool {
	return strings.HasPrefix(path, "/proc/") || strings.HasPrefix(path, "/sys/") || path == "/dev/null"
}

// changedAt is the last change to a file, which unlike its modification time no copy preserves.
// It is zero for a file that is missing.
func changedAt(path string) time.Time {
	var s unix.Stat_t
	if unix.Stat(path, &s) != nil {
		return time.Time{}
	}
	return time.Unix(s.Ctim.Unix())
}

// bornAt falls back on the last change where the file system keeps no time of birth.
func bornAt(path string) time.Time {
	var s unix.Statx_t
	if unix.Statx(unix.AT_FDCWD, path, 0, unix.STATX_BTIME, &s) != nil || s.Mask&unix.STATX_BTIME == 0 {
		return changedAt(path)
	}
	return time.Unix(s.Btime.Sec, int64(s.Btime.Nsec))
}

// visit notes a read, and fails it for a file that is lost.
func (v *view) visit(path string) error {
	if v.seen.add(path); v.loses(path) {
		v.lost = appendNew(v.lost, path)
		return &fs.PathError{Op: "open", Path: path, Err: fs.ErrNotExist}
	}
	return nil
}

// ReadFile implements [host.FS].
func (v *view) ReadFile(path string) ([]byte, error) {
	if err := v.visit(path); err != nil {
		return nil, err
	}
	return v.OS.ReadFile(path)
}

// Stat implements [host.FS].
func (v *view) Stat(path string) (fs.FileInfo, error) {
	if err := v.visit(path); err != nil {
		return nil, err
	}
	return v.OS.Stat(path)
}

// Glob implements [host.FS].
func (v *view) Glob(pattern string) ([]string, error) {
	if strings.ContainsAny(filepath.Base(pattern), "*?[") {
		v.seen.add(filepath.Dir(pattern))
	} else {
		v.seen.add(pattern)
	}
	return v.OS.Glob(pattern)
}

// Walk implements [host.FS].
func (v *view) Walk(dir string) ([]string, error) {
	if err := v.visit(dir); err != nil {
		return nil, err
	}
	return v.OS.Walk(dir)
}

// absence says why a file will not be there, as the end of "which …", or returns "" if it will.
func (o occasion) absence(path string) string {
	switch {
	case o.files.Exists(path):
		return ""
	case o.view.loses(path):
		return "lasts only until the next boot"
	}
	return "does not exist"
}

func (v *view) exists(path string) bool { return (&host.Reader{FS: v}).Exists(path) }
