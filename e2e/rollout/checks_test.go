package rollout

import (
	"context"
	"flag"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubelet-agent/kubelet-agent/api"
	"github.com/kubelet-agent/kubelet-agent/e2e/labtest"
	"github.com/kubelet-agent/kubelet-agent/internal/names"
	"github.com/kubelet-agent/kubelet-agent/internal/pool/record"
	"github.com/kubelet-agent/kubelet-agent/internal/wake"
)

var goodChanges = flag.Int("changes", 2, "how many good changes in a row the troubled pool takes")

// expectHalt tries a harmful config, and waits until the canary is back with no other node asked.
func (p *pool) expectHalt(kubeletConfig string, evidence ...string) {
	p.t.Helper()
	good := p.nodes[0].State().Current
	var warning string
	p.changeTarget(func() { warning = p.write(kubeletConfig) })
	p.must(labtest.Says(warning, "Warning", api.AnnotationAcceptRisk))
	harmful := p.record().Target
	p.lab.WaitPool(p.name, "Degraded=True", append(evidence, p.nodes[0].Name, string(record.CodeCanaryUnwell))...)
	for _, node := range p.nodes[1:] {
		if node.State().Desired.Revision == harmful {
			p.t.Fatalf("%s has reached %s", kubeletConfig, node.Name)
		}
	}
	p.nodes[0].WaitState("the canary to go back", func(s api.NodeState) bool { return s.Current == good && s.State == api.StateDone })
}

// expectWorking starts a pod on a node, and reads its log.
func (p *pool) expectWorking(node *labtest.Node) {
	p.t.Helper()
	pod := labtest.Pod(fmt.Sprint(p.name, "-", time.Now().UnixMilli()), node.Name)
	pod.Spec.Containers[0].Command = []string{"sh", "-c", "echo $(echo forked); exec sleep 1000"}
	p.lab.RunPod(pod)
	p.waitUntil("the pod's log", func() bool { log, _ := p.lab.TryKubectl("logs", pod.Name); return log == "forked" })
}

func (p *pool) expectNoProbe() {
	p.t.Helper()
	p.waitUntil("the probes to be gone", func() bool {
		return !strings.Contains(p.lab.Kubectl("get", "pods", "--namespace", names.ProbeNamespace, "--output=wide"), p.name)
	})
}

func TestCanaryThatLosesItsLogsOrCannotStartAPodHaltsThePool(t *testing.T) {
	t.Parallel()
	p := newPool(t, "useless", 2)
	p.soak()
	p.expectHalt(`{serverTLSBootstrap: true}`, `"logs" failed`, "csr-", "is pending")
	p.expectHalt(`{podPidsLimit: 1}`, `"new pod" failed`)
	p.expectWorking(p.nodes[0])
	p.expectNoProbe()
}

func TestHardeningThatCostsTheLogsNeedsItsRiskAccepted(t *testing.T) {
	t.Parallel()
	p := newPool(t, "hardened", 1)
	p.soak()
	p.expectHalt(`{enableDebuggingHandlers: false}`, `"logs" failed`)
	if output := p.write(`{enableDebuggingHandlers: false}`, "enableDebuggingHandlers"); strings.Contains(output, "Warning") {
		t.Errorf("kubectl still says: %s", output)
	}
	p.waitUpdated()
	if _, err := p.nodes[0].TryConfigz(); err == nil {
		t.Error("kubelet still serves its debugging handlers")
	}
}

func TestLeaseThatOutlastsTheGracePeriodHaltsThePoolAfterTheSoak(t *testing.T) {
	t.Parallel()
	p := newPool(t, "leased", 1)
	p.soak()
	p.expectHalt(`{nodeLeaseDurationSeconds: 600}`, `"heartbeat" failed`)
	p.nodes[0].WaitReady()
}

func TestOpenAccessToKubeletStartsOnNoNodeUntilItsRiskIsAccepted(t *testing.T) {
	t.Parallel()
	p := newPool(t, "open", 1)
	const open = `{authentication: {anonymous: {enabled: true}}, authorization: {mode: AlwaysAllow}, rotateCertificates: false}`
	before := p.nodes[0].State().Desired
	p.write(open, "authorization.mode")
	p.lab.WaitPool(p.name, "Degraded=True", "starts on no node", api.AnnotationAcceptRisk+"=authentication.anonymous.enabled,rotateCertificates")
	p.plugin("status --watch").Expect(1)
	if p.nodes[0].State().Desired != before {
		t.Fatalf("the node has %+v", p.nodes[0].State())
	}
	p.configure(open, "authentication", "authorization.mode", "rotateCertificates")
	p.waitUpdated()
	if !*p.nodes[0].Configz().Authentication.Anonymous.Enabled {
		t.Error("the accepted config is not in force")
	}
}

