package audit

import (
	"strconv"
	"time"

	"github.com/kubelet-agent/kubelet-agent/api"
	"github.com/kubelet-agent/kubelet-agent/internal/kubeletconfig"
)

// checkLogLevel names a temporary log level. It excuses only the value that was asked for, and only until its end.
func (s *subject) checkLogLevel() {
	status := s.logLevel
	if summary := status.Summary(); summary != "" {
		s.skip(KindRevision, "", summary)
	}
	wanted := (status.Phase == api.LogLevelApplying || status.Phase == api.LogLevelInForce) && time.Now().Before(status.Ends)
	s.temporaryLevel = wanted && s.Config.get(kubeletconfig.VerbosityPath).String() == strconv.Itoa(int(status.Request.Level))
}

// isTemporary reports whether a temporary log level decides the field.
func (s *subject) isTemporary(field string) bool {
	return s.temporaryLevel && field == kubeletconfig.VerbosityPath
}
