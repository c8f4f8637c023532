package agent_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubelet-agent/kubelet-agent/api"
	"github.com/kubelet-agent/kubelet-agent/e2e/labtest"
	"github.com/kubelet-agent/kubelet-agent/internal/dev/lab"
)

// Not parallel: it takes the API server from everyone.
func TestHealsWithNoAPIServerAndReportsWhenItReturns(t *testing.T) {
	l := labtest.Get(t)
	node := nodeWithAgent(t, "cut-off")
	l.StopAPI()
	node.SetFault(culprit, lab.FailOnce)
	node.Reboot()
	labtest.Eventually(t, "kubelet's return", node.Has("kubelet.service", "ActiveState", "active"))
	waitForStatus(t, node, "the recovery, and no API server", func(s status) bool {
		return s.APIServer == "unreachable" && len(s.Events) > 0 && s.Events[len(s.Events)-1].Code == api.CodeKubeletRecovered
	})

	node.Sh("systemctl restart kubelet-agent") // what waits must outlive the process
	l.StartAPI()
	node.WaitEvent(api.CodeKubeletRecovered, culprit)
	waitForReport(node, api.StateDone, "")
}

func TestHealsBeforeThereIsAKubeconfig(t *testing.T) {
	t.Parallel()
	node := nodeWithAgent(t, "unjoined")
	const kubeconfig = "/var/lib/kubelet/kubeconfig"
	node.SetFault(culprit, lab.FailAlways)
	node.PowerOff()
	node.Boot("mv " + kubeconfig + " /var/kubeconfig")
	waitForStatus(t, node, "the cause, and no cluster", func(s status) bool {
		return s.APIServer == "none" && s.Reason.Code == api.CodeDependencyFailed
	})
	labtest.Eventually(t, "a second try at the unit", func() error {
		if tries := strings.Count(node.Journal("-b", "-u", culprit), "no default route"); tries < 2 {
			return fmt.Errorf("it has run %d times", tries)
		}
		return nil
	})

	node.Sh("mv /var/kubeconfig " + kubeconfig)
	waitForReport(node, "", api.CodeDependencyFailed)
	node.ClearFault(culprit)
	waitForReport(node, api.StateDone, "")
}

func TestFollowsKubeletsCertificate(t *testing.T) {
	t.Parallel()
	node := nodeWithAgent(t, "rotating")
	agent := node.Property("kubelet-agent.service", "InvocationID")
	now := time.Now()

	node.RenewClientCert(lab.Validity{From: now.Add(-2 * time.Hour), Until: now.Add(-time.Hour)})
	waitForStatus(t, node, "the expired certificate in use", func(s status) bool { return s.APIServer == "unreachable" })
	node.RenewClientCert(lab.Validity{From: now.Add(-time.Minute), Until: now.Add(24 * time.Hour)})
	node.Annotate(map[string]string{api.AnnotationHold: "yes"})
	waitForReport(node, api.StateDone, api.CodeHeld)
	if node.Property("kubelet-agent.service", "InvocationID") != agent {
		t.Error("the agent restarted")
	}
}

func TestFaultShowsEverywhereThatAnAdminLooks(t *testing.T) {
	t.Parallel()
	node := nodeWithAgent(t, "telling")
	node.SetFault(culprit, lab.FailAlways)
	node.Reboot()
	waitForReport(node, "", api.CodeDependencyFailed)

	condition := node.Condition(api.ConditionKubeletStartBlocked)
	if condition.Status != corev1.ConditionTrue || condition.Reason != string(api.CodeDependencyFailed) {
		t.Errorf("the condition is %+v", condition)
	}
	if event := node.WaitEvent(api.CodeDependencyFailed, culprit); event.Type != corev1.EventTypeWarning {
		t.Errorf("the fault's Event is of type %s", event.Type)
	}
	if described := labtest.Get(t).Kubectl("describe", "node", node.Name); !strings.Contains(described[strings.LastIndex(described, "Events:"):], "kubelet-agent") {
		t.Errorf("kubectl describe shows no Event of the agent's:\n%s", described)
	}
	text, err := node.Try("kubelet-agent status")
	if err == nil || !strings.Contains(text, culprit) {
		t.Errorf("status printed %q and ended with %v; want the unit, and a failure", text, err)
	}
	if text := node.Property("kubelet-agent.service", "StatusText"); !strings.Contains(text, "DependencyFailed") {
		t.Errorf("systemctl status shows %q", text)
	}
	metrics := node.Sh("busybox wget -qO- http://127.0.0.1:19743/metrics")
	for _, want := range []string{"kubelet_agent_kubelet_down 1", `kubelet_agent_info{code="DependencyFailed"`, `kubelet_agent_events_total{code="DependencyFailed"}`} {
		if !strings.Contains(metrics, want) {
			t.Errorf("the metrics lack %s:\n%s", want, metrics)
		}
	}

	node.ClearFault(culprit)
	waitForReport(node, api.StateDone, "")
	if condition := node.Condition(api.ConditionKubeletStartBlocked); condition.Status != corev1.ConditionFalse {
		t.Errorf("with kubelet back the condition is %+v", condition)
	}
	node.WaitJournal(string(api.CodeKubeletRecovered), "-b", "-u", "kubelet-agent", "-p", "info..info")
	if warnings := node.Journal("-b", "-u", "kubelet-agent", "-p", "warning"); !strings.Contains(warnings, culprit) || strings.Contains(warnings, "has started") {
		t.Errorf("the journal's warnings are:\n%s", warnings)
	}
}

func TestReportsAreRestoredOnANodeThatWasEditedOrReplaced(t *testing.T) {
	t.Parallel()
	l := labtest.Get(t)
	node := nodeWithAgent(t, "replaced")
	node.Annotate(map[string]string{api.AnnotationState: "Degraded", api.AnnotationReason: "Masked: not so"})
	waitForReport(node, api.StateDone, "")

	l.Kubectl("delete", "node", node.Name)
	node.Sh("systemctl restart kubelet")
	labtest.Eventually(t, "a report on the new Node", func() error {
		out, err := l.TryKubectl("get", "node", node.Name, "-o", "jsonpath={.metadata.annotations}")
		if err == nil && !strings.Contains(out, api.AnnotationBootID) {
			err = errors.New(out)
		}
		return err
	})
}

func TestSecondDaemonIsRefused(t *testing.T) {
	t.Parallel()
	node := nodeWithAgent(t, "twice")
	if _, err := node.Try("kubelet-agent run"); err == nil || !strings.Contains(err.Error(), "another agent is running") {
		t.Errorf("a second daemon ended with %v", err)
	}
	node.Sh("kubelet-agent status")
}
