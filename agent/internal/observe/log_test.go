package observe

import (
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/kubelet-agent/kubelet-agent/systemd"
)

func TestALogIsBoundedAndSafeToPrint(t *testing.T) {
	entries := slices.Repeat([]systemd.Entry{{Message: "\x1b[2Jwiped\n" + strings.Repeat("é", 10_000)}}, 100)
	log := logOf(append(entries, systemd.Entry{Message: "Failed with result 'exit-code'.", FromSystemd: true}))
	if len(log.Lines) != logLines || utf8.RuneCountInString(log.Quote) != lineLength+1 || !strings.HasPrefix(log.Quote, "[2Jwiped é") {
		t.Errorf("%d lines, quoting %q", len(log.Lines), log.Quote)
	}
}

func TestKubeletsLogEndsWithItsFatalError(t *testing.T) {
	log := kubeletsLog([]systemd.Entry{
		{Message: `Flag --node-ip has been deprecated`},
		{Message: `I1225 08:00:00.000001     412 server.go:1] "Kubelet version"`},
		{Message: `panic: could not restore state from checkpoint`},
		{Message: `goroutine 1 [running]:`},
		{Message: `Failed with result 'exit-code'.`, FromSystemd: true},
	})
	want := []string{`panic: could not restore state from checkpoint`, `Failed with result 'exit-code'.`}
	if !slices.Equal(log.Lines, want) || log.Quote != want[0] || !log.Fatal {
		t.Errorf("got %+v", log)
	}
}
