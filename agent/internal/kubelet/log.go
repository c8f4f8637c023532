package kubelet

import (
	"regexp"
	"slices"
	"strings"

	"github.com/kubelet-agent/kubelet-agent/systemd"
)

// LogDepth is how many lines of a run's log may hold its fatal error. Kubelet may
// print its whole usage, or the stack of every goroutine, after it.
const LogDepth = 2000

var (
	klogHeader = regexp.MustCompile(`^[IWEF]\d{4} \d\d:\d\d:\d\d\.\d+ +\d+ \S+:\d+\] `)
	jsonHeader = regexp.MustCompile(`^\{"ts":[\d.e+]+,("caller":"[^"]*",)?`)

	// fatalLine matches the lines after which kubelet exits, in its text and JSON
	// formats. Errors that it carries on from are many, and look much the same.
	fatalLine = regexp.MustCompile(`^(F\d{4} |panic: |fatal error: |Error: )|` +
		`(\] |"msg":)"(command failed|Kubelet failed to get node info|[^"]* responsive, exiting\.|Failed to (run kubelet|serve|listen and serve|` +
		`start ContainerManager|start cAdvisor|initialize internal modules|create listener for podResources endpoint|` +
		`create a new kubelet configuration|parse input as CPUSet|register CRI auth plugins))"`)
)

// FatalError returns the error that kubelet exited on, as [PlainLine] returns it, or "" if
// it logged none: it may have been killed, or the journal may lag.
func FatalError(log []systemd.Entry) string {
	for _, e := range slices.Backward(log) {
		if !e.FromSystemd && fatalLine.MatchString(e.Message) {
			return BareError(PlainLine(e.Message))
		}
	}
	return ""
}

// ShutdownError returns kubelet's error if it has given up on delaying a shutdown, as it
// does when logind overrules it. It runs on all the same.
func ShutdownError(log []systemd.Entry) string {
	for _, e := range log {
		if !e.FromSystemd && strings.Contains(e.Message, "Failed to start node shutdown manager") {
			return PlainLine(e.Message)
		}
	}
	return ""
}

// PlainLine drops the time, PID and source position from a line, so that the same
// error reads the same each time.
func PlainLine(line string) string {
	line = klogHeader.ReplaceAllLiteralString(line, "")
	return strings.TrimSpace(jsonHeader.ReplaceAllLiteralString(line, "{"))
}

// BareError drops the words with which kubelet opens most fatal errors from a [PlainLine].
func BareError(line string) string { return strings.TrimPrefix(line, `"command failed" err=`) }

// RoutineLine reports whether a line only tells of kubelet's progress, or of an old flag.
func RoutineLine(line string) bool {
	return strings.HasPrefix(line, "I") && klogHeader.MatchString(line) || strings.HasPrefix(line, "Flag --")
}

// LacksCRI reports whether an error of kubelet's tells of a runtime that answers, but not in CRI.
func LacksCRI(line string) bool { return strings.Contains(line, "unknown service runtime.v1") }

// LacksCredentials reports whether an error of kubelet's can come of a client certificate that is
// gone. Kubelet then falls back on its bootstrap kubeconfig, which kubeadm removes after the join.
func LacksCredentials(line string) bool {
	return strings.Contains(line, "bootstrap kubeconfig") || strings.Contains(line, "unable to read client-cert")
}
