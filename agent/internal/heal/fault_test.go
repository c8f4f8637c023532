package heal

import (
	"strings"
	"testing"

	"github.com/kubelet-agent/kubelet-agent/agent/internal/observe"
)

func TestAFaultIsAnnouncedOnceAndItsRecoveryKeepsTheCause(t *testing.T) {
	failing := Diagnose(recorded(t, "failing"), Policy{})
	fixed := failing
	fixed.Problem, fixed.Log, fixed.Action.RetryNow = "has been started again", observe.Log{}, true

	onItsWay := fixed.inHindsight()
	onItsWay.Action.RetryNow = false

	f, announced := newFault(0), 0
	for _, d := range []Diagnosis{failing, failing, onItsWay, fixed} {
		if _, isNew := f.update(d, ""); isNew {
			announced++
		}
	}
	if recovery := f.recovery().Message; announced != 1 || !strings.Contains(recovery, "no default route") {
		t.Errorf("announced %d times, and then: %s", announced, recovery)
	}
}

func TestOnlyAnExitThatARevisionCouldCauseCountsAsACrashLoop(t *testing.T) {
	for name, want := range map[string]bool{
		"first-crash": true, "swap": false, "certificate": false, "runtime-not-required": false,
		"checkpoint": false, "sizing-missing": false, "dependency-start-limit": false,
	} {
		s := recorded(t, name)
		s.Exit.Count = 2
		if d := Diagnose(s, Policy{}); d.CrashLooping() != want || d.State != Down {
			t.Errorf("%s: %+v", name, d)
		}
	}
}
