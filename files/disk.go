package files

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
)

// FS is the set of primitive operations from which a [Disk] builds durable
// ones. None of them is durable alone. A test can wrap [OS] to fail exactly one
// operation, or to forget what was not synced.
type FS interface {
	// Create makes a file that must not exist yet. If like is a regular file,
	// the new one takes its mode, owner and SELinux label in place of perm.
	Create(path string, data []byte, perm fs.FileMode, like string) error
	Mkdir(path string, perm fs.FileMode) error
	Rename(from, to string) error
	Remove(path string) error
	// Sync flushes a file's content, or a directory's entries.
	Sync(path string) error
}

// Disk makes changes that have reached stable storage when its methods return.
// The zero Disk uses the real file system.
type Disk struct{ FS FS }

func (d Disk) fs() FS {
	if d.FS == nil {
		return OS{}
	}
	return d.FS
}

// Write replaces path in one step, making its directory if need be. A file that is
// replaced keeps its mode, owner and SELinux label; perm is for a new one. Two
// processes that may write one path must hold a [Lock].
func (d Disk) Write(path string, data []byte, perm fs.FileMode) error {
	// The name is fixed, so that crashes leave at most one behind, and is hidden
	// and has its own suffix, so that no reader of drop-in directories takes it up.
	staged := filepath.Join(filepath.Dir(path), "."+filepath.Base(path)+".new")
	err := d.stage(staged, path, data, perm)
	if err == nil {
		err = d.rename(staged, path)
	}
	if err != nil {
		_ = d.fs().Remove(staged) // only to give the space back
		return fmt.Errorf("writing %s: %w", path, err)
	}
	return nil
}

func (d Disk) stage(staged, target string, data []byte, perm fs.FileMode) error {
	create := func() error { return d.fs().Create(staged, data, perm, target) }
	err := create()
	switch {
	case errors.Is(err, fs.ErrExist):
		if err = d.fs().Remove(staged); err == nil {
			err = create()
		}
	case errors.Is(err, fs.ErrNotExist):
		if err = d.mkdirAll(filepath.Dir(staged), 0o755); err == nil {
			err = create()
		}
	}
	if err != nil {
		return err
	}
	return d.fs().Sync(staged)
}

// Rename moves a file within one file system.
func (d Disk) Rename(from, to string) error {
	if err := d.rename(from, to); err != nil {
		return fmt.Errorf("moving %s: %w", from, err)
	}
	return nil
}

func (d Disk) rename(from, to string) error {
	if err := d.fs().Rename(from, to); err != nil {
		return err
	}
	if err := d.fs().Sync(filepath.Dir(to)); err != nil || filepath.Dir(from) == filepath.Dir(to) {
		return err
	}
	return d.fs().Sync(filepath.Dir(from))
}

// Remove removes a file or an empty directory. One that is already gone is no error.
func (d Disk) Remove(path string) error {
	err := d.fs().Remove(path)
	if err == nil || errors.Is(err, fs.ErrNotExist) {
		// A process that crashed may have removed it and not synced.
		err = d.fs().Sync(filepath.Dir(path))
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("removing %s: %w", path, err)
	}
	return nil
}

// MkdirAll makes a directory with perm, and any missing parents with mode 0755.
func (d Disk) MkdirAll(path string, perm fs.FileMode) error {
	if err := d.mkdirAll(path, perm); err != nil {
		return fmt.Errorf("making %s: %w", path, err)
	}
	return nil
}

func (d Disk) mkdirAll(path string, perm fs.FileMode) error {
	parent := filepath.Dir(path)
	err := d.fs().Mkdir(path, perm)
	if errors.Is(err, fs.ErrNotExist) && parent != path {
		if err = d.mkdirAll(parent, 0o755); err == nil {
			err = d.fs().Mkdir(path, perm)
		}
	}
	if errors.Is(err, fs.ErrExist) {
		return nil
	}
	if err != nil {
		return err
	}
	return d.fs().Sync(parent)
}

// Write is [Disk.Write] on the real file system.
func Write(path string, data []byte, perm fs.FileMode) error { return Disk{}.Write(path, data, perm) }

// Rename is [Disk.Rename] on the real file system.
func Rename(from, to string) error { return Disk{}.Rename(from, to) }

// Remove is [Disk.Remove] on the real file system.
func Remove(path string) error { return Disk{}.Remove(path) }
