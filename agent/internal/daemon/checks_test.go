package daemon

import (
	"strings"

	"github.com/kubelet-agent/kubelet-agent/api"
)

func (n *node) apply(spec string) string {
	n.t.Helper()
	name := n.ask(spec)
	n.settle()
	n.wantStatus(name, api.StateDone, "")
	return name
}

func (n *node) wantStatus(current string, state api.State, code api.Code, words ...string) {
	n.t.Helper()
	if s := n.status; s.Current != current || s.State != state || s.Reason.Code != code {
		n.failf("want %q, %s, %q", current, state, code)
	}
	for _, word := range words {
		if !strings.Contains(n.status.Reason.Message, word) {
			n.failf("the reason lacks %q", word)
		}
	}
}

func (n *node) wantRunning(number int) {
	n.t.Helper()
	if n.process == nil {
		n.failf("kubelet is down")
	}
	if p := n.process; p.number(n.status.LogLevel) != number {
		n.failf("kubelet runs maxPods %d, %v and --v=%d, and not revision %d", p.MaxPods, p.SystemReserved, p.Logging.Verbosity, number)
	}
}

// agentFiles lists all that the agent has put on the node for revisions.
func (n *node) agentFiles() []string {
	return n.disk.files(func(path string) bool {
		return (strings.Contains(path, "kubelet-agent") || strings.Contains(path, "/.")) && path != targetFile
	})
}

func (n *node) recorded(code api.Code) (count int) {
	for _, e := range n.events {
		if e.Code == code {
			count++
		}
	}
	return count
}

func (n *node) wantRuns(since, want int) {
	n.t.Helper()
	if got := n.runs - since; got != want {
		n.failf("kubelet was started %d times, and not %d", got, want)
	}
}

func (n *node) wantTasksMax(want string) {
	n.t.Helper()
	if n.systemd.load(); n.disk.get(pidsMax) != want {
		n.failf("system.slice may have %s tasks, and not %s", n.disk.get(pidsMax), want)
	}
}

// operationsOf lists what the agent does while do runs.
func (n *node) operationsOf(do func()) (operations []string) {
	n.before = func(op string) error { operations = append(operations, op); return nil }
	do()
	n.before = nil
	return operations
}

func isRead(op string) bool { return strings.HasPrefix(op, "read") }
