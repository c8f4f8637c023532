package render

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	registration "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"

	"github.com/kubelet-agent/kubelet-agent/api"
	"github.com/kubelet-agent/kubelet-agent/e2e/fleet"
	"github.com/kubelet-agent/kubelet-agent/e2e/labtest"
)

const deployment = "deployment/kubelet-agent-controller"

func controllerPods(t *testing.T, c *fleet.Cluster) []corev1.Pod {
	t.Helper()
	pods, err := c.Client.CoreV1().Pods(api.Namespace).List(t.Context(), metav1.ListOptions{LabelSelector: "app.kubernetes.io/name=kubelet-agent-controller"})
	c.Must(err)
	return pods.Items
}

// scale returns when just that many controllers exist, all Ready.
func scale(t *testing.T, c *fleet.Cluster, replicas int) {
	t.Helper()
	c.Kubectl("--namespace", api.Namespace, "scale", deployment, fmt.Sprint("--replicas=", replicas))
	labtest.Eventually(t, "the controller's pods", func() error {
		pods := controllerPods(t, c)
		if len(pods) != replicas || slices.ContainsFunc(pods, func(p corev1.Pod) bool { return labtest.CheckPodReady(&p) != nil }) {
			return fmt.Errorf("there are %d, or one is not Ready", len(pods))
		}
		return nil
	})
}

// configuration is one of the two webhook configurations, and its content when the test began.
type configuration struct {
	dynamic.ResourceInterface
	t    *testing.T
	want *unstructured.Unstructured
}

func configurations(t *testing.T, c *fleet.Cluster) (mutating, validating configuration) {
	t.Helper()
	labtest.Eventually(t, "the webhook", webhookAnswers(c))
	get := func(resource string) configuration {
		client := c.Dynamic.Resource(registration.SchemeGroupVersion.WithResource(resource))
		want, err := client.Get(t.Context(), "kubelet-agent", metav1.GetOptions{})
		c.Must(err)
		return configuration{client, t, want}
	}
	return get("mutatingwebhookconfigurations"), get("validatingwebhookconfigurations")
}

// set replaces the value at a path inside the webhook.
func (c configuration) set(path, value string) {
	c.t.Helper()
	patch := fmt.Appendf(nil, `[{"op":"add","path":"/webhooks/0/%s","value":%s}]`, path, value)
	edited, err := c.Patch(c.t.Context(), c.want.GetName(), types.JSONPatchType, patch, metav1.PatchOptions{})
	if err != nil || c.compare(edited) == nil {
		c.t.Fatalf("setting %s of the %s changed nothing: %v", path, c.want.GetKind(), err)
	}
}

func (c configuration) remove() {
	c.t.Helper()
	if err := c.Delete(c.t.Context(), c.want.GetName(), metav1.DeleteOptions{}); err != nil {
		c.t.Fatal(err)
	}
}

func (c configuration) compare(got *unstructured.Unstructured) error {
	if diff := cmp.Diff(c.want.Object["webhooks"], got.Object["webhooks"]); diff != "" {
		return fmt.Errorf("the %s (-want +got):\n%s", c.want.GetKind(), diff)
	}
	return nil
}

func (c configuration) restored() error {
	got, err := c.Get(c.t.Context(), c.want.GetName(), metav1.GetOptions{})
	if err != nil {
		return err
	}
	return c.compare(got)
}

func TestWebhookConfigurationsChangedWhileTheControllerIsOffAreRestored(t *testing.T) {
	c := fleet.Get(t)
	mutating, validating := configurations(t, c)

	scale(t, c, 0)
	mutating.set("clientConfig/service/port", "444")
	mutating.set("clientConfig/service/path", `"/elsewhere"`)
	validating.remove()
	// The webhooks fail open, so the controller must itself refuse what got in meanwhile.
	c.Apply(fleet.KubeletConfig.Config("typo", fleet.Workers, "systemReserved: {memory: 1Gb}"))
	if mutating.restored() == nil || validating.restored() == nil {
		t.Fatal("something other than the controller has restored a configuration")
	}

	scale(t, c, 1)
	labtest.Eventually(t, "the port and the path", mutating.restored)
	labtest.Eventually(t, "the deleted configuration", validating.restored)
	labtest.Eventually(t, "the webhook", webhookAnswers(c))
	c.WaitConfig(fleet.KubeletConfig, "typo", "Failure=True", `"1Gb" is not a quantity`)
	c.WaitPool("worker", "RenderDegraded=True", "KubeletConfig/typo")
}

func TestEveryFieldOfBothWebhookConfigurationsIsRestoredWhileTheControllerRuns(t *testing.T) {
	mutating, validating := configurations(t, fleet.Get(t))
	edits := map[string]string{
		"name":                           `"other.example.com"`,
		"clientConfig/caBundle":          `"b3RoZXI="`,
		"clientConfig/service/name":      `"other"`,
		"clientConfig/service/namespace": `"other"`,
		"clientConfig/service/path":      `"/other"`,
		"clientConfig/service/port":      `444`,
		"rules":                          `[]`,
		"rules/0/operations":             `["DELETE"]`,
		"rules/0/apiGroups":              `["other.example.com"]`,
		"rules/0/apiVersions":            `["v2"]`,
		"rules/0/resources":              `["others"]`,
		"rules/0/scope":                  `"*"`,
		"failurePolicy":                  `"Fail"`,
		"matchPolicy":                    `"Exact"`,
		"namespaceSelector":              `{"matchLabels":{"a":"b"}}`,
		"objectSelector":                 `{"matchLabels":{"a":"b"}}`,
		"matchConditions":                `[{"name":"never","expression":"false"}]`,
		"sideEffects":                    `"NoneOnDryRun"`,
		"timeoutSeconds":                 `30`,
		"admissionReviewVersions":        `["v1beta1"]`,
	}
	for _, each := range []configuration{mutating, validating} {
		for path, value := range edits {
			each.set(path, value)
			labtest.Eventually(t, path, each.restored)
		}
		each.remove()
		labtest.Eventually(t, "the deleted configuration", each.restored)
	}
	mutating.set("reinvocationPolicy", `"Never"`)
	labtest.Eventually(t, "reinvocationPolicy", mutating.restored)
}

