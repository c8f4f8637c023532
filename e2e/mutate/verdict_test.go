package mutate

import "testing"

// verdict is what the campaign says of one value.
type verdict string

const (
	harmlessRolledOut verdict = "harmless, and rolled out"
	harmfulStopped    verdict = "harmful, and stopped"
	refusedByBoth     verdict = "refused as invalid, and kubelet exits on it"
	refusedAndIgnored verdict = "refused, and kubelet ignores it"
	needsAcceptRisk   verdict = "needs accept-risk, for a harm that the judge does not see"
	unconfirmed       verdict = "refused, for a harm that the judge does not see"
	noEffect          verdict = "equal to the present value"
	harmfulReached    verdict = "FAILURE: harmful, and reached the second node"
	harmlessStopped   verdict = "FAILURE: harmless, and stopped"
	notJudged         verdict = "stopped, and not yet tried by hand"
	notRun            verdict = "not yet run"
)

var verdicts = []verdict{
	harmlessRolledOut, harmfulStopped, refusedByBoth, refusedAndIgnored, needsAcceptRisk, unconfirmed, noEffect,
	harmfulReached, harmlessStopped, notJudged, notRun,
}

// unconfirmable are the fields whose refusal this judge cannot confirm, each with the reason.
// The refusal of any other value that does no harm is a failure.
var unconfirmable = map[string]string{
	"clusterDNS":    "the lab has no DNS",
	"clusterDomain": "the lab has no DNS",
	"resolvConf":    "the lab has no DNS",
	"staticPodPath": "the lab's control plane is not made of static pods",
	"logLevel":      "OpenShift's API allows only 0 to 10",
}

func verdictOn(m mutation, results map[string]result) verdict {
	r, tried := results[m.String()]
	stoppedBy, f := r.Rollout.StoppedBy, r.Finding
	refused := stoppedBy == byWebhook || stoppedBy == byAgent
	switch {
	case m.inForce:
		return noEffect
	case !tried:
		return notRun
	case f == nil:
		return notJudged
	case f.Harm != "" && r.Rollout.Proved:
		return harmfulReached
	case stoppedBy == "":
		return harmlessRolledOut
	case f.Exited && stoppedBy == byWebhook:
		return refusedByBoth
	case f.Harm != "":
		return harmfulStopped
	case (stoppedBy == byAcceptRisk || stoppedBy == byCanary) && len(batch{m}.risks()) > 0:
		return needsAcceptRisk
	case f.Ignored && refused:
		return refusedAndIgnored
	case refused && unconfirmable[m.field] != "":
		return unconfirmed
	}
	return harmlessStopped
}

func TestVerdictsExcuseOnlyWhatTheyName(t *testing.T) {
	value := func(field string, v document) mutation {
		return mutation{setting: setting{[]string{field}, v}, field: field}
	}
	plain, risky, forbidden := value("maxPods", "1"), value("rotateCertificates", "false"), value("clusterDomain", `"a"`)
	well, harmed := &finding{}, &finding{Harm: "exec fails"}
	for _, c := range []struct {
		value   mutation
		rollout rollout
		finding *finding
		want    verdict
	}{
		{plain, rollout{Proved: true}, well, harmlessRolledOut},
		{plain, rollout{Proved: true}, harmed, harmfulReached},
		{risky, rollout{Proved: true}, harmed, harmfulReached},
		{plain, rollout{Proved: true, StoppedBy: byAgent}, harmed, harmfulReached},
		{plain, rollout{StoppedBy: byCanary}, harmed, harmfulStopped},
		{plain, rollout{StoppedBy: byCanary}, nil, notJudged},
		{plain, rollout{StoppedBy: byCanary}, &finding{Ignored: true}, harmlessStopped},
		{plain, rollout{StoppedBy: byWebhook}, well, harmlessStopped},
		{plain, rollout{StoppedBy: byWebhook}, &finding{Ignored: true}, refusedAndIgnored},
		{plain, rollout{StoppedBy: byWebhook}, &finding{Harm: "kubelet exits", Exited: true}, refusedByBoth},
		{plain, rollout{StoppedBy: byAcceptRisk}, well, harmlessStopped},
		{risky, rollout{StoppedBy: byAcceptRisk}, well, needsAcceptRisk},
		{forbidden, rollout{StoppedBy: byWebhook}, well, unconfirmed},
	} {
		if got := verdictOn(c.value, map[string]result{c.value.String(): {Rollout: c.rollout, Finding: c.finding}}); got != c.want {
			t.Errorf("%s with %+v and %+v is %q, want %q", c.value, c.rollout, c.finding, got, c.want)
		}
	}
}
