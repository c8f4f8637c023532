package record

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubelet-agent/kubelet-agent/api"
)

// Inputs digests whatever can change a rendering in the given objects, which
// are to be all the cluster's KubeletConfigs, LiveKubeletConfigs and
// MachineConfigPools, in any order. A reader who finds the digest of what it
// has just listed in [Status.Inputs] knows that the controller has seen the same.
func Inputs(objects []metav1.Object) string {
	lines := make([]string, 0, len(objects))
	for _, o := range objects {
		// Labels and annotations change without raising the generation.
		annotations := map[string]string{}
		for key, value := range o.GetAnnotations() {
			if strings.HasPrefix(key, api.Group+"/") {
				annotations[key] = value
			}
		}
		lines = append(lines, fmt.Sprintf("%s %d %t %q %q",
			o.GetUID(), o.GetGeneration(), o.GetDeletionTimestamp() != nil, o.GetLabels(), annotations))
	}
	slices.Sort(lines)
	sum := sha256.Sum256([]byte(strings.Join(lines, "\n")))
	return hex.EncodeToString(sum[:8])
}
