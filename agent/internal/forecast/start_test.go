package forecast

import (
	"errors"
	"testing"

	"github.com/kubelet-agent/kubelet-agent/agent/internal/kubelet"
	"github.com/kubelet-agent/kubelet-agent/api"
)

// A drop-in that links to /tmp can be read at a restart and not after a boot, on one command line.
func TestAConfigThatIsUnreadableOnlyAfterTheBootIsNoAllClear(t *testing.T) {
	lost := errors.New("/etc/kubelet.conf.d/50-pods.conf is missing")
	for name, c := range map[string]struct {
		unreadable, want error
		findings         []api.Finding
	}{
		"it can be read":           {},
		"it cannot":                {unreadable: lost, want: lost},
		"a finding has said worse": {unreadable: lost, findings: []api.Finding{{Code: api.CodeConfigRejected}}},
	} {
		s := start{occasion: occasion{check: &check{rehearsed: [][]string{{"/kubelet"}}}, when: api.OnReboot}, unreadable: c.unreadable}
		s.base.Binary, s.answer.Findings = "/kubelet", c.findings
		if err := s.checkRehearsal(t.Context(), kubelet.Start{}); !errors.Is(err, c.want) {
			t.Errorf("%s: got %v, want %v", name, err, c.want)
		}
	}
}
