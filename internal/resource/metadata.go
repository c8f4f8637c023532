package resource

import (
	"encoding/json"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/kubelet-agent/kubelet-agent/api"
	"github.com/kubelet-agent/kubelet-agent/internal/kubeletconfig"
)

const (
	annotationsPath = "metadata.annotations"
	ownPrefix       = api.Group + "/"
)

var metadataFields = []string{
	"name", "labels", "annotations", "ownerReferences", "finalizers",
	"generateName", "namespace", "uid", "resourceVersion", "generation", "selfLink", "clusterName",
	"creationTimestamp", "deletionTimestamp", "deletionGracePeriodSeconds", "managedFields",
}

// envelope checks what all kinds share.
func (c *checker) envelope(root value, kind string, annotations []string) (meta metav1.ObjectMeta, spec value) {
	c.fields("", root, "apiVersion", "kind", "metadata", "spec", "status")
	c.constant("apiVersion", root, apiVersions[kind])
	c.constant("kind", root, kind)
	meta = c.metadata(root.getFolded("metadata"), annotations)

	spec = root.getFolded("spec")
	c.expect("spec", spec, mapping)
	return meta, spec
}

func (c *checker) constant(key string, root value, want string) {
	switch got := root.getFolded(key); {
	case got.absent():
		c.refuse(kubeletconfig.CodeMissingField, key, "write "+key+": "+want, "is missing")
	case c.expect(key, got, text) && got.str() != want:
		c.refuse(kubeletconfig.CodeInvalidValue, key, didYouMean(got.str(), want), "%q is wrong", got.str())
	}
}

func (c *checker) metadata(v value, knownAnnotations []string) (meta metav1.ObjectMeta) {
	if c.expect("metadata", v, mapping) {
		c.fields("metadata", v, metadataFields...)
	}
	meta.Name = c.name(v)
	meta.Labels = c.labels("metadata.labels", v.get("labels"))
	meta.Annotations = c.annotations(v.get("annotations"), knownAnnotations)
	readInto(c, v, "uid", &meta.UID)
	readInto(c, v, "generation", &meta.Generation)
	readInto(c, v, "creationTimestamp", &meta.CreationTimestamp)
	readInto(c, v, "deletionTimestamp", &meta.DeletionTimestamp)
	readInto(c, v, "ownerReferences", &meta.OwnerReferences)
	return meta
}

// readInto decodes a field of the metadata that a program wrote.
func readInto[T any](c *checker, metadata value, key string, target *T) {
	if v := metadata.get(key); !v.absent() && json.Unmarshal(v.encode(), target) != nil {
		c.refuse(kubeletconfig.CodeInvalidValue, "metadata."+key, "remove it", "%.60s is not what the API server writes here", v.encode())
	}
}

func (c *checker) name(metadata value) string {
	const path = "metadata.name"
	v := metadata.getFolded("name")
	switch {
	case v.blank():
		if metadata.get("generateName").str() == "" {
			c.refuse(kubeletconfig.CodeMissingField, path, "every object needs a name", "is missing")
		}
	case c.expect(path, v, text) && len(validation.IsDNS1123Subdomain(v.str())) > 0:
		c.refuse(kubeletconfig.CodeInvalidValue, path, "use at most 253 lower-case letters, digits, - and ., with a letter or digit at each end",
			"%q is not a valid name", v.str())
	}
	return v.str()
}

// stringMap reads labels or annotations.
func (c *checker) stringMap(path string, v value) map[string]string {
	if !c.expect(path, v, mapping) {
		return nil
	}
	entries := map[string]string{}
	for _, key := range v.keys() {
		at := ChildPath(path, key)
		switch hint := misplaced(key); {
		case hint != "" && !v.get(key).is(text):
			c.refuse(kubeletconfig.CodeMisplacedField, at, hint, "is out of place")
		case v.get(key).absent() || c.expect(at, v.get(key), text):
			entries[key] = v.get(key).str()
		}
	}
	return entries
}

func (c *checker) labels(path string, v value) map[string]string {
	labels := c.stringMap(path, v)
	for _, key := range v.keys() {
		c.labelKey(ChildPath(path, key), key)
		c.labelValue(ChildPath(path, key), labels[key])
	}
	return labels
}

const labelRule = "at most 63 letters, digits, -, _ and ., with a letter or digit at each end"

func (c *checker) labelKey(path, key string) {
	if len(validation.IsQualifiedName(key)) > 0 {
		c.refuse(kubeletconfig.CodeInvalidValue, path, "after an optional lower-case prefix and /, use "+labelRule, "%q is not a valid key", key)
	}
}

func (c *checker) labelValue(path, s string) {
	if len(validation.IsValidLabelValue(s)) > 0 {
		c.refuse(kubeletconfig.CodeInvalidValue, path, "use "+labelRule, "%q is not a valid label value", s)
	}
}

func (c *checker) annotations(v value, known []string) map[string]string {
	annotations := c.stringMap(annotationsPath, v)
	for _, key := range v.keys() {
		at, lower := ChildPath(annotationsPath, key), strings.ToLower(key)
		c.labelKey(at, lower)
		if !strings.HasPrefix(lower, ownPrefix) || slices.Contains(known, key) || key == api.AnnotationChangedBy {
			continue
		}
		c.warn(kubeletconfig.CodeUnknownAnnotation, at, "this kind takes "+strings.Join(known, ", "), "unknown annotation, which does nothing")
	}
	return annotations
}
