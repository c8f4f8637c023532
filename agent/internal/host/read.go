package host

import (
	"errors"
	"io/fs"
	"strings"
	"syscall"
)

// Missing reports whether err only says that a file is not there.
func Missing(err error) bool {
	return errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR)
}

// Reader reads files that may be missing. A read that fails is not the same as a
// missing file, so the first such error is kept in Err.
type Reader struct {
	FS  FS
	Err error
}

func (r *Reader) note(err error) {
	if r.Err == nil && !Missing(err) {
		r.Err = err
	}
}

// Bytes returns nil only for a file that is missing.
func (r *Reader) Bytes(path string) []byte {
	data, err := r.FS.ReadFile(path)
	if r.note(err); data == nil && !Missing(err) {
		return []byte{}
	}
	return data
}

// Text returns a file's content without the white space around it.
func (r *Reader) Text(path string) string { return strings.TrimSpace(string(r.Bytes(path))) }

// Stat returns nil for a file that is missing or cannot be examined.
func (r *Reader) Stat(path string) fs.FileInfo {
	info, err := r.FS.Stat(path)
	r.note(err)
	return info
}

// Exists is false only for a file that is known to be missing.
func (r *Reader) Exists(path string) bool {
	_, err := r.FS.Stat(path)
	r.note(err)
	return !Missing(err)
}

// Glob is [FS.Glob].
func (r *Reader) Glob(pattern string) []string {
	paths, err := r.FS.Glob(pattern)
	r.note(err)
	return paths
}

// Walk is [FS.Walk].
func (r *Reader) Walk(dir string) []string {
	paths, err := r.FS.Walk(dir)
	r.note(err)
	return paths
}
