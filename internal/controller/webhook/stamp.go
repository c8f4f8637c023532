package webhook

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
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

// stamp notes who last made a change that matters. Any other write gets the old
// stamp back, so that applying a file twice changes nothing, and nobody can put in another's name.
func stamp(_ context.Context, request admission.Request) admission.Response {
	w, err := decodeWrite(request)
	if err != nil {
		return admission.Errored(http.StatusBadRequest, err)
	}
	user := request.UserInfo.Username
	if !w.matters() {
		user = w.old.GetAnnotations()[api.AnnotationChangedBy]
	}
	annotations := w.new.GetAnnotations()
	switch {
	case annotations[api.AnnotationChangedBy] == user:
		return admission.Allowed("")
	case user == "":
		delete(annotations, api.AnnotationChangedBy)
	case annotations == nil:
		annotations = map[string]string{api.AnnotationChangedBy: user}
	default:
		annotations[api.AnnotationChangedBy] = user
	}
	// Both sides are encoded alike, so that the patch holds nothing but the stamp.
	before, err := json.Marshal(w.new)
	if err != nil {
		return admission.Errored(http.StatusInternalServerError, err)
	}
	w.new.SetAnnotations(annotations)
	after, err := json.Marshal(w.new)
	if err != nil {
		return admission.Errored(http.StatusInternalServerError, err)
	}
	return admission.PatchResponseFromRaw(before, after)
}
