// Package audit_test audits real kubelets: first in a cluster without the product, and then
// with it, to roll out the fix. What a kubelet does with real requests is the judge.
package audit_test

import (
	"crypto/tls"
	"encoding/json"
	"net/http"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/kubelet-agent/kubelet-agent/api"
	"github.com/kubelet-agent/kubelet-agent/e2e/labtest"
	"github.com/kubelet-agent/kubelet-agent/internal/dev/lab"
)

const (
	edited    = "worker-0"
	oldWorker = "worker-1"

	baseConfig = "/etc/kubernetes/kubelet.conf"
	// selfSigned are the findings of every node of the lab that no config can correct.
	selfSigned = "4.2.9 4.2.11"
)

func TestMain(m *testing.M) {
	labtest.Main(m, lab.Options{Nodes: []lab.NodeSpec{{Name: edited}, {Name: oldWorker, Kubernetes: lab.OldestKubernetes}}})
}

// TestAuditFindsAndFixes is one story, because each step needs the cluster as the last one left it.
func TestAuditFindsAndFixes(t *testing.T) {
	for _, step := range []struct {
		name string
		run  func(*testing.T, *labtest.Lab)
	}{
		{"kubelets of two versions are no outliers", untouched},
		{"a node that was edited by hand is found", editByHand},
		{"a frozen or stopped kubelet is named", silence},
		{"the fix rolls out, and logs and exec still work", applyFix},
		{"a kubelet that does not run its revision is found", bypassRevision},
	} {
		if !t.Run(step.name, func(t *testing.T) { step.run(t, labtest.Get(t)) }) {
			return
		}
	}
}

func untouched(t *testing.T, _ *labtest.Lab) {
	expectFindings(t, map[string]string{edited: selfSigned + " 4.2.12 4.2.14", oldWorker: selfSigned + " 4.2.12 4.2.14"})
}

func editByHand(t *testing.T, l *labtest.Lab) {
	node := l.Node(edited)
	node.Sh(`sed -i 's/enabled: false/enabled: true/; s/mode: Webhook/mode: AlwaysAllow/; /^podPidsLimit/d; s/^maxPods:.*/maxPods: 99/' ` + baseConfig + `
		echo 'readOnlyPort: 10255
staticPodURLHeader: {Authorization: [hush-hush]}' >>` + baseConfig)
	restart(node)
	if status := anonymousStatus(t, node); status != http.StatusOK {
		t.Fatalf("the edited kubelet answers an anonymous request with %d", status)
	}
	const ties = " maxPods staticPodURLHeader.Authorization"
	expectFindings(t, map[string]string{
		edited:    "4.2.1 4.2.2 4.2.4 " + selfSigned + " 4.2.12 4.2.13 4.2.14" + ties,
		oldWorker: selfSigned + " 4.2.12 4.2.14" + ties,
	})
	for _, args := range []string{"audit", "audit worker -o json", "audit --fix"} {
		if r := labtest.Plugin(t, args).Expect(1); strings.Contains(r.Output(), "hush") {
			t.Errorf("%s shows a secret", args)
		}
	}
}

func silence(t *testing.T, l *labtest.Lab) {
	node := l.Node(oldWorker)
	node.Sh("systemctl kill --kill-who=main --signal=STOP kubelet")
	stdout := labtest.Plugin(t, "audit --timeout=2s").Expect(1).Stdout
	expectWords(t, stdout, oldWorker+": no answer")

	node.Sh("systemctl kill --kill-who=main --signal=CONT kubelet; systemctl stop kubelet")
	stdout = labtest.Plugin(t, "audit").Expect(1).Stdout
	expectWords(t, stdout, oldWorker+": no answer reason:", "1 with findings, 1 with no answer")
	restart(node)

	l.Kubectl("create", "clusterrole", "reader", "--verb=list", "--resource=nodes")
	l.Kubectl("create", "clusterrolebinding", "reader", "--clusterrole=reader", "--user=reader")
	labtest.Eventually(t, "the authorizer's cache", func() error {
		_, err := l.TryKubectl("get", "nodes", "--as=reader")
		return err
	})
	stdout = labtest.Plugin(t, "audit --as=reader").Expect(1).Stdout
	expectWords(t, stdout, edited+", "+oldWorker+": no answer reason: you may not get nodes/proxy")
}

