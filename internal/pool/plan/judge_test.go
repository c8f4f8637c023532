package plan_test

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/kubelet-agent/kubelet-agent/internal/pool/plan"
	"github.com/kubelet-agent/kubelet-agent/internal/pool/record"
)

// The simulation's judge checks each write against the true state of the world,
// and not against what the planner saw. These are its verdicts.
var (
	errBudget   = errors.New("an available node was started with the budget spent")
	errUnproved = errors.New("an unproved revision reached a second node")
	errProof    = errors.New("a revision was proved without a valid soak")
	errSilent   = errors.New("the rollout stopped with no true reason")
	errStuck    = errors.New("the rollout did not finish once the faults were gone")
	errLeft     = errors.New("the rollout stopped with a node on a harmful revision that it could leave")
	errEarly    = errors.New("a joining node was let in without a proved revision")
	errWindow   = errors.New("a node was started outside the window")
	errOrder    = errors.New("a change began before the earlier pool was updated")
)

func (s *simulation) store(next *record.Record) error {
	if next.SameProgress(s.record) && next.Status.Equal(s.record.Status) {
		return nil // the API server keeps the version of an object that has not changed
	}
	if !next.SameProgress(s.record) {
		slots := map[string]string{}
		for name, slot := range next.Slots {
			slots[name] = slot.Want.String() + string(slot.Kind)
		}
		s.say("record %s %s %v: %s", next.Want(), next.Status.Phase, slots, next.Status.Message)
	}
	if next.Halt != nil && s.record.Halt == nil {
		s.halts++
	}
	s.record = next
	s.version++
	for name := range s.entitled {
		if _, holds := next.Slots[name]; !holds {
			delete(s.entitled, name)
		}
	}
	for _, revision := range next.Proved {
		if revision == empty || s.proved[revision] {
			continue
		}
		if !s.soaked[revision] || is(revision, podKiller) && !s.ranWithoutPods(revision) || is(revision, downer) || s.provedPastAProbe(next, revision) {
			return fmt.Errorf("%w: %s", errProof, revision)
		}
		s.proved[revision] = true
	}
	return nil
}

// provedPastAProbe reports a revision that breaks a check, and was proved with no word of a waiver.
func (s *simulation) provedPastAProbe(r *record.Record, revision string) bool {
	return (is(revision, logless) || is(revision, podless)) && r.Waived.Node == ""
}

func (s *simulation) ranWithoutPods(revision string) bool {
	return slices.ContainsFunc(s.story, func(line string) bool { return strings.HasSuffix(line, "joins with no pods") }) &&
		!slices.ContainsFunc(s.machines, func(m *machine) bool { return m.Current == revision && m.pods == nil })
}

// judgePatch makes a patch, if its Node is as the first of the views since had it.
func (s *simulation) judgePatch(patch plan.Patch, since []view) error {
	m, revision := s.machine(patch.Node), patch.Want.Revision
	if m == nil || m.version != since[0].versions[m.Name] {
		return nil
	}
	s.say("patch %s to %s", m.Name, patch.Want)
	if revision != empty && !s.proved[revision] && revision != m.Current {
		for _, other := range s.machines {
			if other != m && (other.Current == revision || other.Desired.Revision == revision && !other.HasFailed()) {
				return fmt.Errorf("%w: %s on %s and %s", errUnproved, revision, other.Name, m.Name)
			}
		}
	}
	isNew := m.Desired.Revision == "" && revision == empty || m.pods != nil && s.record.Slots[m.Name].Kind == record.SlotNew
	s.started[m.Name] = s.started[m.Name] && s.entitled[m.Name]
	if !out(&m.Node) && !m.Tainted && !m.Held && !isNew && !s.entitled[m.Name] && revision != m.Current {
		if spent, budget := s.spending(m, since); len(spent) >= budget {
			return fmt.Errorf("%w: %s, with %v unavailable and %d allowed", errBudget, m.Name, spent, budget)
		}
		s.started[m.Name] = true
	}
	if _, holds := s.record.Slots[m.Name]; holds {
		s.entitled[m.Name] = true
	}
	s.patch(m, patch.Want)
	return nil
}

func (s *simulation) devIs(phase record.Phase) bool {
	return s.schedule.After != nil && s.schedule.After[0].Record.Status.Phase == phase
}

func (s *simulation) noteOrder() {
	if s.devIs(record.PhaseUpdated) {
		s.cleared[s.target] = true
	}
}

