package record

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubelet-agent/kubelet-agent/api"
)

const (
	namePrefix = "rollout-"
	dataKey    = "record.json"
	version    = 1
)

// ErrNewer marks a record that a later release wrote.
var ErrNewer = errors.New("written by a newer release")

type stored struct {
	Version int `json:"version"`
	*Record
}

// Name returns the name of a pool's ConfigMap, in [api.Namespace].
func Name(pool string) string { return namePrefix + pool }

// PoolOf returns the pool whose record a ConfigMap of that name would hold.
func PoolOf(configMap string) (pool string, ok bool) { return strings.CutPrefix(configMap, namePrefix) }

// Read decodes the record in a ConfigMap.
func Read(cm *corev1.ConfigMap) (*Record, error) {
	s := stored{Record: &Record{}}
	err := json.Unmarshal([]byte(cm.Data[dataKey]), &s)
	switch {
	case s.Version > version:
		err = fmt.Errorf("%w: its format version is %d, and this one reads %d", ErrNewer, s.Version, version)
	case err == nil && s.Version < 1:
		err = errors.New("it has no format version")
	}
	if err != nil {
		return nil, fmt.Errorf("reading %s of ConfigMap %s: %w", dataKey, cm.Name, err)
	}
	for node, slot := range s.Slots {
		if slot.Want == (api.Attempt{}) {
			slot.Want = s.Want()
			s.Slots[node] = slot
		}
	}
	return s.Record, nil
}

// Write replaces the ConfigMap's data with the record.
func (r *Record) Write(cm *corev1.ConfigMap) error {
	// Nearly every slot wants the target, and saying so would double its size.
	short := r.Clone()
	for node, slot := range short.Slots {
		if slot.Want == r.Want() {
			slot.Want = api.Attempt{}
			short.Slots[node] = slot
		}
	}
	data, err := json.Marshal(stored{Version: version, Record: short})
	if err != nil {
		return fmt.Errorf("encoding ConfigMap %s: %w", cm.Name, err)
	}
	cm.Data = map[string]string{dataKey: string(data)}
	return nil
}
