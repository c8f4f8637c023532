package resource

import (
	"github.com/kubelet-agent/kubelet-agent/api"
	"github.com/kubelet-agent/kubelet-agent/internal/kubeletconfig"
)

// Accepts reports whether the config lists the field, or a parent of it, in
// [api.AnnotationAcceptRisk].
func (c Config) Accepts(field string) bool {
	return kubeletconfig.ParseAcceptance(c.Annotations[api.AnnotationAcceptRisk]).Covers(field)
}

func (c *checker) checkAcceptedRisks(annotations map[string]string) {
	accepted := kubeletconfig.ParseAcceptance(annotations[api.AnnotationAcceptRisk])
	c.problems = append(c.problems, accepted.Check(c.source, ChildPath(annotationsPath, api.AnnotationAcceptRisk))...)
}
