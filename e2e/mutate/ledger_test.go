package mutate

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"slices"
	"sync"
	"time"
)

// ledgerVersion is raised when the format or the judge changes, since older results then mean something else.
const ledgerVersion = 1

// result holds what was seen of one value. The verdict is not stored: it follows from this.
type result struct {
	Rollout rollout `json:"rollout"`
	// Finding is missing while a stopped value waits for a bench.
	Finding *finding `json:"finding,omitempty"`
	// Among is the size of the batch in which the value was tried.
	Among int `json:"among"`
}

// harmfulBatch reached the second node. If none of its values is harmful alone, the mix is.
type harmfulBatch struct {
	Values []string `json:"values"`
	Harm   string   `json:"harm"`
}

// ledger is a campaign's results, which are on disk after each trial.
type ledger struct {
	Version int `json:"version"`
	// Spent is the wall time of all the runs that have added to it.
	Spent          time.Duration     `json:"spent"`
	Results        map[string]result `json:"results"`
	HarmfulBatches []harmfulBatch    `json:"harmfulBatches,omitempty"`

	mu    sync.Mutex
	file  string
	saved time.Time
}

func openLedger(file string, resume bool) (*ledger, error) {
	l := &ledger{Version: ledgerVersion, Results: map[string]result{}, file: file, saved: time.Now()}
	content, err := os.ReadFile(file)
	if !resume || errors.Is(err, fs.ErrNotExist) {
		return l, nil
	}
	if err == nil {
		err = json.Unmarshal(content, l)
	}
	if err == nil && l.Version != ledgerVersion {
		err = fmt.Errorf("it has version %d, not %d", l.Version, ledgerVersion)
	}
	if err != nil {
		return nil, fmt.Errorf("resuming from %s: %w", file, err)
	}
	return l, nil
}

// update makes a change, and replaces the file in one step so that a killed run leaves a whole one.
func (l *ledger) update(change func()) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	change()
	l.Spent, l.saved = l.Spent+time.Since(l.saved), time.Now()
	content, err := json.MarshalIndent(l, "", "  ")
	if err != nil {
		return err
	}
	if err := os.WriteFile(l.file+".new", content, 0o644); err != nil {
		return err
	}
	return os.Rename(l.file+".new", l.file)
}

// forget drops the results of the values whose names match, and the batches that they were in.
func (l *ledger) forget(matches func(name string) bool) {
	maps.DeleteFunc(l.Results, func(name string, _ result) bool { return matches(name) })
	l.HarmfulBatches = slices.DeleteFunc(l.HarmfulBatches, func(b harmfulBatch) bool { return slices.ContainsFunc(b.Values, matches) })
}
