package daemon

import (
	"errors"
	"fmt"
	"time"

	"github.com/kubelet-agent/kubelet-agent/agent/internal/host"
	"github.com/kubelet-agent/kubelet-agent/agent/internal/report"
	"github.com/kubelet-agent/kubelet-agent/agent/internal/state"
	"github.com/kubelet-agent/kubelet-agent/agent/internal/txn"
	"github.com/kubelet-agent/kubelet-agent/agent/internal/txn/store"
	"github.com/kubelet-agent/kubelet-agent/api"
)

// load gives up on a record only if it is damaged, or keeps failing to be read.
func (d *daemon) load() (txn.Record, bool) {
	const tries = 5 // well within the unit's TimeoutStartSec
	for try := 1; ; try++ {
		record, thisBoot, err := store.Store{FS: d.sources.FS}.Load()
		if err == nil {
			return record, thisBoot
		}
		if try < tries && !errors.Is(err, state.ErrUnusable) {
			time.Sleep(time.Second)
			continue
		}
		d.record(report.Event{Code: api.CodeStateDamaged, Message: err.Error() + "; the node has no revision until it is given one again", Warning: true})
		d.stored(store.DurablePath).SetAside()
		return txn.Record{}, false
	}
}

// ReadRecord is for a command. Like the daemon, it takes a damaged record for none.
func ReadRecord(fs host.FS) (txn.Record, error) {
	record, _, err := store.Store{FS: fs}.Load()
	if err != nil && !errors.Is(err, state.ErrUnusable) {
		return record, fmt.Errorf("reading which revision is in force: %w", err)
	}
	return record, nil
}
