package kubeletconfig

import (
	"encoding/json"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

// survives holds that no spec causes a panic, and that what the parser accepts
// reaches kubelet unchanged.
func survives(t rapid.TB, spec []byte) {
	layer, problems := ParseSpec(spec, Options{AllowUnknownFields: true, AppliedByMCO: len(spec)%2 == 0})
	for _, p := range problems {
		if p.Message == "" || !strings.HasPrefix(p.Path, "spec") || strings.Contains(p.String(), "\n") {
			t.Errorf("malformed problem %q", p)
		}
	}
	merged := Merge(layer)
	merged.Check()
	again, err := parseRevision(merged.Revision())
	if err != nil {
		t.Fatalf("the node refuses %s: %v", showLayer(layer), err)
	}
	if got, want := nameOf(t, Merge(again)), nameOf(t, merged); got != want {
		t.Fatalf("the node reads %s as %s", showLayer(layer), showLayer(again))
	}
	overlay, err := NewOverlay(merged.Revision(), rhcos(), machineSize)
	if err != nil {
		t.Fatalf("overlaying %s: %v", showLayer(layer), err)
	}
	Preflight(overlay, machine)
	ImpactOf(Diff(overlay.Base, overlay.Effective))

	// YAML respells numbers, and only a known field's have been given one spelling.
	known, _ := ParseSpec(spec, Options{})
	if overlay, err = NewOverlay(Merge(known).Revision(), rhcos(), machineSize); err != nil {
		t.Fatalf("overlaying %s: %v", showLayer(known), err)
	}
	checkFiles(t, overlay, rhcos())
}

func FuzzParseSpec(f *testing.F) {
	for _, spec := range []string{
		"logLevel: 4\nautoSizingReserved: true\ntlsSecurityProfile: {type: Custom, custom: {ciphers: [AES128-SHA], groups: [X25519]}}",
		inConfig(`MaxPods: "5", systemReserved: {cpu: 1, memory: 1Gb}, evictionSoft: {memory.available: 5%}, new: {a: [1.5]}`),
		inConfig(`memoryManagerPolicy: Static, reservedMemory: [{numaNode: 0, limits: {memory: 1Gi}}], reservedSystemCPUs: 0-1`),
		inConfig(`logging: {flushFrequency: 1s, vmodule: [{filePattern: a, verbosity: 0}]}, memoryThrottlingFactor: 0.5`),
		inConfig(`registerWithTaints: [{key: a, effect: NoSchedule}], staticPodURLHeader: {a: [b]}, syncFrequency: 0s`),
	} {
		f.Add(toJSON(f, spec))
	}
	f.Fuzz(func(t *testing.T, spec []byte) { survives(t, spec) })
}

var awkwardScalars = []any{
	nil, true, false, "", "0", "1", "-1", "0s", "1h", "1Gi", "5%", "NaN", "Inf%", "1e99", "0x1", "true", "null", "~", "yes", "<<",
	"a: b", "#", " a ", "/a", "unix:///a", "0-1", "net.*", "static", "Static", "NoSchedule", "2020-01-01", "é", "a\nb", "\u2028", "\u0085",
	json.Number("0"), json.Number("-0"), json.Number("0.0"), json.Number("1"), json.Number("-1"), json.Number("0.5"),
	json.Number("1e3"), json.Number("1e400"), json.Number("4294967296"), json.Number("99999999999999999999"),
}

// drawValue mostly follows the schema, so that it gets deeper than random bytes do.
func drawValue(t *rapid.T, s *shape, field string) any {
	if s == nil || rapid.IntRange(0, 19).Draw(t, "misshapen") == 19 {
		s = rapid.SampledFrom([]*shape{{kind: stringKind}, {kind: mapKind}, {kind: listKind}}).Draw(t, "shape")
	}
	switch s.kind {
	case listKind:
		items := []any{}
		for range rapid.IntRange(0, 2).Draw(t, "items") {
			items = append(items, drawValue(t, s.element, field))
		}
		return items
	case structKind, mapKind:
		names := append(append([]string{"memory", "y", "<<"}, s.names...), mapKeys[field]...)
		most := 2
		if field == "" {
			most = 30
		}
		fields := object{}
		for range rapid.IntRange(0, most).Draw(t, "fields") {
			name := rapid.SampledFrom(names).Draw(t, "name")
			fields[name] = drawValue(t, s.at(name), name)
		}
		return fields
	}
	return rapid.SampledFrom(awkwardScalars).Draw(t, "scalar")
}

func TestWhatTheParserAcceptsReachesKubeletUnchanged(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		survives(t, []byte(valueOf(object{keyKubeletConfig: drawValue(t, schema(), "")})))
	})
}
