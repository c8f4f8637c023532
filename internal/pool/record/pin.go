package record

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubelet-agent/kubelet-agent/api"
)

const pinKey = "pin.json"

// Pin is an admin's undo. It holds a pool at a revision though its configs render
// another, so that a tool which puts the bad config back does not fight it.
type Pin struct {
	Revision string `json:"revision"`
	// Undone lists the revisions that the configs may render without ending the pin.
	Undone []string  `json:"undone,omitempty"`
	By     string    `json:"by,omitempty"`
	At     time.Time `json:"at"`
}

type storedPin struct {
	Format
	Pin
}

// PinName returns the name of the ConfigMap that holds a pool's pin, in [api.Namespace].
func PinName(pool string) string { return "pin-" + pool }

// ReadPin decodes the pin in a ConfigMap.
func ReadPin(cm *corev1.ConfigMap) (*Pin, error) {
	s, err := Decode[storedPin](cm, pinKey)
	if err != nil {
		return nil, err
	}
	return &s.Pin, nil
}

// Write makes the ConfigMap the pool's pin. Its label wakes the controller.
func (p Pin) Write(cm *corev1.ConfigMap, pool string) error {
	cm.Name, cm.Labels = PinName(pool), map[string]string{api.LabelPool: pool}
	return Encode(cm, pinKey, storedPin{Current, p})
}

// Holds reports whether the pin stays while the pool's configs render that revision,
// which is empty if they are refused.
func (p Pin) Holds(rendered string) bool {
	return rendered == "" || rendered == p.Revision || slices.Contains(p.Undone, rendered)
}
