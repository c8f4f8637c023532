package daemon

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/kubelet-agent/kubelet-agent/agent/internal/sizing"
	"github.com/kubelet-agent/kubelet-agent/agent/internal/txn/store"
	"github.com/kubelet-agent/kubelet-agent/api"
)

// walk is a change from one numbered revision to another.
type walk struct {
	name, command string
	from, to      string
	old, new      int // new is old if the change must be rolled back
}

var walks = []walk{
	{"first apply", withConfig, "{}", numbered(4, static), 2, 4},
	{"first apply, rolled back", withDir, "{}", numbered(4, static+starvesTasks), 2, 2},
	{"rollback to a revision", withConfig, numbered(3, static), numbered(4, fatal), 3, 3},
	{"back to the base config", withDir, numbered(3, static+limitsTasks), "{}", 3, 2},
}

// mishap is what follows the operation that fails.
type mishap struct {
	name string
	// then is nil if the agent lives on.
	then func(*node)
}

var mishaps = []mishap{
	{"the agent goes on", nil},
	{"the agent is killed", (*node).startAgent},
	{"a power cut takes what was not synced", func(n *node) { n.cutPower(false, true) }},
	{"a power cut empties what was not synced, and the agent is late", func(n *node) {
		n.cutPower(true, false)
		n.wait(time.Second)
		n.wantRunning(baseNumber)
		n.startAgent()
	}},
}

var errInjected = errors.New("injected fault")

func TestEveryFailingOperationLeavesTheNodeCompletelyOldOrCompletelyNew(t *testing.T) {
	for _, w := range walks {
		var operations []string
		w.run(t, mishaps[0], func(op string) bool { operations = append(operations, op); return false })
		if !slices.Contains(operations, "try-restart") || !slices.Contains(operations, "rename "+store.DurablePath) {
			t.Fatalf("%s: the walk would miss something: %q", w.name, operations)
		}
		for _, mishap := range mishaps {
			t.Run(w.name+"/"+mishap.name, func(t *testing.T) {
				t.Parallel()
				for i, op := range operations {
					// To die at a read leaves just what dying at the next write does.
					if mishap.then == nil || !isRead(op) {
						seen := -1
						w.run(t, mishap, func(string) bool { seen++; return seen == i })
					}
				}
			})
		}
	}
}

func (w walk) run(t *testing.T, mishap mishap, fails func(op string) bool) {
	onNode(t, w.command, func(n *node) {
		numbers := map[string]int{"": baseNumber, n.apply(w.from): w.old}
		target := n.ask(w.to)
		numbers[target] = w.new
		n.judge = func() {
			if n.status.State != api.StateWorking && n.process != nil && n.systemd.job.ID == 0 {
				n.wantRunning(numbers[n.status.Current])
			}
		}
		n.before = func(op string) error {
			if !fails(op) {
				return nil
			}
			if n.note("this fails: %s", op); mishap.then != nil {
				n.killed = true
				n.after(0, func() { mishap.then(n) })
			}
			return errInjected
		}
		n.wait(time.Millisecond)
		n.await("the change to end", func() bool { return n.status.Current == target || n.status.Failed.Revision == target })
		n.wait(time.Second)
		n.before = nil
		n.settle()

		if failed := n.status.Failed == n.server.State.Desired; failed != (w.new == w.old) || n.status.DesiredDrain.WantsDrain() {
			n.failf("the change has ended wrongly")
		}
		if n.wantTasksMax("max"); !strings.Contains(n.disk.get(sizing.Path), fmt.Sprintf("\nSYSTEM_RESERVED_CPU=%dm\n", w.new)) {
			n.failf("the sizing file holds %q", n.disk.get(sizing.Path))
		}
		// And it lasts.
		n.wantRunning(w.new)
		n.cutPower(false, true)
		n.wait(time.Second)
		n.wantRunning(w.new)
	})
}

func TestAgentThatDiesAtAnyPointOfABootNeverClaimsWhatIsNotRunning(t *testing.T) {
	for allowed, finished := 0, false; !finished; allowed++ {
		onNode(t, withConfig, func(n *node) {
			name, left := n.apply(numbered(3, static)), allowed
			n.before = func(string) error {
				if left--; left < 0 {
					return errInjected
				}
				return nil
			}
			n.boot(true)
			n.stopAgent()
			n.wait(time.Second)
			n.before, finished = nil, left >= 0
			n.judge = func() {
				if n.status.Current != "" && n.process != nil {
					n.wantRunning(3)
				}
			}
			n.startAgent()
			n.step()
			n.settle()
			n.wantStatus(name, api.StateDone, "")
		})
	}
}
