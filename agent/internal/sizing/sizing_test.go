package sizing

import (
	"strings"
	"testing"
)

func TestFileYieldsTheNodesBaseValues(t *testing.T) {
	const (
		base = "# theirs\nSYSTEM_RESERVED_MEMORY=1Gi\nSYSTEM_RESERVED_CPU=500m\nSYSTEM_RESERVED_ES=1Gi\n"
		cpu  = "SYSTEM_RESERVED_CPU"
		note = notePrefix + cpu + "=500m\n"
	)
	overlaid := note + strings.Replace(base, "500m", "1", 1)
	known := parse([]byte(overlaid), allVariables, File{})
	if got, err := known.With(map[string]string{"cpu": "1"}); string(got.Content) != overlaid || err != nil {
		t.Errorf("got %q, %v", got, err)
	}
	for _, tc := range []struct {
		name, content string
		known         File
		want          string
	}{
		{"untouched", overlaid, File{}, base},
		{"the agent's value edited", strings.Replace(overlaid, "CPU=1", "CPU=7", 1), File{}, base},
		{"their value edited", strings.Replace(overlaid, "ES=1Gi", "ES=2Gi", 1), known, strings.Replace(base, "ES=1Gi", "ES=2Gi", 1)},
		{"written anew by its unit", strings.Replace(base, "500m", "600m", 1), File{}, strings.Replace(base, "500m", "600m", 1)},
		{"written anew by hand", strings.Replace(base, "500m", "600m", 1), known, base},
		{"deleted by hand", "", known, base},
		{"half written by its unit", "SYSTEM_RESERVED_MEMORY=1Gi\n", File{}, ""},
		{"not text", "\x00\x00", File{}, ""},
	} {
		if got := parse([]byte(tc.content), allVariables, tc.known).base; string(got) != tc.want {
			t.Errorf("%s: got %q, want %q", tc.name, got, tc.want)
		}
	}
}