func TestAnUpgradeKeepsTheCAAndTheWebhookAndWritesNeither(t *testing.T) {
	c := fleet.Get(t)
	configurations(t, c)
	holder := func() string {
		return c.Kubectl("--namespace", api.Namespace, "get", "lease/kubelet-agent-controller", "--output=jsonpath={.spec.holderIdentity}")
	}
	began, old := time.Now(), controllerPods(t, c)[0].Name

	c.Kubectl("--namespace", api.Namespace, "rollout", "restart", deployment)
	labtest.Eventually(t, "the new controller to lead", func() error {
		c.Must(webhookAnswers(c)())
		if pods := controllerPods(t, c); len(pods) != 1 || pods[0].Name == old || !strings.HasPrefix(holder(), pods[0].Name) {
			return fmt.Errorf("%d pods, led by %q", len(pods), holder())
		}
		return nil
	})
	labtest.Consistently(t, fleet.Quiet, "the webhook", webhookAnswers(c))
	for _, write := range c.Writes(began) {
		if write.Resource == "secrets" || strings.HasSuffix(write.Resource, "webhookconfigurations") {
			t.Errorf("what had not changed was written: %+v", write)
		}
	}
}

func TestALostCertificateIsIssuedAgain(t *testing.T) {
	c := fleet.Get(t)
	mutating, _ := configurations(t, c)
	for _, loss := range [][]string{
		{"patch", "secret/kubelet-agent-webhook", `--patch={"stringData":{"tls.crt":"damaged"}}`},
		{"delete", "secret/kubelet-agent-webhook", "--wait=false"},
	} {
		c.Must(mutating.restored()) // the CA outlives a damaged serving certificate
		c.Kubectl(append(loss, "--namespace", api.Namespace)...)
		labtest.Eventually(t, "a certificate that the API server trusts", func() error {
			secret, err := c.Client.CoreV1().Secrets(api.Namespace).Get(t.Context(), "kubelet-agent-webhook", metav1.GetOptions{})
			if err != nil {
				return err
			}
			v, err := c.Client.AdmissionregistrationV1().ValidatingWebhookConfigurations().Get(t.Context(), "kubelet-agent", metav1.GetOptions{})
			if err != nil {
				return err
			}
			if !strings.Contains(string(secret.Data["tls.crt"]), "CERTIFICATE") || !slices.Equal(v.Webhooks[0].ClientConfig.CABundle, secret.Data["ca.crt"]) {
				return fmt.Errorf("the certificate is %q", secret.Data["tls.crt"])
			}
			return webhookAnswers(c)()
		})
	}
}

func TestTheControllerFollowsTheKindOfClusterAndWritesNothingWhenItCannotTell(t *testing.T) {
	c := fleet.Get(t)
	mutating, _ := configurations(t, c)
	logged := func(phrase string) func() error {
		return func() error { return labtest.Says(c.ControllerLog(), phrase) }
	}
	unrendered := func() error {
		if status := c.Config(fleet.KubeletConfig, "waiting").Status; status.Conditions != nil {
			return fmt.Errorf("the config has the status %+v", status)
		}
		return nil
	}

	t.Cleanup(func() { c.Delete(fleet.OperatorsCRD) })
	c.Apply(fleet.OperatorsCRD)
	labtest.Eventually(t, "the stamp to leave KubeletConfigs alone", func() error {
		if got := c.Kubectl("get", "mutatingwebhookconfiguration/kubelet-agent", "--output=jsonpath={..resources}"); got != `["livekubeletconfigs"]` {
			return fmt.Errorf("it is for %s", got)
		}
		return nil
	})
	c.Apply(fleet.KubeletConfig.Config("waiting", "tier: none", "maxPods: 100") + fleet.LiveKubeletConfig.Config("live", "tier: none", "maxPods: 100"))
	c.WaitConfig(fleet.LiveKubeletConfig, "live", "Success=False")
	c.Must(unrendered())

	const role = "clusterrole/kubelet-agent-controller"
	rules := c.Kubectl("get", role, "--output=jsonpath={.rules}")
	setRules := func(rules string) { c.Kubectl("patch", role, "--type=merge", `--patch={"rules":`+rules+`}`) }
	t.Cleanup(func() { setRules(rules) })
	setRules(strings.Replace(rules, `"customresourcedefinitions"`, `"nothing"`, 1))
	c.Delete(fleet.OperatorsCRD)
	labtest.Eventually(t, "the controller to say so", logged("cannot tell whether the Machine Config Operator runs here"))
	labtest.Eventually(t, "the controller to wait", logged("waiting, and writing nothing"))
	began := time.Now()
	mutating.remove()
	labtest.Consistently(t, fleet.Quiet, "writing nothing", func() error {
		for _, write := range c.Writes(began) {
			if strings.HasSuffix(write.User, ":kubelet-agent-controller") {
				return fmt.Errorf("the controller wrote %+v", write)
			}
		}
		return unrendered()
	})

	setRules(rules)
	labtest.Eventually(t, "the standalone configuration", mutating.restored)
	c.WaitConfig(fleet.KubeletConfig, "waiting", "Success=False")
	if restarts := controllerPods(t, c)[0].Status.ContainerStatuses[0].RestartCount; restarts != 0 {
		t.Errorf("the container was restarted %d times", restarts)
	}
}
