package pool_test

import "testing"

func TestARiskIsAWarningThatSaysHowToAcceptIt(t *testing.T) {
	risky := cr{name: "a", pools: "worker", fields: "enableDebuggingHandlers: false, rotateCertificates: false"}
	c := newCluster(false, risky)
	const hint = `; if you mean it, set the annotation kubelet-agent.io/accept-risk: "enableDebuggingHandlers,rotateCertificates"`
	wantFields(t, c.Render("worker"), "enableDebuggingHandlers=false rotateCertificates=false")
	wantProblems(t, c.Review()[0], `halts at the canary if the check "logs" fails there`+hint, "starts on no node"+hint)

	risky.accepts = "enableDebuggingHandlers"
	wantProblems(t, newCluster(false, risky).Review()[0], "starts on no node"+hint)

	risky.accepts = "enableDebuggingHandlers,rotateCertificates"
	accepted := newCluster(false, risky)
	wantProblems(t, accepted.Review()[0])
	if before, after := c.Render("worker").Name, accepted.Render("worker").Name; before != after {
		t.Errorf("the annotation changed the revision from %s to %s", before, after)
	}
}

func TestOnlyTheConfigThatDecidesAFieldCanAcceptItsRisk(t *testing.T) {
	c := newCluster(false,
		cr{name: "parent", pools: "worker", fields: "authorization: {mode: AlwaysAllow}", accepts: "authorization"},
		cr{name: "heir", pools: "custom", fields: "authorization: {mode: AlwaysAllow}"},
		cr{name: "bystander", pools: "master, custom", fields: "maxPods: 100", accepts: "authorization.mode"},
	)
	for name, want := range map[string]bool{"worker": true, "zone": true, "custom": false, "master": false} {
		if got := c.Render(name).Accepts("authorization.mode"); got != want {
			t.Errorf("pool %s: got %t", name, got)
		}
	}
	wantProblems(t, c.Review()[0])
	wantProblems(t, c.Review()[1], `warning spec.kubeletConfig.authorization.mode: with AlwaysAllow, `)
}

func TestAnOverriddenValueIsNoRisk(t *testing.T) {
	c := newCluster(false,
		cr{name: "open", pools: "worker", fields: "readOnlyPort: 10255"},
		cr{name: "closed", pools: "worker", fields: "readOnlyPort: 0", priority: 1},
	)
	wantProblems(t, c.Review()[0])
}

func TestRisksBesideTheMCOAreThoseThatCanComeTrue(t *testing.T) {
	const fields = "serverTLSBootstrap: true, rotateCertificates: false, readOnlyPort: 10255"
	wantProblems(t, newCluster(true, cr{name: "ours", pools: "worker", fields: fields, live: true}).Review()[0],
		"readOnlyPort: with 10255", "rotateCertificates: with false")

	theirs := cr{name: "theirs", pools: "worker", fields: fields}
	wantProblems(t, newCluster(true, theirs).Review()[0], "with no credentials; the Machine Config Operator applies this with no canary")
	theirs.accepts = "readOnlyPort"
	wantProblems(t, newCluster(true, theirs).Review()[0])
}