func applyFix(t *testing.T, l *labtest.Lab) {
	nodes := []*labtest.Node{l.Node(edited), l.Node(oldWorker)}
	install(t, l, nodes)
	l.Apply(`{apiVersion: machineconfiguration.openshift.io/v1, kind: KubeletConfig, metadata: {name: base, annotations: {kubelet-agent.io/priority: "5"}},
		spec: {machineConfigPoolSelector: {matchLabels: {pools.operator.machineconfiguration.openshift.io/worker: ""}},
		kubeletConfig: {seccompDefault: false, maxPods: 200, systemReserved: {cpu: 0.25}, syncFrequency: 90s}}}`)
	labtest.Plugin(t, "status worker --watch --timeout=5m").Expect(0)

	// With a soak, the canary must also start a new pod, and serve its logs.
	l.Kubectl("annotate", "--overwrite", "mcp/worker", api.AnnotationSoak+"=1s")
	fixing := labtest.Plugin(t, "audit worker --fix").Expect(1)
	fix, left := fixing.Stdout, fixing.Stderr
	expectWords(t, left, "overrides KubeletConfig/base", "leaves CIS 4.2.11")
	labtest.PluginWithInput(t, fix, "validate --strict -f -").Expect(0)
	l.Apply(fix)
	labtest.Plugin(t, "status worker --watch --timeout=5m").Expect(0)

	const secret = " staticPodURLHeader.Authorization"
	expectFindings(t, map[string]string{edited: selfSigned + secret, oldWorker: selfSigned + secret})
	if again := labtest.Plugin(t, "audit --fix").Expect(1).Stdout; again != "" {
		t.Errorf("there is more to correct:\n%s", again)
	}
	for _, node := range nodes {
		if status := anonymousStatus(t, node); status != http.StatusUnauthorized {
			t.Errorf("%s answers an anonymous request with %d", node.Name, status)
		}
		pod := labtest.Pod("on-"+node.Name, node.Name)
		pod.Spec.Containers[0].Command = []string{"sh", "-c", "echo hello; exec sleep 3600"}
		l.RunPod(pod)
		expectWords(t, l.Kubectl("exec", pod.Name, "--", "echo", "inside"), "inside")
		labtest.Eventually(t, "the pod's first line", func() error { return labtest.Says(l.Kubectl("logs", pod.Name), "hello") })
	}
}

func bypassRevision(t *testing.T, l *labtest.Lab) {
	node := l.Node(oldWorker)
	node.Annotate(map[string]string{api.AnnotationHold: "true"}) // should anything start the agent again
	node.Sh("systemctl stop kubelet-agent; rm /run/systemd/system/kubelet.service.d/zz-kubelet-agent.conf; systemctl daemon-reload")
	restart(node)
	stdout := labtest.Plugin(t, "audit").Expect(1).Stdout
	expectWords(t, stdout, "revision: maxPods is 250, but 200 in "+node.State().Current)
}

func install(t *testing.T, l *labtest.Lab, nodes []*labtest.Node) {
	archive := labtest.ProductImage(t)
	for _, node := range nodes {
		must(t, node.Raw.ImportImage(t.Context(), archive))
		node.WriteFile("/etc/kubelet-agent/env", "KUBELET_AGENT_ARGS=--settle=1s\n")
	}
	must(t, l.Raw.InstallProduct(t.Context()))
	labtest.Eventually(t, "the pool", func() error {
		_, err := l.TryKubectl("annotate", "mcp/worker", api.AnnotationSoak+"=0s")
		return err
	})
	for _, node := range nodes {
		node.WaitState("the agent's first report", func(s api.NodeState) bool { return s.State == api.StateDone })
	}
}

func restart(node *labtest.Node) {
	node.Sh("systemctl restart kubelet")
	node.Configz()
	node.WaitReady()
}

// anonymousStatus asks a node's kubelet for its pods, with no credentials.
func anonymousStatus(t *testing.T, node *labtest.Node) int {
	t.Helper()
	client := http.Client{Transport: &http.Transport{
		TLSClientConfig:   &tls.Config{InsecureSkipVerify: true}, // kubelet signs its own serving certificate
		DisableKeepAlives: true,
	}}
	response, err := client.Get("https://" + node.Raw.Address() + ":10250/pods")
	must(t, err)
	defer response.Body.Close()
	return response.StatusCode
}

// expectFindings takes each node's findings: a control by its number, and any other by its field.
func expectFindings(t *testing.T, want map[string]string) {
	t.Helper()
	var result struct {
		Pools []struct {
			Groups []struct {
				Nodes    []string
				NoAnswer string
				Findings []struct{ Control, Field string }
			}
		}
	}
	stdout := labtest.Plugin(t, "audit -o json").Expect(1).Stdout
	must(t, json.Unmarshal([]byte(stdout), &result))
	got := map[string]string{}
	for _, pool := range result.Pools {
		for _, group := range pool.Groups {
			var names []string
			for _, f := range group.Findings {
				if f.Control == "" {
					f.Control = f.Field
				}
				names = append(names, f.Control)
			}
			for _, node := range group.Nodes {
				got[node] = group.NoAnswer + strings.Join(names, " ")
			}
		}
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Fatalf("-want +got:\n%s", diff)
	}
}

// expectWords looks for each phrase, whatever white space lies between its words.
func expectWords(t *testing.T, text string, phrases ...string) {
	t.Helper()
	must(t, labtest.Says(strings.Join(strings.Fields(text), " "), phrases...))
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
