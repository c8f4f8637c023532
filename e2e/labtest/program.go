package labtest

import (
	"io"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"testing"

	"github.com/kubelet-agent/kubelet-agent/internal/dev/image"
	"github.com/kubelet-agent/kubelet-agent/internal/dev/lab"
	"github.com/kubelet-agent/kubelet-agent/internal/names"
	"github.com/kubelet-agent/kubelet-agent/internal/version"
)

var programs sync.Map // from a name to a func() (string, error) that builds it once

// Program returns the path of one of the programs in cmd/, freshly built.
func Program(t testing.TB, name string) string {
	t.Helper()
	build, _ := programs.LoadOrStore(name, sync.OnceValues(func() (string, error) { return lab.Programs(ctx, io.Discard, name) }))
	dir, err := build.(func() (string, error))()
	if err != nil {
		t.Fatal(err)
	}
	return filepath.Join(dir, name)
}

// PreviousRelease returns the directory with that release's programs and deploy/.
// Without the git history the test is skipped even in CI, since no set-up can supply it.
func PreviousRelease(t testing.TB) string {
	t.Helper()
	checkout, err := lab.Checkout()
	var dir string
	if err == nil {
		dir, err = lab.Output(exec.Command("make", "--silent", "--no-print-directory", "-C", checkout, "previous-release"))
	}
	if err != nil {
		t.Fatal(err)
	}
	if dir == "" {
		t.Skip("the previous release is built from the git history, which this checkout lacks; try: git fetch --unshallow")
	}
	return strings.TrimSpace(dir)
}

// ProductImage returns the path of an archive that holds the image which deploy/ runs, freshly built.
func ProductImage(t testing.TB) string {
	t.Helper()
	Program(t, names.Controller) // the image holds both
	dir, archive := filepath.Dir(Program(t, names.Agent)), filepath.Join(t.TempDir(), "image.tar")
	if err := image.WriteArchive(archive, image.Name, image.Product(dir, runtime.GOARCH, version.String())); err != nil {
		t.Fatal(err)
	}
	return archive
}
