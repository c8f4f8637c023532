package sizing

import (
	"strings"
	"testing"

	"github.com/kubelet-agent/kubelet-agent/files"
	"github.com/kubelet-agent/kubelet-agent/internal/kubeletconfig"
)

func TestRepairKeepsWhatIsGoodAndFillsInTheRest(t *testing.T) {
	source := map[string]string{reservedCPU: "300m", reservedMemory: "lots"}
	automatic := map[string]string{"NODE_SIZING_ENABLED": "true", reservedCPU: "300m", reservedStorage: "2Gi"}
	for _, c := range []struct {
		name, damaged string
		source        map[string]string
		want          string // cpu, memory and storage
	}{
		{"nothing", "", nil, "500m 1Gi 1Gi"},
		{"the source's good values", "", source, "300m 1Gi 1Gi"},
		{"automatic sizing", "", automatic, "0.82 4Gi 2Gi"},
		{"a last line cut short", "SYSTEM_RESERVED_MEMORY=3Gi\nSYSTEM_RESERVED_CPU=50", source, "300m 3Gi 1Gi"},
		{"CRLF", "SYSTEM_RESERVED_MEMORY=3Gi\r\nSYSTEM_RESERVED_CPU=1\r\n", source, "1 3Gi 1Gi"},
		{"bad quantities", "SYSTEM_RESERVED_MEMORY=3Gb\nSYSTEM_RESERVED_CPU=-1\nSYSTEM_RESERVED_ES=\n", source, "300m 1Gi 1Gi"},
		{"an open quote", "SYSTEM_RESERVED_ES=5Gi\nSYSTEM_RESERVED_MEMORY=\"3\n", source, "300m 1Gi 5Gi"},
		{"zeros", "\x00\x00\n", source, "300m 1Gi 1Gi"},
	} {
		content, err := completed([]byte(c.damaged), c.source, kubeletconfig.Size{MemoryBytes: 64 << 30, CPUs: 64})
		vars, _ := files.ParseEnv(content)
		if got := vars[reservedCPU] + " " + vars[reservedMemory] + " " + vars[reservedStorage]; got != c.want || err != nil {
			t.Errorf("%s: got %q, %v; want %q", c.name, got, err, c.want)
		}
	}
}

func TestRepairKeepsCommentsAndOtherVariables(t *testing.T) {
	const others = "# kept\nOTHER=1\n"
	if content, err := completed([]byte(others), nil, kubeletconfig.Size{}); !strings.HasPrefix(string(content), others) {
		t.Errorf("got %q, %v", content, err)
	}
}

func TestTheSizingFileIsNotBlamedForAnotherFilesValue(t *testing.T) {
	good, bad := map[string]string{reservedCPU: "1"}, map[string]string{reservedCPU: "one"}
	for _, c := range []struct {
		own, effective map[string]string
		want           string
	}{
		{good, good, ""},
		{nil, good, ""},
		{good, bad, ""},
		{nil, nil, "lacks SYSTEM_RESERVED_CPU"},
		{bad, bad, `sets SYSTEM_RESERVED_CPU to "one", and that is not a quantity`},
	} {
		if got := Fault(Variables{"cpu": reservedCPU}, c.own, c.effective); got != c.want {
			t.Errorf("%v under %v: got %q, want %q", c.own, c.effective, got, c.want)
		}
	}
}
