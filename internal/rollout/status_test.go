package rollout

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	mcfgv1 "github.com/openshift/api/machineconfiguration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubelet-agent/kubelet-agent/api"
	"github.com/kubelet-agent/kubelet-agent/internal/pool/plan"
	"github.com/kubelet-agent/kubelet-agent/internal/pool/record"
)

var (
	noon    = metav1.NewTime(time.Date(2026, 1, 1, 12, 0, 0, 0, time.UTC))
	later   = metav1.NewTime(noon.Add(time.Hour))
	failure = record.Note{Node: "n0", Reason: api.Reason{Code: api.CodeRolledBack, Message: "kubelet exited"}}
)

func inPhase(phase record.Phase) plan.Plan {
	rec := &record.Record{Target: "new", Status: record.Status{Phase: phase}}
	switch phase {
	case record.PhaseHalted:
		rec.Halt, rec.Status.Notes = &failure, []record.Note{failure}
	case record.PhaseInvalid:
		rec.Status.RenderError = "maxPod is not a field"
	}
	return plan.Plan{Record: rec}
}

func TestEachPhaseSetsOpenShiftsConditions(t *testing.T) {
	want := map[record.Phase]string{
		record.PhaseUpdated: "[Updated]",
		record.PhasePaused:  "[]",
		record.PhaseHalted:  "[Degraded NodeDegraded]",
		record.PhaseInvalid: "[Degraded RenderDegraded]",
	}
	have := poolStatus{
		ownedStatus: &ownedStatus{Configuration: configuration{Name: "old"}},
		Conditions:  []condition{{Type: api.ConditionKubeletAgentDegraded, Status: corev1.ConditionTrue}},
	}
	for _, phase := range record.Phases() {
		status := wantedStatus(have, Pool{Object: &mcfgv1.MachineConfigPool{}}, inPhase(phase), noon)
		var holding []mcfgv1.MachineConfigPoolConditionType
		for _, c := range status.Conditions {
			if c.Status == corev1.ConditionTrue {
				holding = append(holding, c.Type)
			}
		}
		if _, final := want[phase]; !final {
			want[phase] = "[Updating]"
		}
		if fmt.Sprint(holding) != want[phase] || len(status.Conditions) != 5 {
			t.Errorf("%s: of %d conditions %v are True, want %s", phase, len(status.Conditions), holding, want[phase])
		}
		if (status.Configuration.Name == "new") != (phase == record.PhaseUpdated) {
			t.Errorf("%s: the configuration is %s", phase, status.Configuration.Name)
		}
		if again := wantedStatus(status, Pool{Object: &mcfgv1.MachineConfigPool{}}, inPhase(phase), later); !cmp.Equal(status.Conditions, again.Conditions) {
			t.Errorf("%s: a second sync changes the conditions: %s", phase, cmp.Diff(status.Conditions, again.Conditions))
		}
	}
}

func TestBesideTheMCOOnlyOurConditionIsSet(t *testing.T) {
	theirs := condition{Type: mcfgv1.MachineConfigPoolUpdated, Status: corev1.ConditionTrue, Message: "theirs", LastTransitionTime: noon}
	blocked := inPhase(record.PhaseUpdated)
	blocked.Faults, blocked.Record.Status.Notes = 1, []record.Note{failure}
	for name, next := range map[string]plan.Plan{"halted": inPhase(record.PhaseHalted), "a node is at fault": blocked} {
		status := wantedStatus(poolStatus{Conditions: []condition{theirs}}, Pool{BesideMCO: true}, next, later)
		ours := status.Conditions[1]
		if status.Conditions[0] != theirs || ours.Status != corev1.ConditionTrue || strings.Count(ours.Message, failure.String()) != 1 {
			t.Errorf("%s: %+v", name, status.Conditions)
		}
		if patch, err := json.Marshal(status); err != nil || strings.Contains(string(patch), "Count") {
			t.Errorf("%s: the patch is %s (%v)", name, patch, err)
		}
	}
}
