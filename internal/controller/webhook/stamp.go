package webhook

import (
	"context"
	"encoding/json"
	"net/http"

	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"github.com/kubelet-agent/kubelet-agent/api"
)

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
