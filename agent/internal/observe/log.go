package observe

import (
	"slices"
	"strings"
	"unicode"

	"github.com/kubelet-agent/kubelet-agent/agent/internal/kubelet"
	"github.com/kubelet-agent/kubelet-agent/systemd"
)

// logOf keeps a log's last lines, and quotes the last that the unit wrote itself.
func logOf(entries []systemd.Entry) Log {
	var log Log
	for _, e := range entries {
		line := []rune(strings.Join(strings.Fields(strings.Map(printable, kubelet.PlainLine(e.Message))), " "))
		if len(line) > lineLength {
			line = append(line[:lineLength], '…')
		}
		// That a job began or ended is in the diagnosis already.
		if len(line) == 0 || e.JobType != "" {
			continue
		}
		log.Lines = append(log.Lines, string(line))
		if !e.FromSystemd {
			log.Quote = string(line)
		}
	}
	log.Lines = slices.Clone(log.Lines[max(0, len(log.Lines)-logLines):])
	return log
}

// printable keeps a log from writing to the terminal of whoever reads it.
func printable(r rune) rune {
	if unicode.IsPrint(r) {
		return r
	}
	return ' '
}

// kubeletsLog leaves out kubelet's routine lines, and whatever follows its fatal error.
func kubeletsLog(entries []systemd.Entry) Log {
	var fatal, past bool
	log := logOf(slices.DeleteFunc(entries, func(e systemd.Entry) bool {
		past = fatal
		fatal = fatal || kubelet.FatalError([]systemd.Entry{e}) != ""
		return !e.FromSystemd && (past || kubelet.RoutineLine(e.Message))
	}))
	log.Quote, log.Fatal = kubelet.BareError(log.Quote), fatal
	return log
}