func TestNodeInTwoPoolsFailsTheWatch(t *testing.T) {
	t.Parallel()
	p := newPool(t, "contested", 1)
	p.apply(fmt.Sprintf(`{apiVersion: machineconfiguration.openshift.io/v1, kind: MachineConfigPool,
		metadata: {name: rival}, spec: {nodeSelector: {matchLabels: {%s: %s}}}}`, poolLabel, p.name))
	p.lab.WaitPool(p.name, "Updated=True", string(record.CodeInTwoPools))
	p.configure(`{maxPods: 99}`)
	p.plugin("status --watch").Expect(1, "Incomplete")
}

func TestGoodChangesHaltNothingInAPoolThatHasOtherTroubles(t *testing.T) {
	t.Parallel()
	p := newPool(t, "troubled", 3)
	notReady, noLogs, healthy := p.nodes[0], p.nodes[1], p.nodes[2]
	notReady.Sh("rm /etc/cni/net.d/*")
	noLogs.Sh("sed -i 's/--v=/--enable-debugging-handlers=false --v=/' /etc/systemd/system/kubelet.service; systemctl daemon-reload; systemctl restart kubelet")
	p.workload("DaemonSet", "troubled-crash", "", `command: [sleep, "3"]`)
	p.workload("StatefulSet", "troubled-db", "replicas: 1", `readinessProbe: {exec: {command: ["true"]}, timeoutSeconds: 10}`)
	p.waitUntil("a node to be NotReady, and the pods to crash", func() bool {
		crashed := 0
		for _, pod := range p.pods(metav1.NamespaceDefault, "app=troubled-crash") {
			if len(pod.Status.ContainerStatuses) > 0 && pod.Status.ContainerStatuses[0].RestartCount > 0 {
				crashed++
			}
		}
		return crashed >= 2 && notReady.Condition(corev1.NodeReady).Status == corev1.ConditionFalse
	})
	p.churn(healthy)
	p.soak()

	for i := range int32(*goodChanges) {
		p.configure(fmt.Sprintf(`{maxPods: %d}`, 100+i))
		if i == 0 {
			p.lab.WaitPool(p.name, "Updating=True", "no Ready node can be the canary", notReady.Name)
			p.annotate(api.AnnotationMaxUnavailable, "2")
		}
		p.lab.WaitPool(p.name, "Updating=True", "canary "+healthy.Name)
		p.waitUpdated()
		if healthy.Configz().MaxPods != 100+i || p.record().Waived.Node != "" {
			t.Fatalf("change %d has ended with %+v", i, p.record())
		}
	}
	p.expectNoProbe()
}

// churn keeps short-lived pods coming and going on a node until the test ends.
func (p *pool) churn(node *labtest.Node) {
	ctx, cancel := context.WithCancel(context.Background())
	pods, selector := p.lab.Client.CoreV1().Pods(metav1.NamespaceDefault), metav1.ListOptions{LabelSelector: "churn=" + p.name}
	var done sync.WaitGroup
	done.Go(func() {
		for i := 0; wake.Sleep(ctx, 8*time.Second); i++ {
			pod := labtest.Pod(fmt.Sprint(p.name, "-job-", i), node.Name)
			pod.Labels, pod.Spec.RestartPolicy = map[string]string{"churn": p.name}, corev1.RestartPolicyNever
			pod.Spec.Containers[0].Command = []string{"sh", "-c", fmt.Sprintf("sleep %d; exit %d", 5+i%4*6, i%2)}
			if _, err := pods.Create(ctx, pod, metav1.CreateOptions{}); err != nil && ctx.Err() == nil {
				p.t.Error(err)
			}
			_ = pods.Delete(ctx, fmt.Sprint(p.name, "-job-", i-2), metav1.DeleteOptions{}) // the first two have no such elder
		}
	})
	p.t.Cleanup(func() {
		cancel()
		done.Wait()
		p.must(pods.DeleteCollection(context.Background(), *metav1.NewDeleteOptions(0), selector))
	})
}
