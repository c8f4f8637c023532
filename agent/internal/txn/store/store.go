// Package store keeps the transaction's record, twice. The copy in /var/lib says what
// the next boot runs. The copy in /run says what this boot runs, is what prepare
// follows, and can be written when the disk is full or read-only.
//
// Of this module it imports the agent's host, state and txn.
package store

import (
	"errors"
	"fmt"
	"path/filepath"

	"github.com/kubelet-agent/kubelet-agent/agent/internal/host"
	"github.com/kubelet-agent/kubelet-agent/agent/internal/state"
	"github.com/kubelet-agent/kubelet-agent/agent/internal/txn"
)

// The two copies, and where a damaged one is kept as evidence.
const (
	DurablePath = state.Dir + "/journal.json"
	bootPath    = state.RunDir + "/journal.json"
	damagedPath = DurablePath + state.DamagedSuffix
)

// Store is the record's place on one node.
type Store struct{ FS host.FS }

// Load returns the record, and whether it was written in this boot. A node that has
// none has the zero record, which also comes with any error.
func (s Store) Load() (r txn.Record, thisBoot bool, err error) {
	if r, err = s.Published(); !host.Missing(err) && !errors.Is(err, state.ErrUnusable) {
		return r, err == nil, err
	}
	if r, err = s.read(DurablePath); host.Missing(err) {
		err = nil
	}
	return r, false, err
}

// Published returns this boot's record.
func (s Store) Published() (txn.Record, error) { return s.read(bootPath) }

func (s Store) read(path string) (txn.Record, error) {
	data, err := s.FS.ReadFile(path)
	if err != nil {
		return txn.Record{}, err
	}
	r, err := decode(data)
	if err != nil {
		return r, fmt.Errorf("%s %w: %w", path, state.ErrUnusable, err)
	}
	return s.withLevel(path, r)
}

// Persist makes r what the next boot finds.
func (s Store) Persist(r txn.Record) error {
	stale, err := s.staleFiles(DurablePath, r)
	if err != nil || stale == nil {
		return err
	}
	// Whoever created the directory may not have lived to sync its name.
	if node := (host.Reader{FS: s.FS}); node.Exists(state.Dir) && !node.Exists(DurablePath) {
		if err := s.FS.Sync(filepath.Dir(state.Dir)); err != nil {
			return err
		}
	}
	return s.each(host.Overwrite, stale)
}

// Publish makes r what prepare finds. If it cannot, prepare finds nothing and so
// does nothing, where an old record would have it undo the daemon's work.
func (s Store) Publish(r txn.Record) error {
	stale, err := s.staleFiles(bootPath, r)
	if err == nil {
		err = s.each(host.Overwrite, stale)
	}
	if err != nil && host.Write(s.FS, host.File{Path: bootPath}) == nil {
		return nil
	}
	return err
}

// Remove removes every copy.
func (s Store) Remove() error {
	return s.each(host.Write, []host.File{{Path: damagedPath}, {Path: DurablePath}, {Path: levelPath(DurablePath)}, {Path: bootPath}, {Path: levelPath(bootPath)}})
}

// each stops at the first file that cannot be written.
func (s Store) each(write func(host.FS, host.File) error, files []host.File) error {
	for _, f := range files {
		if err := write(s.FS, f); err != nil {
			return err
		}
	}
	return nil
}

// staleFiles returns what must be written for one copy to hold r.
func (s Store) staleFiles(path string, r txn.Record) (stale []host.File, err error) {
	data, err := encode(r)
	if err != nil {
		return nil, fmt.Errorf("encoding %s: %w", path, err)
	}
	level, err := levelFile(path, r)
	if err != nil {
		return nil, err
	}
	for _, f := range []host.File{level, {Path: path, Content: data, Perm: 0o600}} {
		if !host.Holds(s.FS, f) {
			stale = append(stale, f)
		}
	}
	return stale, nil
}
