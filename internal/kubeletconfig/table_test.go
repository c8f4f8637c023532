package kubeletconfig

import (
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

// fieldsIn returns the paths of all that is not a struct.
func fieldsIn(s *shape, path string) []string {
	if s.kind != structKind {
		return []string{path}
	}
	var fields []string
	for _, name := range s.names {
		if path != "" || IsField(name) {
			fields = append(fields, fieldsIn(s.fields[name], strings.TrimPrefix(path+"."+name, "."))...)
		}
	}
	return fields
}

func TestEveryFieldHasExactlyOneRow(t *testing.T) {
	fields := append(fieldsIn(schema(), ""), keyLogLevel, keyAutoSizing, keyTLSProfile)
	slices.Sort(fields)
	var rows []string
	for _, row := range Rows() {
		rows = append(rows, row.Field)
	}
	if diff := cmp.Diff(fields, rows); diff != "" {
		t.Errorf("-a field without a row, +a row without a field or a second row:\n%s", diff)
	}
}

func TestNoRowContradictsItself(t *testing.T) {
	for _, row := range table {
		blocks := row.hazard != nil && row.hazard.fails == nil
		for claim, holds := range map[string]bool{
			"it has a timing": slices.Contains([]Timing{AtRestart, ForNewPods, AtRegistration}, row.Timing),
			"it has guards if, and only if, it can break something":           (row.Guards == 0) == (row.Breaks == ""),
			"it says what breaks in whole sentences":                          row.Breaks == "" || strings.HasSuffix(row.Breaks, "."),
			"accept-risk guards it if, and only if, no check sees its hazard": row.Guards.Has(ByAcceptRisk) == blocks,
			"a checkpoint goes only after a drain":                            row.checkpoint == "" || row.Guards.Has(ByDrain),
			"its admission keys lead to a drain":                              row.admissionKeys == nil || row.Guards.Has(ByDrainIfFull),
		} {
			if !holds {
				t.Errorf("%s: it is not true that %s", row.Field, claim)
			}
		}
		if row.hazard == nil {
			continue
		}
		for _, check := range row.hazard.fails {
			if !slices.Contains(row.Guards.Names(), string(check)) {
				t.Errorf("%s: its hazard fails the check %q, which is not among its guards", row.Field, check)
			}
		}
	}
}

func TestGuardsAreNamedInTheirOrder(t *testing.T) {
	got := (Unchecked | ByPods | ByNewPod | ByDrain | ByValidation).Names()
	if want := []string{"validate", "drain", "new pod", "pods", "unchecked"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestAnEntryHasTheRowOfItsMap(t *testing.T) {
	for path, want := range map[string]string{
		"maxPods":                          "maxPods",
		"evictionHard.memory.available":    "evictionHard",
		"authentication.anonymous.enabled": "authentication.anonymous.enabled",
		"authentication":                   "",
		"maxPodsOfANewerKubelet":           "",
		"":                                 "",
	} {
		if row, found := RowOf(path); row.Field != want || found != (want != "") {
			t.Errorf("%q: got the row %q, want %q", path, row.Field, want)
		}
	}
}

func TestTheseFieldsAndNoOthersCallForADrain(t *testing.T) {
	var changes []Change
	for _, row := range Rows() {
		changes = append(changes, Change{Path: row.Field})
	}
	for _, signal := range evictionSignals {
		changes = append(changes, Change{Path: "evictionHard." + signal})
	}
	want := Impact{
		Drain: []string{
			"cgroupDriver", "cgroupRoot", "cgroupsPerQOS", "containerRuntimeEndpoint", "cpuManagerPolicy", "cpuManagerPolicyOptions",
			"enableControllerAttachDetach", "memoryManagerPolicy", "podLogsDir", "reservedMemory", "reservedSystemCPUs",
			"topologyManagerPolicy", "topologyManagerPolicyOptions", "topologyManagerScope", "userNamespaces.idsPerPod",
		},
		MayDrain: []string{
			"allowedUnsafeSysctls", "autoSizingReserved", "kubeReserved", "maxPods", "podsPerCore", "systemReserved",
			"evictionHard.memory.available", "evictionHard.nodefs.available",
		},
		Checkpoints: []string{"cpu_manager_state", "memory_manager_state"},
	}
	if diff := cmp.Diff(want, ImpactOf(changes)); diff != "" {
		t.Errorf("-want +got:\n%s", diff)
	}
}
