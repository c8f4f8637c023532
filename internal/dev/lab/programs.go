package lab

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/kubelet-agent/kubelet-agent/files"
)

// Checkout finds the root of the source tree, from the working directory or else
// from where this program lies.
func Checkout() (string, error) {
	for _, find := range []func() (string, error){os.Getwd, os.Executable} {
		dir, err := find()
		for ; err == nil && dir != "/"; dir = filepath.Dir(dir) {
			if _, err := os.Stat(filepath.Join(dir, "cmd", "kubelet-agent")); err == nil {
				return dir, nil
			}
		}
	}
	return "", errors.New("this needs kubelet-agent's source: run it inside a checkout")
}

// programDir holds the product's programs. LAB_PROGRAMS names a directory in which
// they have been built already.
func programDir() (dir string, built bool, err error) {
	if dir := os.Getenv("LAB_PROGRAMS"); dir != "" {
		dir, err = filepath.Abs(dir)
		return dir, true, err
	}
	checkout, err := Checkout()
	return filepath.Join(checkout, "bin", "unstamped"), false, err
}

// Programs brings the named programs of cmd/ up to date, and returns their directory.
func Programs(ctx context.Context, progress io.Writer, programs ...string) (string, error) {
	dir, built, err := programDir()
	if built || err != nil {
		return dir, err
	}
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return "", err
	}
	unlock, err := files.Lock(dir)
	if err != nil {
		return "", err
	}
	defer unlock()
	fmt.Fprintf(progress, "lab: building %s\n", strings.Join(programs, " and "))
	args := []string{"build", "-ldflags=-s -w", "-o", dir + "/"}
	for _, name := range programs {
		args = append(args, "../../cmd/"+name)
	}
	build := exec.CommandContext(ctx, "go", args...)
	build.Dir, build.Env = dir, append(os.Environ(), "CGO_ENABLED=0")
	return dir, run(build)
}
