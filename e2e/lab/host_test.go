package lab_test

import (
	"bytes"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/kubelet-agent/kubelet-agent/internal/dev/lab"
)

// traces lists what a lab has on the host. It does not ask the lab, and so
// finds what the lab has forgotten.
func traces(name string) []string {
	var found []string
	contains := func(pattern, text string) {
		files, _ := filepath.Glob(pattern)
		for _, file := range files {
			if content, _ := os.ReadFile(file); bytes.Contains(content, []byte(text)) && !isZombie(filepath.Dir(file)) {
				found = append(found, file)
			}
		}
	}
	contains("/proc/[0-9]*/environ", "LAB_NAME="+strings.TrimSuffix(name, "-demo")+"\x00") // processes, and so their namespaces
	contains("/proc/[0-9]*/cgroup", name+".")
	contains("/proc/self/mountinfo", "/"+name+"/")
	contains("/sys/block/loop*/loop/backing_file", "/"+name+"/")
	_ = filepath.WalkDir("/sys/fs/cgroup", func(path string, entry fs.DirEntry, err error) error {
		if err != nil || !strings.HasPrefix(entry.Name(), "lab-") {
			return nil // other labs' cgroups come and go
		}
		if strings.Contains(entry.Name(), name+".") {
			found = append(found, path)
		}
		return fs.SkipDir
	})
	directories, _ := filepath.Glob("/var/lib/*/" + name)
	return append(found, directories...)
}

// isZombie tells a process that has ended, and that the host's init has yet to reap.
func isZombie(dir string) bool {
	status, err := os.ReadFile(filepath.Join(dir, "status"))
	return bytes.Contains(status, []byte("State:\tZ")) || err != nil && strings.HasPrefix(dir, "/proc/")
}

// volatile matches the settings that change by themselves.
var volatile = regexp.MustCompile(`/(ns_last_pid|perf_event_max_sample_rate|tainted|binfmt_misc/.*|stat_refresh)$`)

// settings returns the host's kernel settings, links and named namespaces.
func settings(t *testing.T) map[string]string {
	t.Helper()
	all := map[string]string{}
	_ = filepath.WalkDir("/proc/sys", func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() && !volatile.MatchString(path) {
			if info, err := entry.Info(); err == nil && info.Mode()&0o600 == 0o600 {
				value, _ := os.ReadFile(path)
				all[path] = string(value)
			}
		}
		return nil
	})
	for _, object := range []string{"link", "route", "netns"} {
		out, err := lab.Output(exec.Command("ip", "-brief", object))
		if err != nil {
			t.Fatal(err)
		}
		all[object] = out
	}
	return all
}

// expectCleanHost returns a check that a lab has left the host as it is now.
func expectCleanHost(t *testing.T, name string) func() {
	t.Helper()
	before := settings(t)
	t.Cleanup(func() { _ = lab.Down(name) }) // for a test that failed half-way
	return func() {
		t.Helper()
		if left := traces(name); len(left) > 0 {
			t.Errorf("the lab has left:\n%s", strings.Join(left, "\n"))
		}
		if diff := cmp.Diff(before, settings(t)); diff != "" {
			t.Errorf("the host has changed (-before +after):\n%s", diff)
		}
	}
}

func hasTrace(name, part string) bool {
	return slices.ContainsFunc(traces(name), func(trace string) bool { return strings.Contains(trace, part) })
}
