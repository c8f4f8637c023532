package install

import (
	"bytes"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
)

type file struct {
	path    string
	content []byte
	perm    fs.FileMode
}

// swap replaces files on trial. Until it is committed or undone, each file that
// it changed has its last good content beside it, in a backup that is empty if
// there was no file. The backups are its only state: a swap that a crash cut
// short is taken up by the next one, which has the same good files to go back to.
type swap struct {
	host  Host
	files []file
}

func (s swap) backup(path string) string {
	return s.host.path(filepath.Join(filepath.Dir(path), "."+filepath.Base(path)+".previous"))
}

func (s swap) begin() error {
	for _, f := range s.files {
		current, err := os.ReadFile(s.host.path(f.path))
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		if bytes.Equal(current, f.content) {
			continue
		}
		if !exists(s.backup(f.path)) {
			if err := s.host.disk.Write(s.backup(f.path), current, f.perm); err != nil {
				return err
			}
		}
		if err := s.host.disk.Write(s.host.path(f.path), f.content, f.perm); err != nil {
			return err
		}
	}
	return nil
}

// pending reports whether any file is on trial.
func (s swap) pending() bool {
	return slices.ContainsFunc(s.files, func(f file) bool { return exists(s.backup(f.path)) })
}

// before returns a file's last good content, which is empty if there was none.
func (s swap) before(path string) []byte {
	content, err := os.ReadFile(s.backup(path))
	if err != nil {
		content, _ = os.ReadFile(s.host.path(path))
	}
	return content
}

func (s swap) commit() error {
	for _, f := range s.files {
		if err := s.host.disk.Remove(s.backup(f.path)); err != nil {
			return err
		}
	}
	return nil
}

// undo needs no free space.
func (s swap) undo() error {
	var errs []error
	for _, f := range s.files {
		errs = append(errs, s.restore(s.backup(f.path), s.host.path(f.path)))
	}
	return errors.Join(errs...)
}

func (s swap) restore(backup, path string) error {
	info, err := os.Stat(backup)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil
	case err != nil:
		return err
	case info.Size() > 0:
		return s.host.disk.Rename(backup, path)
	}
	if err := s.host.disk.Remove(path); err != nil {
		return err
	}
	return s.host.disk.Remove(backup)
}