// judgeSchedule goes by the time at which a patch was planned. It excuses one that changes
// nothing, one for a node with no pods, and a rollback.
func (s *simulation) judgeSchedule(patch plan.Patch, r *record.Record, planned time.Time, seen view) error {
	m, revision := s.machine(patch.Node), patch.Want.Revision
	if s.schedule.After == nil || m == nil || m.version != seen.versions[m.Name] ||
		revision == cmp.Or(m.Current, empty) || m.pods != nil || r.Slots[m.Name].Kind == record.SlotBack {
		return nil
	}
	if w := s.schedule.Window; w != nil {
		if open, _ := w.At(planned); !open {
			return fmt.Errorf("%w: %s to %s", errWindow, m.Name, revision)
		}
	}
	if !s.cleared[revision] {
		return fmt.Errorf("%w: %s to %s", errOrder, m.Name, revision)
	}
	return nil
}

// judgeAdmission removes a startup taint, if the Node is as the view had it.
func (s *simulation) judgeAdmission(node string, seen view) error {
	m := s.machine(node)
	if m == nil || !m.Joining || m.version != seen.versions[node] {
		return nil
	}
	s.say("%s is let in on %q", node, m.Current)
	// A pool can go back to the empty revision, or be paused on it, and a stale record may still say so.
	mayBeEmpty := slices.ContainsFunc(s.history[max(0, len(s.history)-2*maxLag):], func(v view) bool {
		return v.in.Record.LastProved(poolName) == empty || v.in.Settings.Paused
	}) || s.record.LastProved(poolName) == empty || s.settings.Paused
	onBase := m.Current == "" || m.Current == empty
	if m.applying.Revision != "" || onBase && !mayBeEmpty || !onBase && (!s.proved[m.Current] || m.Current != m.Desired.Revision) {
		return fmt.Errorf("%w: %s on %q", errEarly, node, m.Current)
	}
	s.admit(m)
	return nil
}

func out(n *plan.Node) bool { return !n.Ready || n.Cordoned || n.MCOBusy }

// spending lists the other nodes that the controller has put in mid-change, or
// that have been out all along. Of what happened after it looked, it cannot know.
func (s *simulation) spending(except *machine, since []view) (spent []string, budget int) {
	budget = s.settings.MaxUnavailable.IntValue()
	timesOut := map[string]int{}
	for _, v := range since {
		budget = max(budget, v.in.Settings.MaxUnavailable.IntValue())
		for _, n := range v.in.Nodes {
			if out(n) {
				timesOut[n.Name]++
			}
		}
	}
	for _, m := range s.machines {
		unfinished := m.applying.Revision != "" || m.Current != m.Desired.Revision && !m.HasFailed() && !m.Held
		if m != except && (s.started[m.Name] && unfinished || out(&m.Node) && timesOut[m.Name] == len(since)) {
			spent = append(spent, m.Name)
		}
	}
	return spent, budget
}

// checkReason holds the status of a rollout that has stopped against the truth.
func (s *simulation) checkReason() error {
	status := s.record.Status
	blames := func(m *machine) bool {
		troubled := out(&m.Node) || m.Held || m.HasFailed() || m.drainBlocked || is(m.Current, podKiller)
		return troubled && slices.ContainsFunc(status.Notes, func(n record.Note) bool { return n.Node == m.Name })
	}
	var truthful bool
	switch status.Phase {
	case record.PhaseUpdated:
		truthful = !slices.ContainsFunc(s.machines, func(m *machine) bool {
			blankAndEmpty := m.Current == "" && s.target == empty
			return m.Current != s.target && !blankAndEmpty || m.Tainted && !m.Held && !m.off
		})
	case record.PhaseHalted:
		truthful = s.record.Halt.Code != "" && strings.Contains(status.Message, s.record.Halt.Node)
	case record.PhaseInvalid:
		truthful = s.renderError != ""
	case record.PhasePaused:
		truthful = s.settings.Paused
	default:
		waitsForDev := status.Wait.Code == record.CodeWaitingForPool && s.devIs(record.PhaseRolling) ||
			status.Wait.Code == record.CodeBlockedByPool && s.devIs(record.PhaseHalted)
		truthful = waitsForDev || slices.ContainsFunc(s.machines, blames)
	}
	if !truthful {
		return fmt.Errorf("%w: %+v", errSilent, s.record)
	}
	for _, m := range s.machines {
		_, holds := s.record.Slots[m.Name]
		harmed := is(m.Current, podless) || is(m.Current, podKiller) && m.pods == nil
		if holds && harmed && !s.proved[m.Current] && !m.off && !m.Held && !m.MCOBusy && !m.drainBlocked {
			return fmt.Errorf("%w: %s on %s: %+v", errLeft, m.Name, m.Current, s.record)
		}
	}
	return nil
}
