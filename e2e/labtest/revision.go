package labtest

import (
	"strconv"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/kubelet-agent/kubelet-agent/api"
)

// Publish stores a revision as the controller would, but unchecked, and returns its name. spec is YAML.
func (l *Lab) Publish(spec string) string {
	l.t.Helper()
	var revision api.Revision
	l.must(yaml.UnmarshalStrict([]byte(spec), &revision))
	name, content, err := revision.Encode("test")
	l.must(err)
	configMap := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: name}, Data: map[string]string{api.RevisionKey: content}}
	if _, err := l.Client.CoreV1().ConfigMaps(api.Namespace).Create(ctx, configMap, metav1.CreateOptions{}); !apierrors.IsAlreadyExists(err) {
		l.must(err)
	}
	return name
}

// Desire asks the node's agent for a revision, as the controller would.
func (n *Node) Desire(attempt api.Attempt) {
	n.lab.t.Helper()
	n.Annotate(map[string]string{
		api.AnnotationDesiredConfig: attempt.Revision,
		api.AnnotationAttempt:       strconv.FormatInt(attempt.Number, 10),
	})
}
