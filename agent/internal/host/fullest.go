package host

import (
	"cmp"
	"context"
	"fmt"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// Usage is what fills one file system.
type Usage struct {
	Mount string `json:"mount"`
	// Unit is "bytes" or "inodes", whichever is the scarcer.
	Unit  string `json:"unit"`
	Used  uint64 `json:"used"`
	Total uint64 `json:"total"`
	// Largest are the deepest files and directories that each hold a twentieth of what is used.
	Largest []Share `json:"largest"`
}

// Share is the part of a [Usage] that a file or directory has.
type Share struct {
	Path string `json:"path"`
	Used uint64 `json:"used"`
}

func (u Usage) fraction() float64 { return float64(u.Used) / float64(max(u.Total, 1)) }

// Fullest measures the fullest of the file systems that hold paths. It reads every directory of
// that file system, so it is not for the daemon. If ctx ends first, Largest is incomplete.
func Fullest(ctx context.Context, paths ...string) (fullest Usage) {
	for _, path := range paths {
		var s unix.Statfs_t
		if unix.Statfs(path, &s) != nil {
			continue
		}
		block := uint64(s.Frsize) //nolint:gosec // a size is not negative
		for _, u := range []Usage{
			{Unit: "bytes", Used: (s.Blocks - s.Bavail) * block, Total: s.Blocks * block},
			{Unit: "inodes", Used: s.Files - s.Ffree, Total: s.Files},
		} {
			if u.Mount = mountOf(path); u.fraction() > fullest.fraction() {
				fullest = u
			}
		}
	}
	if fullest.Mount == "" {
		return fullest
	}
	measure := map[string]string{"bytes": "--block-size=1", "inodes": "--inodes"}[fullest.Unit]
	// It fails for any file that goes while it counts, and what it has printed holds all the same.
	out, _ := exec.CommandContext(ctx, "du", "--one-file-system", "--all", "--null", measure, fmt.Sprint("--threshold=", max(1, fullest.Used/20)), fullest.Mount).Output()
	fullest.Largest = deepest(string(out))
	return fullest
}

// mountOf returns the highest directory above path that is on its device.
func mountOf(path string) string {
	var here, above unix.Stat_t
	path, _ = filepath.EvalSymlinks(path)
	for unix.Stat(path, &here) == nil && path != "/" && unix.Stat(filepath.Dir(path), &above) == nil && above.Dev == here.Dev {
		path = filepath.Dir(path)
	}
	return path
}

// deepest reads the output of du, in which a directory directly follows what it holds.
func deepest(out string) (shares []Share) {
	var previous string
	for entry := range strings.SplitSeq(out, "\x00") {
		size, path, _ := strings.Cut(entry, "\t")
		if used, err := strconv.ParseUint(size, 10, 64); err == nil && !strings.HasPrefix(previous, strings.TrimSuffix(path, "/")+"/") {
			shares = append(shares, Share{path, used})
		}
		previous = path
	}
	slices.SortStableFunc(shares, func(a, b Share) int { return cmp.Compare(b.Used, a.Used) })
	return shares
}
