package kubelet

import (
	"regexp"
	"slices"

	"github.com/kubelet-agent/kubelet-agent/api"
)

// logCause is a cause that a line of kubelet's log can name.
type logCause struct {
	code  api.Code
	words *regexp.Regexp
	// fields are those of kubelet's config that can bring it about.
	fields []string
}

// codeOf returns the code of the first cause that a line names, or "".
func codeOf(line string, causes []logCause) api.Code {
	for _, cause := range causes {
		if cause.words.MatchString(line) {
			return cause.code
		}
	}
	return ""
}

// outsideCauses are reasons to exit that mostly lie outside kubelet's config.
var outsideCauses = []logCause{
	// The kernel has no error of its own for the watches, and says that a device is full.
	{api.CodeInotifyExhausted, regexp.MustCompile(`inotify.*(no space left on device|too many open files)`), nil},
	{api.CodeDiskFull, regexp.MustCompile(`no space left on device|read-only file system|disk quota exceeded`),
		[]string{"podLogsDir", "volumePluginDir"}},
	{api.CodeSwapEnabled, regexp.MustCompile(`(?i)running with swap on is not supported`), []string{"failSwapOn"}},
	{api.CodeCertificateExpired, regexp.MustCompile(`client certificate .*(is|has) expired`), []string{"rotateCertificates"}},
	{api.CodeRuntimeUnavailable, regexp.MustCompile(`validate (service connection|CRI v1 runtime API)|` +
		`unable to determine runtime API version|get remote runtime typed version failed`),
		[]string{"containerRuntimeEndpoint", "imageServiceEndpoint"}},
}

// OutsideCause returns the code of an error that mostly lies outside kubelet's
// config, such as a full disk, or "" for any other.
func OutsideCause(line string) api.Code { return codeOf(line, outsideCauses) }

// starvation are the faults of other units that a limit on their cgroup can cause.
var starvation = []api.Code{api.CodeDependencyFailed, api.CodeDependencyStuck, api.CodeStartLimitHit, api.CodeRuntimeUnavailable}

// MayCause reports whether the overlay can lead to a fault with that code, though such
// a fault mostly lies outside kubelet's config.
func (o Overlay) MayCause(code api.Code) bool { return o.causes(code) != nil }

// MayCure reports whether a change to next alters what may have led to a fault with that code.
func (o Overlay) MayCure(code api.Code, next Overlay) bool {
	return o.MayCause(code) && !slices.Equal(o.causes(code), next.causes(code))
}

// causes lists the overlay's settings that bear on a fault.
func (o Overlay) causes(code api.Code) (settings []string) {
	for _, t := range o.Traces {
		if t.Kind == CgroupFile && slices.Contains(starvation, code) {
			settings = append(settings, t.Path+"="+t.Cause)
		}
	}
	for _, cause := range outsideCauses {
		for _, c := range o.changed {
			if cause.code == code && slices.Contains(cause.fields, c.Path) {
				settings = append(settings, c.Path+"="+string(c.New))
			}
		}
	}
	return settings
}
