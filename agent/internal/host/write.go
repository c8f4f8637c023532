package host

import (
	"bytes"
	"errors"
	"io/fs"
	"path/filepath"

	"github.com/kubelet-agent/kubelet-agent/files"
)

// ErrStale ends an action that rests on an observation which no longer holds.
// Nothing has failed: the caller looks again, and decides again.
var ErrStale = errors.New("the node has changed since it was observed")

// File says what one path should hold. With nil Content it should not exist.
type File struct {
	Path    string
	Content []byte
	Perm    fs.FileMode
	// StandsFor is a file of the node's whose readers must be able to read this one, if there is such a file.
	StandsFor string
}

// Is reports whether f is as it should be if it has that content, which is nil
// for a missing file.
func (f File) Is(content []byte) bool {
	return (f.Content == nil) == (content == nil) && bytes.Equal(f.Content, content)
}

// Holds reports whether the node has f as it should be.
func Holds(fsys FS, f File) bool {
	r := Reader{FS: fsys}
	return f.Is(r.Bytes(f.Path)) && r.Err == nil
}

// Write makes the node hold f, durably. It writes nothing if that is so already,
// and needs no free space if f's backup has the content.
func Write(fsys FS, f File) error {
	if Holds(fsys, f) {
		return nil
	}
	return Overwrite(fsys, f)
}

// Overwrite is [Write] for a caller that has just found that the node does not hold f.
func Overwrite(fsys FS, f File) error {
	disk, backup := files.Disk{FS: fsys}, f.backup()
	switch {
	case f.Content == nil:
		return disk.Remove(f.Path)
	case Holds(fsys, backup) && fsys.Sync(backup.Path) == nil:
		return disk.Rename(backup.Path, f.Path)
	}
	return disk.Write(f.Path, f.Content, f.Perm)
}

// Backup keeps a hidden copy of f beside it, which [Write] can rename into place
// on a full disk. The copy needs no sync: it is compared before use, and after a
// power cut nothing needs it.
func Backup(fsys FS, f File) error {
	RemoveBackup(fsys, f.Path)
	if err := fsys.Create(f.backup().Path, f.Content, f.Perm, f.Path); !Missing(err) {
		return err
	}
	return nil // with no directory there is no old file either
}

// KeepBackup makes f's backup, unless that is there already.
func KeepBackup(fsys FS, f File) {
	if !Holds(fsys, f.backup()) {
		_ = Backup(fsys, f) // without it, writing f only needs free space
	}
}

// RemoveBackup also removes what an interrupted write of path has left.
func RemoveBackup(fsys FS, path string) {
	for _, leftover := range []string{hidden(path, ".old"), hidden(path, ".new")} {
		if _, err := fsys.Stat(leftover); !Missing(err) {
			_ = fsys.Remove(leftover) // it only takes space, and the agent's next start tries again
		}
	}
}

func (f File) backup() File {
	f.Path = hidden(f.Path, ".old")
	return f
}

func hidden(path, suffix string) string {
	return filepath.Join(filepath.Dir(path), "."+filepath.Base(path)+suffix)
}
