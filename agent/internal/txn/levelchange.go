package txn

import (
	"cmp"
	"errors"
	"time"

	"github.com/kubelet-agent/kubelet-agent/agent/internal/kubelet"
	"github.com/kubelet-agent/kubelet-agent/api"
	"github.com/kubelet-agent/kubelet-agent/internal/wake"
)

const (
	// podsPatience is how long the end of a level waits for a list of pods, unless the API server is known to be there.
	podsPatience = 10 * time.Second
	// podsRefresh is how often the pods are listed while a level is on.
	podsRefresh = time.Minute
)

// levelMemory is what need not outlast the agent.
type levelMemory struct {
	// paused says why this step cannot consider a restart. heldBack says why the last one that could has
	// decided against it, and stands while the pods and the outlook are being read again.
	paused   string
	heldBack api.Reason
	// podsAsked is since when the pods have been awaited, or zero.
	podsAsked time.Time
}

func (m levelMemory) waiting() string { return cmp.Or(m.paused, m.heldBack.Message) }

// adjustLevel restarts kubelet to set a temporary log level, or to end one. It is called while no change touches kubelet.
func (t *step) adjustLevel() {
	switch {
	case !t.Level.due() || t.Level.Outdated == anyRun:
	case t.Diagnosis.HandsOff: // only a revision may be the cure
		t.pauseLevel()
	case t.Bypassed || t.stray():
		t.level.paused = "kubelet has yet to be restarted with its revision"
	case t.Cluster.NodeGone:
		t.level.paused = nodeIsDeleted
	case t.down():
		t.level.paused = "kubelet is not running"
	case !t.steady():
	case t.Level.Wanted && !t.Level.On:
		t.admitLevel()
	default:
		t.admitEndOfLevel()
	}
}

// pauseLevel says why nothing is done for a level, while nothing may be.
func (t *step) pauseLevel() {
	switch {
	case !t.Level.due():
	case t.Held:
		t.level.paused = "the node has the annotation " + api.AnnotationHold
	case t.options.ObserveOnly:
		t.level.paused = "the agent runs with --observe-only"
	case t.Diagnosis.HandsOff:
		t.level.paused = t.Diagnosis.Cause()
	}
}

// admitLevel begins the change that sets the level, refuses it, or lets it wait. Nobody drains a node for a log level.
func (t *step) admitLevel() {
	if t.Cluster.Observed.MCOWorking {
		t.level.paused = "the Machine Config Operator is updating the node"
		return
	}
	// A step gets the facts of one overlay, and a revision that asks for them, or is about to, goes first.
	if t.Query.Facts != nil || t.OutlookOf != nil && t.Outlook == nil {
		t.wakeAt(t.now.Add(retryPause))
		return
	}
	if t.Query.Version = true; !t.knowsPods(fromPool) || t.Version == nil {
		return
	}
	t.Level.Kubelet = *t.Version
	c := Change{Origin: settingLevel, To: t.Current}
	c.To.Kubelet = cmp.Or(c.To.Kubelet, *t.Version)
	var err error
	c.Plan, err = t.plan(c, true)
	switch err = cmp.Or(err, t.errors.lasting()); {
	case errors.Is(err, errNoFacts):
	case errors.Is(err, kubelet.ErrBaseConfig):
		t.level.paused = err.Error()
	case err != nil:
		t.refuseLevel(err.Error())
	case !c.Plan.Restart:
		t.commitLevel()
	case len(c.Plan.Drain) > 0:
		t.refuseLevel(restartNeedsDrain(c.Plan.Drain[0]))
	default:
		if risk, known := t.riskOfRestart(t.Current); risk != "" {
			t.refuseLevel(risk)
		} else if known {
			c.Before, c.Plan.Warnings, t.level = t.baseline(c.Origin), nil, levelMemory{} // the warnings are the revision's
			t.begin(c, Switching)
		}
	}
}

func restartNeedsDrain(why string) string { return "a restart of kubelet needs a drain (" + why + ")" }

func (t *step) commitLevel() {
	t.Level.On, t.Level.Outdated = true, ""
	t.report(reason(api.CodeApplied, "%s", t.levelStatus().Summary()), false)
}

// admitEndOfLevel restarts a kubelet whose level has ended, unless that would cost pods or the node. That restart
// is the second half of a rollback: it needs no API server and no stored record, and nothing can be blamed for it.
func (t *step) admitEndOfLevel() {
	running := t.Running()
	o, err := t.Config.Overlay(running.Revision, cmp.Or(running.Kubelet, t.Level.Kubelet))
	if err != nil {
		t.holdBackEndOfLevel(api.CodeRestartAtRisk, err.Error())
		return
	}
	t.level.podsAsked = wake.Earliest(t.level.podsAsked, t.now)
	switch known := t.knowsPods(endingLevel); {
	case t.now.Sub(t.Cluster.PodsAt) < podsFresh:
		t.Level.Harm, t.level.podsAsked = t.harmOfEnding(o), time.Time{}
	case known:
		t.level.podsAsked = time.Time{}
	case !t.reached(t.level.podsAsked.Add(podsPatience)):
		return
	case t.Cluster.Reachable && t.Level.Harm == "":
		t.holdBackEndOfLevel(api.CodeDrainBlocked, "the API server has not listed the node's pods, which a restart may harm")
		return
	}
	if t.Level.Harm != "" {
		t.holdBackEndOfLevel(api.CodeDrainBlocked, restartNeedsDrain(t.Level.Harm))
	} else if risk, known := t.riskOfRestart(t.Current); risk != "" {
		t.holdBackEndOfLevel(api.CodeRestartAtRisk, risk)
	} else if known {
		t.Change, t.level = Change{Origin: endingLevel, To: t.Current}, levelMemory{}
		t.transition(Reverting)
		t.tell(Log{t.Change.reason().Message})
	}
}

func (t *step) harmOfEnding(running kubelet.Overlay) string {
	return cmp.Or(t.drainPolicy(endingLevel), t.harmedPod(running.Effective))
}

// watchPods keeps up with the pods while a level is on, since the API server may be away at its end.
func (t *step) watchPods() {
	if t.Cluster.Reachable && t.now.Sub(t.Cluster.PodsAt) >= podsRefresh {
		t.Query.Pods = true
	}
	if t.Cluster.PodsAt.IsZero() {
		return
	}
	if o, err := t.Running().Overlay(t.Config.Base); err == nil && !t.Bypassed {
		t.Level.Harm = t.harmOfEnding(o)
	}
}

func (t *step) holdBackEndOfLevel(code api.Code, why string) {
	if held := (api.Reason{Code: code, Message: why}); t.level.heldBack != held {
		t.level.heldBack = held
		t.report(t.overdueLevel(), true)
	}
}

// concludeLevel ends a change that has led back to the revision's level. A request gets one try.
func (t *step) concludeLevel() {
	c, line := t.Change, t.fatalError()
	if t.transition(Idle); c.Origin == settingLevel {
		t.failLevel(api.CodeRolledBack, "was rolled back: "+c.Cause+quoted(line))
	}
}
