// Package faultfs is a file system for tests. It works on real files, can fail
// any one operation, and on a power cut forgets all that was not synced.
//
// Of this module it imports only files.
package faultfs

import (
	"errors"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"github.com/kubelet-agent/kubelet-agent/files"
)

// FS implements [files.FS]. Files that it has not touched count as synced. The
// zero FS is ready for use by one goroutine.
type FS struct {
	// Before, if set, is asked before each operation ("create", "mkdir",
	// "rename", "remove" or "sync"). An error from it is the operation's result.
	Before func(op, path string) error

	// live and durable are the directory entries that were touched, as processes see
	// them and as the disk holds them. A nil inode is an absent entry.
	live, durable map[string]*inode
}

type inode struct {
	mode   fs.FileMode
	synced []byte
}

// Loss says what a power cut takes.
type Loss int

const (
	// LoseAll takes every change that was not synced.
	LoseAll Loss = iota
	// LoseContent keeps every name, and empties the files that were not synced,
	// as a file system does that journals only its metadata.
	LoseContent
)

// Create implements [files.FS].
func (f *FS) Create(path string, data []byte, perm fs.FileMode, like string) error {
	return f.add("create", path, func() error { return files.OS{}.Create(path, data, perm, like) })
}

// Mkdir implements [files.FS].
func (f *FS) Mkdir(path string, perm fs.FileMode) error {
	return f.add("mkdir", path, func() error { return os.Mkdir(path, perm) })
}

func (f *FS) add(op, path string, do func() error) error {
	if err := f.do(op, do, path); err != nil {
		return err
	}
	info, err := os.Lstat(path)
	if err != nil {
		return err
	}
	f.live[path] = &inode{mode: info.Mode()}
	return nil
}

// Rename implements [files.FS].
func (f *FS) Rename(from, to string) error {
	if err := f.do("rename", func() error { return os.Rename(from, to) }, to, from); err != nil {
		return err
	}
	f.live[to], f.live[from] = f.live[from], nil
	return nil
}

// Remove implements [files.FS].
func (f *FS) Remove(path string) error {
	if err := f.do("remove", func() error { return os.Remove(path) }, path); err != nil {
		return err
	}
	f.live[path] = nil
	return nil
}

// Sync implements [files.FS]. It only records the call, and does not sync the real disk.
func (f *FS) Sync(path string) error {
	return f.do("sync", func() (err error) {
		switch node := f.live[path]; {
		case node == nil:
			err = &fs.PathError{Op: "sync", Path: path, Err: fs.ErrNotExist}
		case node.mode.IsDir():
			for entry, node := range f.live {
				if filepath.Dir(entry) == path {
					f.durable[entry] = node
				}
			}
		default:
			node.synced, err = os.ReadFile(path)
		}
		return err
	}, path)
}

// do names an operation by its first path.
func (f *FS) do(op string, do func() error, paths ...string) error {
	if f.Before != nil {
		if err := f.Before(op, paths[0]); err != nil {
			return &fs.PathError{Op: op, Path: paths[0], Err: err}
		}
	}
	for _, path := range paths {
		f.track(path)
	}
	return do()
}

// track notes what path holds when it is first touched, or when something else
// has made or removed it since.
func (f *FS) track(path string) {
	if f.live == nil {
		f.live, f.durable = map[string]*inode{}, map[string]*inode{}
	}
	info, err := os.Lstat(path)
	if node, known := f.live[path]; known && (node != nil) == (err == nil) {
		return
	}
	var node *inode
	if err == nil {
		content, _ := os.ReadFile(path) // a directory has none
		node = &inode{mode: info.Mode(), synced: content}
	}
	f.live[path], f.durable[path] = node, node
}

// PowerCut puts the real files into the state that the disk would hold.
func (f *FS) PowerCut(loss Loss) error {
	entries := f.durable
	if loss == LoseContent {
		entries = f.live
	}
	f.live, f.durable = nil, nil
	for _, path := range slices.Sorted(maps.Keys(entries)) { // a directory before its entries
		var err error
		switch node := entries[path]; {
		case node == nil:
			err = os.RemoveAll(path)
		case node.mode.IsDir():
			err = os.Mkdir(path, node.mode.Perm())
		default:
			err = os.WriteFile(path, node.synced, node.mode.Perm())
		}
		// An entry is lost with its directory, and a directory that is there may stay.
		if err != nil && !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, fs.ErrExist) {
			return err
		}
	}
	return nil
}
