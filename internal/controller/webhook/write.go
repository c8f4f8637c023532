package webhook

import (
	"fmt"
	"maps"
	"reflect"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"github.com/kubelet-agent/kubelet-agent/api"
	"github.com/kubelet-agent/kubelet-agent/internal/resource"
)

// write is the object of an admission request. On creation, old is nil.
type write struct{ old, new *unstructured.Unstructured }

func decodeWrite(request admission.Request) (w write, err error) {
	w.new = new(unstructured.Unstructured)
	err = w.new.UnmarshalJSON(request.Object.Raw)
	if err == nil && len(request.OldObject.Raw) > 0 {
		w.old = new(unstructured.Unstructured)
		err = w.old.UnmarshalJSON(request.OldObject.Raw)
	}
	if err != nil {
		return write{}, fmt.Errorf("decoding the object: %w", err)
	}
	return w, nil
}

// matters reports whether the write can change what nodes get. One that only
// removes a finalizer, say, does not.
func (w write) matters() bool {
	return w.old == nil ||
		!reflect.DeepEqual(w.old.Object["spec"], w.new.Object["spec"]) ||
		!maps.Equal(settings(w.old), settings(w.new)) ||
		w.new.GetKind() == resource.KindPool && !maps.Equal(w.old.GetLabels(), w.new.GetLabels())
}

// settings returns those of kubelet-agent's annotations that users set.
func settings(o *unstructured.Unstructured) map[string]string {
	annotations := o.GetAnnotations()
	maps.DeleteFunc(annotations, func(key, _ string) bool {
		return !strings.HasPrefix(key, api.Group+"/") || key == api.AnnotationChangedBy
	})
	return annotations
}
