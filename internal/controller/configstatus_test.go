package controller

import (
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubelet-agent/kubelet-agent/api"
	"github.com/kubelet-agent/kubelet-agent/internal/kubeletconfig"
	"github.com/kubelet-agent/kubelet-agent/internal/pool"
	"github.com/kubelet-agent/kubelet-agent/internal/resource"
)

var unplanned = []poolRollout{{name: "worker", behind: true}}

func TestAStatusKeepsOnlyTheTimesOfEarlierConditions(t *testing.T) {
	then := metav1.Date(2026, time.January, 1, 0, 0, 0, 0, time.UTC)
	previous := []metav1.Condition{
		{Type: api.ConditionSuccess, Status: metav1.ConditionTrue, LastTransitionTime: then},
		{Type: api.ConditionFailure, Status: metav1.ConditionTrue},
		{Type: api.ConditionSuccess, Status: metav1.ConditionTrue},
	}
	same := statusOf(resource.Config{}, pool.Verdict{Pools: []string{"worker"}}, unplanned, previous).Conditions
	if len(same) != 4 || !same[0].LastTransitionTime.Equal(&then) {
		t.Errorf("with no transition: %+v", same)
	}
	changed := statusOf(resource.Config{}, pool.Verdict{Unselected: "no pool"}, nil, previous).Conditions
	if len(changed) != 4 || changed[0].Reason != api.ConfigNoPoolSelected || !changed[0].LastTransitionTime.After(then.Time) {
		t.Errorf("with one: %+v", changed)
	}
}

func TestAStatusIsBoundedWhateverTheConfigHolds(t *testing.T) {
	status := statusOf(resource.Config{}, pool.Verdict{
		Pools:      []string{"worker"},
		Overridden: make([]pool.Override, 10*maxOverrides),
		Problems:   kubeletconfig.Problems{{Severity: kubeletconfig.Warning, Message: strings.Repeat("€", maxMessageLength)}},
	}, unplanned, nil)
	if len(status.Overridden) != maxOverrides || len(status.Conditions) != 5 {
		t.Fatalf("got %d overrides and %d conditions", len(status.Overridden), len(status.Conditions))
	}
	for _, c := range status.Conditions {
		if len(c.Message) > maxMessageLength+len("…") || !utf8.ValidString(c.Message) {
			t.Errorf("the message of %s has %d bytes, or is cut inside a character", c.Type, len(c.Message))
		}
	}
}

func TestAStatusNamesRisksAndWhatRunningPodsDoNotGet(t *testing.T) {
	config := resource.ParseConfig([]byte(`{"apiVersion": "kubelet-agent.io/v1", "kind": "LiveKubeletConfig", "metadata": {"name": "a"}, "spec": {
		"machineConfigPoolSelector": {"matchLabels": {"pools.operator.machineconfiguration.openshift.io/worker": ""}},
		"kubeletConfig": {"maxPods": 100, "seccompDefault": true, "defaultPodSysctls": {"kernel.msgmax": "1", "kernel.msgmnb": "1"}, "registerNode": false}}}`),
		resource.Options{})
	verdict := pool.Cluster{Pools: pool.Builtin(), Configs: []resource.Config{config}}.Review()[0]
	conditions := statusOf(config, verdict, unplanned, nil).Conditions

	const want = "applies to pool worker; new pods only: defaultPodSysctls, seccompDefault; at registration only: registerNode"
	if c := meta.FindStatusCondition(conditions, api.ConditionSuccess); c == nil || c.Status != metav1.ConditionTrue || c.Message != want {
		t.Errorf("got %+v, want the message %q", c, want)
	}
	if c := meta.FindStatusCondition(conditions, api.ConditionWarning); c == nil || !strings.Contains(c.Message, `accept-risk: "registerNode"`) {
		t.Errorf("got the warning %+v", c)
	}
}
