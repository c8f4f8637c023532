package agent_test

import (
	"strings"
	"testing"
	"time"

	"github.com/kubelet-agent/kubelet-agent/api"
	"github.com/kubelet-agent/kubelet-agent/e2e/labtest"
	"github.com/kubelet-agent/kubelet-agent/internal/dev/lab"
)

func TestHeldNodeIsOnlyReportedOnEvenWithNoAPI(t *testing.T) {
	t.Parallel()
	node := nodeWithAgent(t, "held")
	node.Annotate(map[string]string{api.AnnotationHold: "maintenance"})
	waitForReport(node, api.StateDone, api.CodeHeld)

	// The unit would succeed at its second try, so any try at all would show.
	const kubeconfig = "/var/lib/kubelet/kubeconfig"
	node.SetFault(culprit, lab.FailOnce)
	node.PowerCut()
	node.Boot("mv " + kubeconfig + " /var/kubeconfig")
	diagnosed := func(s status) bool {
		return s.Held && s.Kubelet == "down" && strings.Contains(s.Reason.Message, culprit)
	}
	waitForStatus(t, node, "the hold and the cause", diagnosed)
	labtest.Consistently(t, 3*time.Second, "kubelet left down with no API", node.Has("kubelet.service", "ActiveState", "inactive"))

	node.Sh("mv /var/kubeconfig " + kubeconfig + "; systemctl restart kubelet-agent")
	waitForReport(node, "", api.CodeDependencyFailed)
	labtest.Consistently(t, 3*time.Second, "kubelet left down by a new agent", node.Has("kubelet.service", "ActiveState", "inactive"))

	node.Annotate(map[string]string{api.AnnotationHold: ""})
	labtest.Eventually(t, "kubelet's return after the hold", node.Has("kubelet.service", "ActiveState", "active"))
	waitForReport(node, api.StateDone, "")
}

func TestMaskedKubeletIsReportedThoughItsUnitNamesNoKubeconfig(t *testing.T) {
	t.Parallel()
	node := nodeWithAgent(t, "masked")
	node.PowerOff()
	node.Boot("ln -sf /dev/null /etc/systemd/system/kubelet.service")
	waitForReport(node, "", api.CodeMasked)
}
