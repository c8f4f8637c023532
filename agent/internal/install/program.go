package install

import (
	"bytes"
	"fmt"
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/kubelet-agent/kubelet-agent/agent/internal/state"
)

// programPaths are in the order of preference.
var programPaths = []string{state.Program, state.FallbackProgram}

// chooseProgramPath returns the path for the program. One that is installed stays where it is,
// so that a host never has two.
func (h Host) chooseProgramPath() (string, error) {
	for _, suits := range []func(string) bool{func(path string) bool { return exists(h.path(path)) }, h.canHoldProgram} {
		if i := slices.IndexFunc(programPaths, suits); i >= 0 {
			return programPaths[i], nil
		}
	}
	return "", fmt.Errorf("this host has no place for the agent: both %s and %s are mounted read-only or noexec",
		filepath.Dir(state.Program), filepath.Dir(state.FallbackProgram))
}

// canHoldProgram goes by the mount of the nearest directory that exists. Any other
// fault, such as a full disk, shows when the program is written, and is no reason to move it.
func (h Host) canHoldProgram(path string) bool {
	statfs := h.statfs
	if statfs == nil {
		statfs = unix.Statfs
	}
	for dir := path; dir != "/"; {
		dir = filepath.Dir(dir)
		if s := new(unix.Statfs_t); statfs(h.path(dir), s) == nil {
			return s.Flags&(unix.ST_RDONLY|unix.ST_NOEXEC) == 0
		}
	}
	return true
}

// unitFor returns the text of the unit that runs the program at that path.
func unitFor(program string) []byte {
	if program == state.Program {
		return unitFile
	}
	return bytes.Replace(unitFile, []byte("ExecStart=/usr/bin/env kubelet-agent "), []byte("ExecStart=/usr/bin/env "+program+" "), 1)
}
