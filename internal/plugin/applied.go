package plugin

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubelet-agent/kubelet-agent/api"
	"github.com/kubelet-agent/kubelet-agent/internal/resource"
)

// applied returns the objects that there will be after kubectl apply: those that
// no file names, and then the files'. For a new one, apply gets a zero live object.
func applied[T interface{ Source() string }](live, files []T, apply func(live, file T) T) []T {
	untouched := make(map[string]T, len(live))
	for _, o := range live {
		untouched[o.Source()] = o
	}
	result := make([]T, len(files))
	for i, file := range files {
		result[i] = apply(untouched[file.Source()], file)
		delete(untouched, file.Source())
	}
	kept := slices.DeleteFunc(slices.Clone(live), func(o T) bool {
		_, keep := untouched[o.Source()]
		return !keep
	})
	return append(kept, result...)
}

func applyConfig(live, file resource.Config) resource.Config {
	_, stated := file.Annotations[api.AnnotationPriority]
	file.ObjectMeta = applyMetadata(live.ObjectMeta, file.ObjectMeta)
	if _, kept := file.Annotations[api.AnnotationPriority]; kept && !stated {
		file.Priority = live.Priority
	}
	return file
}

func applyPool(live, file resource.Pool) resource.Pool {
	file.ObjectMeta = applyMetadata(live.ObjectMeta, file.ObjectMeta)
	if file.NodeSelector == nil { // a part of a pool
		file.NodeSelector, file.Paused = live.NodeSelector, file.Paused || live.Paused
		file.MachineConfigSelector = cmp.Or(file.MachineConfigSelector, live.MachineConfigSelector)
	}
	return file
}

// applyMetadata keeps an object's age, and the labels and annotations that did
// not come from its file. A dump from another cluster does not bring its own age.
func applyMetadata(live, file metav1.ObjectMeta) metav1.ObjectMeta {
	var last metav1.PartialObjectMetadata
	_ = json.Unmarshal([]byte(live.Annotations[corev1.LastAppliedConfigAnnotation]), &last) // without it, nothing is known to have come from a file
	file.CreationTimestamp = live.CreationTimestamp
	file.Labels = applyMap(live.Labels, last.Labels, file.Labels)
	file.Annotations = applyMap(live.Annotations, last.Annotations, file.Annotations)
	return file
}

func applyMap(live, last, file map[string]string) map[string]string {
	result := map[string]string{}
	for key, value := range live {
		if _, fromFile := last[key]; !fromFile {
			result[key] = value
		}
	}
	maps.Copy(result, file)
	return result
}
