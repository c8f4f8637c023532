package history

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kubelet-agent/kubelet-agent/internal/pool/record"
)

const (
	// DeletionsName names the ConfigMap in which the webhook notes who deletes a config.
	// A deleted object can carry no stamp.
	DeletionsName = "deletions"
	deletionsKey  = "deletions.json"
	// maxDeletions need last only until the pools have been rendered again.
	maxDeletions = 500
)

// Deletion is a request to delete a config.
type Deletion struct {
	UID types.UID `json:"uid"`
	By  string    `json:"by"`
}

// Deletions are the latest such requests, the oldest first.
type Deletions []Deletion

type storedDeletions struct {
	record.Format
	Deletions Deletions `json:"deletions"`
}

// ReadDeletions decodes the deletions in a ConfigMap.
func ReadDeletions(cm *corev1.ConfigMap) (Deletions, error) {
	s, err := record.Decode[storedDeletions](cm, deletionsKey)
	return s.Deletions, err
}

// Write replaces the ConfigMap's data with the latest of the deletions.
func (d Deletions) Write(cm *corev1.ConfigMap) error {
	cm.Name = DeletionsName
	return record.Encode(cm, deletionsKey, storedDeletions{record.Current, d[max(0, len(d)-maxDeletions):]})
}

// by goes by the last request, since another webhook may have denied an earlier one.
func (d Deletions) by(uid types.UID) string {
	for _, deletion := range slices.Backward(d) {
		if deletion.UID == uid {
			return deletion.By
		}
	}
	return ""
}
