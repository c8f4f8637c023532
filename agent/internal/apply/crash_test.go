package apply

import (
	"errors"
	"fmt"
	"runtime/debug"
	"slices"
	"strings"
	"testing"

	"github.com/kubelet-agent/kubelet-agent/agent/internal/layout"
	"github.com/kubelet-agent/kubelet-agent/api"
	"github.com/kubelet-agent/kubelet-agent/internal/dev/faultfs"
)

// walk is a change from one numbered revision to another.
type walk struct {
	name, command string
	from, to      string
	old, new      int // new is old if the change must be rolled back
}

var walks = []walk{
	{"first apply", withConfig, "", numbered(4, static), 2, 4},
	{"first apply, rolled back", withDir, "", numbered(4, static+fatal), 2, 2},
	{"rollback to a revision", withConfig, numbered(3, static), numbered(4, fatal), 3, 3},
	{"back to the node's own config", withDir, numbered(3, static), "{}", 3, 2},
}

// mishap is what follows the operation that fails. If the agent dies of it, so do
// all that the agent tries afterwards.
type mishap struct {
	name string
	dies bool
	then func(*machine)
	// same picks the operations whose failure leaves just what the next one's does.
	same func(op string) bool
}

func unseenAfterKill(op string) bool {
	return strings.HasPrefix(op, "read") || strings.HasPrefix(op, "sync /run")
}

func unseenAfterPowerCut(op string) bool {
	return strings.HasPrefix(op, "read") || strings.Contains(op, " /run") || op == "reload" || op == "reset"
}

func cutPower(loss faultfs.Loss, agentReturns bool) func(*machine) {
	return func(m *machine) {
		m.must(m.disk.PowerCut(loss))
		if m.boot(agentReturns); !agentReturns {
			m.wantRunning(2)
			m.startAgent()
		}
	}
}

var mishaps = []mishap{
	{"the agent goes on", false, func(*machine) {}, nil},
	{"the agent is killed", true, (*machine).startAgent, unseenAfterKill},
	{"a power cut takes what was not synced", true, cutPower(faultfs.LoseAll, true), unseenAfterPowerCut},
	{"a power cut empties what was not synced, and the agent is late", true, cutPower(faultfs.LoseContent, false), unseenAfterPowerCut},
}

func TestEveryFailingOperationLeavesTheNodeWhollyOldOrWhollyNew(t *testing.T) {
	// A thousand short runs on a tiny heap would spend their time collecting it.
	percent := debug.SetGCPercent(2000)
	t.Cleanup(func() { debug.SetGCPercent(percent) })
	for _, w := range walks {
		start := newMachine(t, w.command)
		if w.from != "" {
			start.apply(w.from)
		}
		var operations []string
		w.run(t, start.clone(t), mishaps[0], func(op string) bool { operations = append(operations, op); return false })
		if !slices.Contains(operations, "restart") || !slices.Contains(operations, "rename "+durableJournal) {
			t.Fatalf("%s: the walk would miss something: %q", w.name, operations)
		}
		for _, mishap := range mishaps {
			t.Run(w.name+"/"+mishap.name, func(t *testing.T) {
				t.Parallel()
				for i, op := range operations {
					if mishap.same != nil && mishap.same(op) {
						continue
					}
					t.Run(fmt.Sprint(i, " ", strings.ReplaceAll(op, "/", " ")), func(t *testing.T) {
						seen := -1
						w.run(t, start.clone(t), mishap, func(string) bool { seen++; return seen == i })
					})
				}
			})
		}
	}
}

func TestAgentThatDiesAtAnyPointOfABootNeverClaimsWhatIsNotRunning(t *testing.T) {
	start := newMachine(t, withConfig)
	name := start.apply(numbered(3, static))
	for allowed, finished := 0, false; !finished; allowed++ {
		m, left := start.clone(t), allowed
		m.before = func(string) error {
			if left--; left < 0 {
				return errors.New("injected fault")
			}
			return nil
		}
		m.boot(true)
		m.before, finished = nil, left >= 0
		m.startAgent()
		m.held = true
		if m.step(); m.status.Current != "" {
			m.wantRunning(3)
		}
		m.held = false
		m.settle()
		m.wantStatus(name, api.StateDone, "")
		m.wantRunning(3)
	}
}

func (w walk) run(t *testing.T, m *machine, mishap mishap, fails func(op string) bool) {
	m.settle()
	names := map[string]int{"": 2, m.status.Current: w.old}
	target := m.ask(w.to)
	names[target] = w.new

	var tripped bool
	m.before = func(op string) error {
		if tripped && mishap.dies || !tripped && fails(op) {
			tripped = true
			return errors.New("injected fault")
		}
		return nil
	}
	m.stepUntil(func() bool { return tripped && mishap.dies })
	m.before = nil
	mishap.then(m)

	// Whenever the agent is at rest, before and after it takes up the change again:
	claimIsTrue := func() {
		t.Helper()
		if !m.agent.journal.Change.touchesKubelet() {
			m.wantRunning(names[m.status.Current])
		}
	}
	m.held = true
	m.step()
	claimIsTrue()
	m.held = false
	m.settle()
	claimIsTrue()

	// Only a fault that the agent saw may fail a sound revision.
	s, mayFail := m.status, w.new == w.old || !mishap.dies
	if failed := s.Failed == m.view.State.Desired; failed && (!mayFail || m.running() != w.old) || !failed && (s.Current != target || w.new == w.old) {
		t.Fatalf("it ended with %+v", s)
	}
	if s.DesiredDrain.WantsDrain() || s.Restarting {
		t.Errorf("it ended with %+v", s)
	}
	number := m.running()
	if want := fmt.Sprintf("\nSYSTEM_RESERVED_CPU=%dm\n", number); !strings.Contains(m.read(layout.SizingFile), want) {
		t.Errorf("the sizing file holds %q", m.read(layout.SizingFile))
	}

	// And it lasts.
	cutPower(faultfs.LoseAll, true)(m)
	m.wantRunning(number)
}
