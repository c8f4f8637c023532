package render

import (
	"context"
	"encoding/json"
	"errors"
	"strings"
	"testing"

	"github.com/kubelet-agent/kubelet-agent/api"
	"github.com/kubelet-agent/kubelet-agent/e2e/fleet"
	"github.com/kubelet-agent/kubelet-agent/e2e/labtest"
	"github.com/kubelet-agent/kubelet-agent/internal/kubeletconfig"
)

// webhookAnswers writes nothing. Since the webhook fails open, only a denial shows that it was reached.
func webhookAnswers(c *fleet.Cluster) func() error {
	return func() error {
		cmd := c.Raw.Kubectl(context.Background(), "create", "--dry-run=server", "--validate=false", "--filename=-")
		cmd.Stdin = strings.NewReader(fleet.KubeletConfig.Config("probe", fleet.Workers, "maxPod: 1"))
		out, err := cmd.CombinedOutput()
		if err == nil {
			return errors.New("a misspelt field was admitted")
		}
		return labtest.Says(string(out), "denied the request")
	}
}

func TestTheWebhookSaysWhatValidateSays(t *testing.T) {
	c := fleet.Get(t)
	labtest.Eventually(t, "the webhook", webhookAnswers(c))
	for name, test := range map[string]struct {
		manifest string
		refused  bool
	}{
		"every error at once": {fleet.KubeletConfig.Config("a", fleet.Workers, "maxPod: 1, systemReserved: {memory: 1Gb}, clusterDomain: x") + "  maxPods: 5\n", true},
		"a rule of two":       {fleet.LiveKubeletConfig.Config("b", fleet.Workers, "imageGCHighThresholdPercent: 70, imageGCLowThresholdPercent: 75"), true},
		"a warning":           {fleet.KubeletConfig.Config("c", "", "MaxPods: 100"), false},
		"a field left empty":  {fleet.KubeletConfig.Config("e", "tier: none", `maxPods: 100, staticPodPath: ""`), false},
		"an unknown pool":     {strings.Replace(fleet.Pool("f", ""), "soak: 0s", "after: nowhere", 1), true},
		"a cycle":             {strings.Replace(fleet.Pool("g", ""), "soak: 0s", "after: g", 1), true},
		"half a window":       {strings.Replace(fleet.Pool("h", ""), "soak: 0s", "window: CRON_TZ=Mars 0 22 * * *", 1), true},
		"a pool":              {fleet.Pool("d", "") + "  maxUnavailable: many\n", true},
	} {
		offline := labtest.PluginWithInput(t, test.manifest, "validate --filename=- --output=json").Stdout // a finding is status 1
		var result struct{ Problems kubeletconfig.Problems }
		if err := json.Unmarshal([]byte(offline), &result); err != nil || len(result.Problems) == 0 {
			t.Errorf("%s: validate found nothing: %s", name, offline)
		}

		online, err := c.TryApply(test.manifest)
		if (err != nil) != test.refused {
			t.Errorf("%s: want refused = %t, got %s", name, test.refused, online)
		}
		for _, problem := range result.Problems {
			if problem.Code == kubeletconfig.CodeMisplacedField {
				problem.Hint = "" // validate adds advice about the file's indentation
			}
			if err := labtest.Says(online, problem.String()); err != nil {
				t.Errorf("%s: %v", name, err)
			}
		}
	}
}

func TestTheWebhookStampsWhoMadeTheLastRealChange(t *testing.T) {
	c := fleet.Get(t)
	labtest.Eventually(t, "the webhook", webhookAnswers(c))
	c.Apply(fleet.KubeletConfig.Config("stamped", "tier: none", "maxPods: 100"))
	wantStamp := func(user, patch, want string) {
		t.Helper()
		c.Kubectl("--as", user, "--as-group=system:masters", "patch", "kubeletconfig", "stamped", "--type=merge", "--patch", patch)
		if got := c.Config(fleet.KubeletConfig, "stamped").Annotations[api.AnnotationChangedBy]; got != want {
			t.Errorf("after %s the stamp is %q, want %q", patch, got, want)
		}
	}
	wantStamp("editor", `{"spec":{"logLevel":3}}`, "editor")
	wantStamp("labeller", `{"metadata":{"labels":{"team":"a"}}}`, "editor")
	wantStamp("stamper", `{"metadata":{"annotations":{"kubelet-agent.io/changed-by":"other"}}}`, "editor")
	wantStamp("ranker", `{"metadata":{"annotations":{"kubelet-agent.io/priority":"1"}}}`, "ranker")
	// In a file, the end of this name would be a callout mark from a manual.
	wantStamp("Jane Doe (12345)", `{"spec":{"logLevel":4}}`, "Jane Doe (12345)")
}

func TestMachineConfigsAreOnlyAView(t *testing.T) {
	c := fleet.Get(t)
	labtest.Eventually(t, "the webhook", webhookAnswers(c))
	const view = "mc/99-spare-generated-kubelet"
	shown := func() error {
		out, err := c.TryKubectl("get", view, "--output=yaml")
		return errors.Join(err, labtest.Says(out, "maxPods: 100", "machineconfiguration.openshift.io/role: spare"))
	}
	c.Apply(fleet.Pool("spare", "tier: spare") + fleet.KubeletConfig.Config("viewed", "tier: spare", "maxPods: 100"))
	labtest.Eventually(t, "the MachineConfig", shown)

	_, err := c.TryKubectl("patch", view, "--type=merge", `--patch={"spec":{"kubeletConfig":{"maxPods":5}}}`)
	if err == nil || !strings.Contains(err.Error(), "read-only view of KubeletConfig/viewed") {
		t.Errorf("an edit gave %v", err)
	}
	c.Kubectl("delete", view, "--wait=false")
	labtest.Eventually(t, "the MachineConfig to come back", shown)

	const foreign = `{apiVersion: machineconfiguration.openshift.io/v1, kind: MachineConfig, metadata: {name: 99-chrony}, spec: {fips: false}}`
	t.Cleanup(func() { c.Delete("---\n" + foreign) })
	c.Must(labtest.Says(c.Apply("---\n"+foreign), "Warning: this MachineConfig will not be applied"))
	labtest.Consistently(t, fleet.Quiet, "someone's own MachineConfig", func() error {
		_, err := c.TryKubectl("get", "mc/99-chrony")
		return err
	})
}
