package webhook

import (
	"time"

	mcfgv1 "github.com/openshift/api/machineconfiguration/v1"
	registration "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubelet-agent/kubelet-agent/api"
	"github.com/kubelet-agent/kubelet-agent/internal/names"
)

// validating returns the validating configuration's content. Every field that the
// API server would default is spelt out, so that the live object compares equal.
//
// Beside the Machine Config Operator the webhook stays off its pools and MachineConfigs,
// so that a hung kubelet-agent controller cannot slow a cluster's upgrade.
func validating(ca []byte, besideMCO bool) []registration.ValidatingWebhook {
	theirs := rule(mcfgv1.GroupName, "kubeletconfigs", "machineconfigpools", "machineconfigs")
	if besideMCO {
		theirs = rule(mcfgv1.GroupName, "kubeletconfigs")
	}
	validate := registration.ValidatingWebhook{
		Name:                    "validate." + api.Group,
		ClientConfig:            clientConfig(validatePath, ca),
		Rules:                   []registration.RuleWithOperations{rule(api.Group, "livekubeletconfigs"), theirs},
		FailurePolicy:           new(registration.Ignore),
		MatchPolicy:             new(registration.Equivalent),
		NamespaceSelector:       &metav1.LabelSelector{},
		ObjectSelector:          &metav1.LabelSelector{},
		SideEffects:             new(registration.SideEffectClassNone),
		TimeoutSeconds:          new(int32(callTimeout / time.Second)),
		AdmissionReviewVersions: []string{"v1"},
	}

	deletion := validate
	deletion.Name, deletion.ClientConfig = "delete."+api.Group, clientConfig(deletePath, ca)
	deletion.SideEffects = new(registration.SideEffectClassNoneOnDryRun)
	deletion.Rules = []registration.RuleWithOperations{rule(api.Group, "livekubeletconfigs")}
	if !besideMCO {
		deletion.Rules = append(deletion.Rules, rule(mcfgv1.GroupName, "kubeletconfigs"))
	}
	for i := range deletion.Rules {
		deletion.Rules[i].Operations = []registration.OperationType{registration.Delete}
	}
	return []registration.ValidatingWebhook{validate, deletion}
}

// mutating is like validating, but touches nothing that the Machine Config Operator owns.
func mutating(ca []byte, besideMCO bool) []registration.MutatingWebhook {
	rules := []registration.RuleWithOperations{rule(api.Group, "livekubeletconfigs")}
	if !besideMCO {
		rules = append(rules, rule(mcfgv1.GroupName, "kubeletconfigs", "machineconfigpools"))
	}
	v := validating(ca, besideMCO)[0]
	return []registration.MutatingWebhook{{
		Name:                    "mutate." + api.Group,
		ClientConfig:            clientConfig(mutatePath, ca),
		Rules:                   rules,
		ReinvocationPolicy:      new(registration.IfNeededReinvocationPolicy), // a later webhook may change the spec
		FailurePolicy:           v.FailurePolicy,
		MatchPolicy:             v.MatchPolicy,
		NamespaceSelector:       v.NamespaceSelector,
		ObjectSelector:          v.ObjectSelector,
		SideEffects:             v.SideEffects,
		TimeoutSeconds:          v.TimeoutSeconds,
		AdmissionReviewVersions: v.AdmissionReviewVersions,
	}}
}

func clientConfig(path string, ca []byte) registration.WebhookClientConfig {
	return registration.WebhookClientConfig{
		Service:  &registration.ServiceReference{Namespace: api.Namespace, Name: names.WebhookService, Path: &path, Port: new(int32(443))},
		CABundle: ca,
	}
}

func rule(group string, resources ...string) registration.RuleWithOperations {
	return registration.RuleWithOperations{
		Operations: []registration.OperationType{registration.Create, registration.Update},
		Rule: registration.Rule{
			APIGroups: []string{group}, APIVersions: []string{"v1"}, Resources: resources, Scope: new(registration.ClusterScope),
		},
	}
}
