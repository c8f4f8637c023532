package kubelet

import (
	"strings"

	"k8s.io/apimachinery/pkg/util/version"
)

// ParseVersion returns the version that `kubelet --version` has printed, or "" for any other output.
func ParseVersion(output string) string {
	if v, ok := strings.CutPrefix(strings.TrimSpace(output), "Kubernetes "); ok {
		return v
	}
	return ""
}

// ignoresResolvConf knows the kubelets that merge a drop-in by the names of their Go
// fields, and so ignore the one field whose JSON name differs.
func ignoresResolvConf(kubeletVersion string) bool {
	v, err := version.ParseGeneric(kubeletVersion)
	return err == nil && v.LessThan(version.MajorMinor(1, 32))
}

// SkipsUnchangedStatus knows the kubelets that post no Node status after a restart
// unless it has changed: 1.32.0 to 1.32.2.
func SkipsUnchangedStatus(kubeletVersion string) bool {
	v, err := version.ParseGeneric(kubeletVersion)
	return err == nil && v.Major() == 1 && v.Minor() == 32 && v.Patch() < 3
}

// NeedsCRIv1 knows the kubelets that no longer fall back on v1alpha2.
func NeedsCRIv1(kubeletVersion string) bool {
	v, err := version.ParseGeneric(kubeletVersion)
	return err == nil && v.AtLeast(version.MajorMinor(1, 26))
}
