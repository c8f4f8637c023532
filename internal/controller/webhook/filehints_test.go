package webhook

import (
	"context"
	"fmt"
	"regexp"
	"strings"
	"testing"

	admissionv1 "k8s.io/api/admission/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"github.com/kubelet-agent/kubelet-agent/api"
	"github.com/kubelet-agent/kubelet-agent/internal/controller/catalog"
	"github.com/kubelet-agent/kubelet-agent/internal/pool"
)

// create returns the webhook's answer to a new object, in a cluster with only the built-in pools.
func create(ctx context.Context, object string) (allowed bool, messages string) {
	v := validator{read: func(context.Context) (*catalog.Snapshot, error) {
		return &catalog.Snapshot{Cluster: pool.Cluster{Pools: pool.Builtin()}}, nil
	}}
	response := v.Handle(ctx, admission.Request{AdmissionRequest: admissionv1.AdmissionRequest{
		Object: runtime.RawExtension{Raw: []byte(object)},
	}})
	return response.Allowed, response.Result.Message + strings.Join(response.Warnings, "\n")
}

func TestTextThatLooksLikeAMistakeInAFileIsAdmitted(t *testing.T) {
	var objects []string
	for _, text := range []string{"Jane Doe (12345)", "<jane>", "${USER}", "“Jane”", "CHANGEME", "HOST$ADMIN"} {
		objects = append(objects,
			config(fmt.Sprintf(`"name": "a", "annotations": {%q: %q}`, api.AnnotationChangedBy, text), `"maxPods": 100`),
			config(fmt.Sprintf(`"name": "a", "ownerReferences": [{"kind": "User", "name": %q}]`, text), `"maxPods": 100`),
			config(`"name": "a"`, fmt.Sprintf(`"staticPodURLHeader": {"X-Owner": [%q]}`, text)))
	}
	objects = append(objects, `{"apiVersion": "machineconfiguration.openshift.io/v1", "kind": "MachineConfigPool",
		"metadata": {"name": "p", "labels": {"owner": "CHANGEME"}}, "spec": {"nodeSelector": {"matchLabels": {"a": ""}}}}`)
	for _, object := range objects {
		if allowed, messages := create(t.Context(), object); !allowed || messages != "" {
			t.Errorf("%s\ngot allowed = %t: %s", object, allowed, messages)
		}
	}
}

func TestADenialGivesNoHintAboutFiles(t *testing.T) {
	aboutFiles := regexp.MustCompile(`indent|line|dash|"- "|placeholder|template`)
	for _, fields := range []string{
		`"logLevel": 2`, `"memory": "1Gi"`, `"systemReserved": {"maxPods": 1}`, `"systemReserved": ["a"]`,
		`"allowedUnsafeSysctls": "net.*"`, `"maxPods": "${PODS}"`, `"maxPods": 1}, "podPidsLimit": {`,
	} {
		if allowed, messages := create(t.Context(), config(`"name": "a"`, fields)); allowed || aboutFiles.MatchString(messages) {
			t.Errorf("%s: got allowed = %t: %s", fields, allowed, messages)
		}
	}
}
