package plugin

import (
	"fmt"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubelet-agent/kubelet-agent/api"
)

func TestLogLevelSucceedsOnlyOnTheAgentsAnswerToThisRequest(t *testing.T) {
	type status = api.LogLevelStatus
	const done, waits = "true <nil>", "false <nil>"
	var (
		reset   api.LogLevelRequest
		ours    = api.LogLevelRequest{Level: 6, Seconds: 60, Until: time.Unix(2000, 0)}
		earlier = api.LogLevelRequest{Level: 6, Seconds: 60, Until: time.Unix(1000, 0)}
		inForce = status{Request: ours, Phase: api.LogLevelInForce}
	)
	for name, c := range map[string]struct {
		request api.LogLevelRequest
		status  status
		waited  time.Duration
		tweak   func(*node)
		want    string
	}{
		"in force":            {request: ours, status: inForce, want: done},
		"on a NotReady node":  {request: ours, status: inForce, tweak: func(n *node) { n.ready.Status = corev1.ConditionFalse }, want: done},
		"an earlier request":  {request: ours, status: status{Request: earlier, Phase: api.LogLevelInForce}, want: waits},
		"in the gate":         {request: ours, status: status{Request: ours, Phase: api.LogLevelApplying}, waited: time.Minute, want: waits},
		"a released agent":    {request: ours, waited: time.Minute, want: "a release that has no log-level"},
		"refused":             {request: ours, status: status{Request: ours, Phase: api.LogLevelEnded, Failure: "no way"}, want: "no way"},
		"over":                {request: ours, status: status{Request: ours, Phase: api.LogLevelEnded}, want: "expired"},
		"held":                {request: ours, tweak: func(n *node) { n.Held = true }, want: "on hold"},
		"kubelet is down":     {request: ours, status: inForce, tweak: func(n *node) { n.Blocked = api.CodeMasked }, want: "kubelet is down (Masked)"},
		"the node is down":    {request: ours, tweak: func(n *node) { n.ready.Status = corev1.ConditionUnknown }, want: "it is down"},
		"replaced":            {request: ours, status: inForce, tweak: func(n *node) { n.logLevelRequest = earlier }, want: "somebody else"},
		"a reset, done":       {request: reset, want: done},
		"a reset, not seen":   {request: reset, status: inForce, want: waits},
		"a reset, restarting": {request: reset, status: status{Phase: api.LogLevelEnding}, want: waits},
		"a reset, held back":  {request: reset, status: status{Phase: api.LogLevelEnding, Waiting: "a pod"}, want: "because a pod"},
	} {
		n := node{logLevelRequest: c.request, logLevel: c.status}
		if n.BootID = "1"; c.tweak != nil {
			c.tweak(&n)
		}
		ok, err := judgeLogLevel(n, c.request, c.waited)
		if got := fmt.Sprint(ok, " ", err); !strings.Contains(got, c.want) || ok != (c.want == done) {
			t.Errorf("%s: got %s, want %s", name, got, c.want)
		}
	}
}

func TestStatusAndExplainNameATemporaryLogLevel(t *testing.T) {
	n := workerOf("a", 8)
	n.logLevel = api.LogLevelStatus{Request: api.LogLevelRequest{Level: 6}, Phase: api.LogLevelInForce, Ends: time.Unix(0, 0).UTC()}
	var f overview
	var out strings.Builder
	f.add(clusterWith("", false), []node{n}, "")
	if f.print(newPrinter(&out)); !strings.Contains(out.String(), "node a: temporary log level 6 is in force until 1970-01-01T00:00:00Z") {
		t.Error(out.String())
	}
	c := clusterWith("", false)
	e, err := explain(c, n, "", nil)
	expectLines(t, fmt.Sprintln(printed(e), err), "note: temporary log level 6 is in force until")
	all, err := explainRunning(c.Render("worker"), []node{n, workerOf("b", 8)}, "", "", "")
	expectLines(t, fmt.Sprintln(printed(all), err), "note: node a: temporary log level 6 is in force until", "!node b")
}
