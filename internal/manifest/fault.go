package manifest

import (
	"fmt"

	"github.com/kubelet-agent/kubelet-agent/internal/kubeletconfig"
)

// fault is the reason why a file or a document could not be read at all.
type fault struct {
	code          kubeletconfig.Code
	line          int
	message, hint string
}

func faultf(code kubeletconfig.Code, line int, hint, format string, args ...any) *fault {
	return &fault{code: code, line: line, message: fmt.Sprintf(format, args...), hint: hint}
}

func (f *fault) problem() kubeletconfig.Problem {
	return kubeletconfig.Problem{Severity: kubeletconfig.Error, Code: f.code, Message: f.message, Hint: f.hint}
}
