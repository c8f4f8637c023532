package store

import (
	"encoding/json"
	"errors"
	"fmt"
	"path/filepath"

	"github.com/kubelet-agent/kubelet-agent/agent/internal/host"
	"github.com/kubelet-agent/kubelet-agent/agent/internal/state"
	"github.com/kubelet-agent/kubelet-agent/agent/internal/txn"
)

const levelVersion = 1

// storedLevel is all that a record says of a temporary log level. It has a file of its own beside each copy
// of the record, so an agent that knows of no level finds the revision in force, and no change under way.
type storedLevel struct {
	state.Format
	Level  txn.Level  `json:"level"`
	Change txn.Change `json:"change,omitzero"`
}

func levelPath(recordPath string) string {
	return filepath.Join(filepath.Dir(recordPath), "log-level.json")
}

// levelFile has no content for a record with no level.
func levelFile(recordPath string, r txn.Record) (f host.File, err error) {
	f = host.File{Path: levelPath(recordPath), Perm: 0o600}
	_, level, change := r.SplitLevel()
	if level == (txn.Level{}) && change.Phase == txn.Idle {
		return f, nil
	}
	if f.Content, err = json.Marshal(storedLevel{state.Format{Version: levelVersion}, level, change}); err != nil {
		return f, fmt.Errorf("encoding %s: %w", f.Path, err)
	}
	return f, nil
}

// withLevel adds its level to a record. A level that cannot be used does not cost the node its revision.
func (s Store) withLevel(recordPath string, r txn.Record) (txn.Record, error) {
	stored, err := state.Load[storedLevel](state.File{FS: s.FS, Path: levelPath(recordPath)}, levelVersion)
	if errors.Is(err, state.ErrUnusable) {
		stored.Level = txn.UnknownLevel()
	} else if err != nil {
		return txn.Record{}, err
	}
	return r.WithLevel(stored.Level, stored.Change), nil
}
