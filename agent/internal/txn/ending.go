package txn

import (
	"github.com/kubelet-agent/kubelet-agent/agent/internal/kubelet"
	"github.com/kubelet-agent/kubelet-agent/api"
)

// blame is what is known against the attempts that have been rolled back.
type blame struct {
	// evidence is against the change that is being undone.
	evidence
	// suspect has failed once in a way that may have been chance.
	suspect api.Attempt
	// deferred must wait until kubelet runs without it.
	deferred api.Attempt
}

type evidence struct {
	// exited says that kubelet exited, and conclusive that the failure is not likely to be chance.
	exited, conclusive bool
}

// commit ends c as the current revision. An empty change of a pool's is made even
// on a full disk, since all that a boot could lose is its name.
func (t *step) commit(c Change, announce bool) {
	before := t.State
	t.promote(c.To)
	if c.Origin == fromAdmin {
		t.Failed = failure{}
	}
	if c.Plan.Restart || c.Origin == fromAdmin {
		t.doElse(Persist{t.Record}, before)
	}
	if announce {
		t.report(reason(api.CodeApplied, "%s is in force: %s", c.To.name(), c.Plan.summary()), false)
	}
	t.answer(c, true, api.Reason{})
}

func (t *step) promote(e Entry) {
	if e.name() != t.Current.name() {
		t.Previous = t.Current
	}
	t.Current, t.Bypassed, t.Stray = e, false, ""
	t.Tries, t.Drain = tally{}, t.Drain.released()
	t.transition(Idle)
}

// conclude ends a rollback, given the verdict on the old revision. The new one is to
// blame only if kubelet worked before it and works again after it, and if the evidence
// is conclusive or has come a second time. Otherwise it gets another try.
func (t *step) conclude(old verdict) {
	c, line := t.Change, t.fatalError()
	why := reason(api.CodeRolledBack, "%s was rolled back: %s%s", c.To.name(), c.Cause, quoted(line))
	conclusive := t.blame.conclusive || line != ""
	if code := kubelet.OutsideCause(line); code != "" {
		conclusive = t.mayCause(c.To, code)
	}
	implicated := old.kind == passed && c.Before.Steady

	switch {
	case c.Origin.ofLevel():
		t.concludeLevel()
	case c.Origin == fallingBack:
		t.transition(Idle)
		t.tell(Log{"kubelet fails without the revision too, so the revision stays"})
	case c.Origin == fromAdmin, implicated && (conclusive || t.blame.suspect == c.To.Attempt):
		t.fail(c, why)
	default:
		if implicated {
			t.blame.suspect = c.To.Attempt
		}
		if old.kind == cutOff && c.Before.Steady {
			t.Tries.Count-- // an outage may last any number of tries
		}
		t.blame.deferred = c.To.Attempt
		t.transition(Idle)
		t.tell(Log{why.Message + "; it may not be the cause, and is tried again once kubelet runs"})
	}
}

// fail ends c for good.
func (t *step) fail(c Change, why api.Reason) {
	// An admin at the terminal is told of a refusal, and the node is as it was.
	if c.Origin != fromAdmin || why.Code != api.CodePreflightFailed {
		t.Tries, t.Drain = tally{}, t.Drain.released()
		t.markFailed(c, c.To.Attempt, why)
		if t.Bypassed && c.To.name() == t.Current.name() {
			t.Previous, t.Current, t.Bypassed = t.Current, Entry{}, false
		}
	}
	t.transition(Idle)
	t.answer(c, false, why)
}

// markFailed keeps an earlier failed attempt if nobody asked for c: to forget that
// the desired attempt has failed would be to make it again.
func (t *step) markFailed(c Change, attempt api.Attempt, why api.Reason) {
	switch {
	case t.Failed == failure{}, c.Origin == fromPool, c.Origin == fromAdmin:
		t.Failed = failure{attempt, why}
	case c.Origin == fallingBack:
		t.Failed.Reason = why
	}
	t.report(why, true)
}

// knowsFatalError reports whether the log of the run that exited has been read.
func (t *step) knowsFatalError() bool {
	t.Query.FatalErrorOf = t.Change.Exited
	return t.Change.Exited == "" || t.FatalError.Invocation == t.Change.Exited
}

func (t *step) fatalError() string {
	if t.FatalError.Invocation != t.Change.Exited {
		return ""
	}
	return t.FatalError.Line
}

func quoted(line string) string {
	if line == "" {
		return ""
	}
	return ": " + line
}
