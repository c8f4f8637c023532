package verdict

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/kubelet-agent/kubelet-agent/agent/internal/cluster"
	"github.com/kubelet-agent/kubelet-agent/agent/internal/observe"
	"github.com/kubelet-agent/kubelet-agent/api"
	"github.com/kubelet-agent/kubelet-agent/internal/nodeview"
)

var target = cluster.Target{Kubeconfig: "/etc/kubernetes/kubelet.conf", NodeName: "a"}

func viewOf(boot string, conditions ...corev1.NodeCondition) cluster.View {
	node := &corev1.Node{Status: corev1.NodeStatus{Conditions: conditions, NodeInfo: corev1.NodeSystemInfo{BootID: boot}}}
	return cluster.View{Configured: true, Reachable: true, Node: node, Observed: nodeview.Read(node)}
}

func holds(kind corev1.NodeConditionType) corev1.NodeCondition {
	return corev1.NodeCondition{Type: kind, Status: corev1.ConditionTrue}
}

func unready(message string) corev1.NodeCondition {
	return corev1.NodeCondition{Type: corev1.NodeReady, Status: corev1.ConditionFalse, Message: message}
}

func TestOnlyANodeThatIsReadyInThisBootHasNoTrouble(t *testing.T) {
	ready := holds(corev1.NodeReady)
	stale := viewOf("now", ready)
	stale.Reachable, stale.Err = false, errors.New("connection refused")
	for name, c := range map[string]struct {
		view cluster.View
		want api.Code
	}{
		"ready":                    {viewOf("now", ready), ""},
		"ready before the boot":    {viewOf("before", ready), api.CodeNodeNotReady},
		"ready when last seen":     {stale, api.CodeAPIServerUnreachable},
		"not yet asked":            {cluster.View{Configured: true}, api.CodeAPIServerUnreachable},
		"no kubeconfig yet":        {cluster.View{}, api.CodeNodeNotRegistered},
		"no Node":                  {cluster.View{Configured: true, Reachable: true}, api.CodeNodeNotRegistered},
		"refused":                  {cluster.View{Configured: true, Err: fmt.Errorf("listing: %w", apierrors.NewUnauthorized(""))}, api.CodeCredentialsRefused},
		"no conditions":            {viewOf("now"), api.CodeNodeNotReady},
		"no CNI":                   {viewOf("now", unready("container runtime network not ready: NetworkReady=false")), api.CodePodNetworkNotReady},
		"no runtime, hence no CNI": {viewOf("now", unready("[container runtime network not ready, container runtime is down]")), api.CodeRuntimeUnavailable},
		"no route":                 {viewOf("now", ready, holds(corev1.NodeNetworkUnavailable)), api.CodePodNetworkNotReady},
		"short of process IDs":     {viewOf("now", ready, holds(corev1.NodePIDPressure)), api.CodeUnderPressure},
	} {
		if got := Of(Facts{Target: target, Cluster: c.view, BootID: "now"}); got.Code != c.want || (got.Advice == "") != (c.want == "") {
			t.Errorf("%s: got %+v, want %q with a next step", name, got, c.want)
		}
	}
}

func TestANodeThatCallsItselfReadyIsNotTakenAtItsWord(t *testing.T) {
	for name, c := range map[string]struct {
		facts Facts
		want  api.Code
	}{
		"an old error":     {Facts{HeartbeatError: "Unauthorized"}, ""},
		"a read-only disk": {Facts{Lacks: observe.Lacks{ReadOnly: "/var/log"}}, api.CodeDiskReadOnly},
		"no resolv.conf":   {Facts{Lacks: observe.Lacks{ResolvConf: "/run/resolv.conf"}}, api.CodeResolvConfMissing},
		"another address":  {Facts{Lacks: observe.Lacks{NodeIP: "192.0.2.1"}}, api.CodeNodeIPMissing},
		"no --kubeconfig":  {Facts{Lacks: observe.Lacks{Kubeconfig: "/var/lib/kubelet/kubeconfig"}}, api.CodeNodeNotRegistered},
		"silent":           {Facts{LeaseOverdue: true}, api.CodeNodeNotReady},
		"renamed":          {Facts{LeaseOverdue: true, HeartbeatError: `node "a" is not allowed to modify node "b"`}, api.CodeNodeNameMismatch},
		"behind a proxy":   {Facts{LeaseOverdue: true, HeartbeatError: "proxyconnect tcp: no route to host"}, api.CodeAPIServerUnreachable},
		"behind a webhook": {Facts{LeaseOverdue: true, HeartbeatError: "failed calling webhook: dial tcp: timeout"}, api.CodeNodeNotReady},
		"an old token":     {Facts{LeaseOverdue: true, HeartbeatError: "Unauthorized"}, api.CodeCredentialsRefused},
	} {
		c.facts.Target, c.facts.BootID, c.facts.Cluster = target, "now", viewOf("now", holds(corev1.NodeReady))
		if got := Of(c.facts); got.Code != c.want || c.want != "" && !strings.Contains(got.Problem, c.facts.HeartbeatError) {
			t.Errorf("%s: got %+v, want %q with kubelet's error", name, got, c.want)
		}
	}
}

func TestATroubleIsWrittenToTheNodeOnlyOnceItHasLastedWithinReach(t *testing.T) {
	var w Watch
	now, cutOff, none := time.Now(), nodeview.Trouble{Code: api.CodeAPIServerUnreachable}, nodeview.Trouble{}
	silent, reworded := nodeview.Trouble{Code: api.CodeNodeNotReady}, nodeview.Trouble{Code: api.CodeNodeNotReady, Problem: "in other words"}
	for i, step := range []struct {
		after   time.Duration
		trouble nodeview.Trouble
		view    cluster.View
		lasting bool
		public  nodeview.Trouble
	}{
		{0, cutOff, cluster.View{}, false, none},
		{grace, cutOff, cluster.View{}, true, none},
		{time.Second, silent, viewOf(""), false, none}, // kubelet has yet to come back from the outage
		{grace, silent, viewOf(""), true, silent},
		{time.Second, cutOff, cluster.View{}, false, silent},
		{time.Second, reworded, viewOf(""), true, silent},
		{time.Second, none, viewOf(""), false, none},
		{time.Second, silent, viewOf(""), false, none},
	} {
		now = now.Add(step.after)
		if w.See(now, step.trouble, step.view); w.Lasting != step.lasting || w.Public != step.public {
			t.Errorf("step %d: got %+v", i, w.Verdict)
		}
	}
}
