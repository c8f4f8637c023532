package record

import (
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubelet-agent/kubelet-agent/api"
)

const (
	namePrefix = "rollout-"
	dataKey    = "record.json"
)

type stored struct {
	Format
	Record
}

// Name returns the name of a pool's ConfigMap, in [api.Namespace].
func Name(pool string) string { return namePrefix + pool }

// PoolOf returns the pool whose record a ConfigMap of that name would hold.
func PoolOf(configMap string) (pool string, ok bool) { return strings.CutPrefix(configMap, namePrefix) }

// Read decodes the record in a ConfigMap.
func Read(cm *corev1.ConfigMap) (*Record, error) {
	s, err := Decode[stored](cm, dataKey)
	if err != nil {
		return nil, err
	}
	for node, slot := range s.Slots {
		if slot.Want == (api.Attempt{}) {
			slot.Want = s.Want()
			s.Slots[node] = slot
		}
	}
	// A stored baseline may list checks for a node that was never probed. They must not be waived.
	for i, b := range s.Baselines {
		if b.NotReady {
			s.Baselines[i].Waived = nil
		}
	}
	return &s.Record, nil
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
	return Encode(cm, dataKey, stored{Current, *short})
}
