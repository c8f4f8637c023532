package install

import (
	"context"
	"io"
	"os/exec"
	"strconv"
	"time"

	"github.com/kubelet-agent/kubelet-agent/internal/wake"
)

const (
	// journalBacklog is enough to show what the agent did while no pod could run.
	journalBacklog = 24 * time.Hour
	journalRetry   = 10 * time.Second
)

// MirrorJournal copies the unit's recent journal to out, and follows it until ctx ends.
func (h Host) MirrorJournal(ctx context.Context, out io.Writer) {
	for since := time.Now().Add(-journalBacklog); ; {
		// Asked for the last lines of a unit that has none yet, journalctl skips its first ones.
		cmd := exec.CommandContext(ctx, "journalctl", "--unit", Unit, "--follow", "--no-tail",
			"--since", "@"+strconv.FormatInt(since.Unix(), 10), "--quiet", "--output", "short-iso", "--no-hostname")
		cmd.Stdout, cmd.Stderr = out, out
		err := cmd.Run()
		if ctx.Err() != nil {
			return
		}
		since = time.Now()
		h.Logf("journalctl ended (%v); following the journal again in %s", err, journalRetry)
		if !wake.Sleep(ctx, journalRetry) {
			return
		}
	}
}
