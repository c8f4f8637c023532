package daemon

import (
	"testing"

	"github.com/kubelet-agent/kubelet-agent/agent/internal/heal"
	"github.com/kubelet-agent/kubelet-agent/agent/internal/txn"
	"github.com/kubelet-agent/kubelet-agent/api"
)

func TestNodeShowsTheWorstStateAndTheMostUrgentReason(t *testing.T) {
	var (
		done       = txn.Status{State: api.StateDone}
		rolledBack = txn.Status{State: api.StateDegraded, Reason: api.Reason{Code: api.CodeRolledBack}}
		healing    = heal.Status{Down: true, Reason: api.Reason{Code: api.CodeDependencyFailed}}
		masked     = heal.Status{Down: true, Degraded: true, Reason: api.Reason{Code: api.CodeMasked}}
	)
	for name, c := range map[string]struct {
		outcome
		state           api.State
		reason, blocked api.Code
	}{
		"all well":                {outcome{txn: done}, api.StateDone, "", ""},
		"held":                    {outcome{txn: done, held: true}, api.StateDone, api.CodeHeld, ""},
		"observing":               {outcome{txn: done, held: true, observeOnly: true}, api.StateDone, api.CodeObserveOnly, ""},
		"being healed":            {outcome{heal: healing, txn: done}, api.StateWorking, api.CodeDependencyFailed, api.CodeDependencyFailed},
		"masked and held":         {outcome{heal: masked, txn: done, held: true}, api.StateDegraded, api.CodeMasked, api.CodeMasked},
		"rolled back":             {outcome{txn: rolledBack}, api.StateDegraded, api.CodeRolledBack, ""},
		"rolled back, since down": {outcome{heal: healing, txn: rolledBack}, api.StateDegraded, api.CodeDependencyFailed, api.CodeDependencyFailed},
	} {
		if got := c.node("boot"); got.State != c.state || got.Reason.Code != c.reason || got.Blocked != c.blocked {
			t.Errorf("%s: got %+v, want %s, reason %q, blocked by %q", name, got, c.state, c.reason, c.blocked)
		}
	}
}
