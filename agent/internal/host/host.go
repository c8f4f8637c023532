// Package host is the agent's only way to the node's files. Each read and each
// write is one named operation of [FS], so a test can fail exactly that one. [Fullest],
// which only a command calls, measures the real disks.
//
// Of this module it imports only files.
package host

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"github.com/kubelet-agent/kubelet-agent/files"
)

// SearchPath is where systemd looks for a program, and what it gives a unit as PATH.
const SearchPath = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

// FS is the node's file system. Paths are absolute.
type FS interface {
	files.FS
	ReadFile(path string) ([]byte, error)
	Stat(path string) (fs.FileInfo, error)
	Statfs(path string) (unix.Statfs_t, error)
	Glob(pattern string) ([]string, error)
	// Walk returns the files at any depth below dir, in the order of [filepath.WalkDir].
	Walk(dir string) ([]string, error)
	// Set writes to a file of the kernel's, which cannot be replaced by a rename.
	Set(path string, value []byte) error
	// CopyLabel is [files.CopyLabel].
	CopyLabel(path, like string) error
	// Lock waits for an exclusive lock on a directory, which it creates if need be.
	Lock(dir string) (unlock func(), err error)
}

// OS is the real file system.
type OS struct{ files.OS }

// ReadFile implements [FS].
func (OS) ReadFile(path string) ([]byte, error) { return os.ReadFile(path) }

// Stat implements [FS].
func (OS) Stat(path string) (fs.FileInfo, error) { return os.Stat(path) }

// Statfs implements [FS].
func (OS) Statfs(path string) (s unix.Statfs_t, err error) {
	err = unix.Statfs(path, &s)
	return s, err
}

// Glob implements [FS].
func (OS) Glob(pattern string) ([]string, error) { return filepath.Glob(pattern) }

// Walk implements [FS].
func (OS) Walk(dir string) (paths []string, err error) {
	err = filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			paths = append(paths, path)
		}
		return err
	})
	return paths, err
}

// Set implements [FS].
func (OS) Set(path string, value []byte) error {
	f, err := os.OpenFile(path, os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	_, err = f.Write(value)
	return errors.Join(err, f.Close())
}

// CopyLabel implements [FS].
func (OS) CopyLabel(path, like string) error { return files.CopyLabel(path, like) }

// Lock implements [FS].
func (OS) Lock(dir string) (unlock func(), err error) {
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return nil, err
	}
	return files.Lock(dir)
}
