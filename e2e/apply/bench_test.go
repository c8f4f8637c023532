package apply_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/kubelet-agent/kubelet-agent/e2e/labtest"
	"github.com/kubelet-agent/kubelet-agent/internal/dev/lab"
)

// pair returns one node without an agent and one with an agent.
func pair(b *testing.B) (plain, managed *node) {
	plain, managed = bareNode(b, lab.NodeSpec{}), bareNode(b, lab.NodeSpec{})
	managed.install()
	return plain, managed
}

func BenchmarkDesiredConfigToNodeStatus(b *testing.B) {
	plain, n := pair(b)
	labtest.Compare(b, func(round int) time.Duration { return plain.EditAndRestart(100 + round) }, func(round int) time.Duration {
		attempt := n.publish(fmt.Sprintf("kubeletConfig: {maxPods: %d}", 100+round))
		defer n.succeeds()
		return n.UntilShown(100+round, func() time.Time {
			defer n.Desire(attempt)
			return time.Now()
		})
	})
}

func BenchmarkExitToRolledBack(b *testing.B) {
	plain, n := pair(b)
	restart := func(int) time.Duration {
		return time.Duration(plain.Number("began=$(date +%s%N); systemctl restart kubelet; echo $(($(date +%s%N) - began))"))
	}
	labtest.Compare(b, restart, func(int) time.Duration {
		n.ask(fatal)
		if s := n.outcome(); !s.HasFailed() {
			b.Fatalf("the change ended with %+v", s)
		}
		lastSaid := func(match string) int64 {
			return n.Number("journalctl -b -o export _PID=1 UNIT=kubelet.service " + match +
				" | sed -n 's/^_SOURCE_REALTIME_TIMESTAMP=//p' | tail -n 1")
		}
		exited, active := lastSaid("COMMAND=ExecStart"), lastSaid("JOB_TYPE=start JOB_RESULT=done")
		return time.Duration(active-exited) * time.Microsecond
	})
}
