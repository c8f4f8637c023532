package plugin

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/kubelet-agent/kubelet-agent/internal/cli"
	"github.com/kubelet-agent/kubelet-agent/internal/kubeletconfig"
	"github.com/kubelet-agent/kubelet-agent/internal/pool/history"
)

type poolHistory struct {
	Pool string `json:"pool"`
	// Entries has the oldest first.
	Entries []history.Entry `json:"entries"`
}

func historyCommand(c *cluster) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "history POOL",
		Short: "List a pool's revisions: who changed what and when, and how each rollout ended",
		Long: fmt.Sprintf(`List a pool's last %d revisions, the oldest first: who changed what and when, and
how each rollout ended. Deleted configs are listed too.`, history.MaxEntries),
		Example: `  kubectl kubelet history worker
  kubectl kubelet undo worker --to 3f9a12c4`,
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: c.complete(poolNames),
	}
	output := cli.AddOutputFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		clients, err := c.connectToPool(cmd.Context(), args[0])
		if err != nil {
			return err
		}
		h, err := clients.history(cmd.Context(), args[0])
		if err != nil {
			return err
		}
		return show(cmd, output, poolHistory{args[0], orEmpty(h.Entries)}, true)
	}
	return cmd
}

func (h poolHistory) print(p printer) {
	if len(h.Entries) == 0 {
		p.linef(plain, "pool %s has no history yet; if this lasts, %s", h.Pool, controllerHint)
	}
	for i, e := range h.Entries {
		if i > 0 {
			p.blank()
		}
		tint := plain
		if slices.Contains([]history.Outcome{history.Halted, history.Undone}, e.Outcome) {
			tint = red
		}
		p.linef(tint, "%s   %-8s   %s", e.Time.Format(time.RFC3339), shortRevision(e.Revision), e.Outcome)
		for _, cause := range e.Causes {
			p.linef(plain, "  %s", cause)
		}
		if len(e.Configs) > 0 {
			p.linef(plain, "  from %s", strings.Join(e.Configs, ", "))
		}
		for _, c := range e.Changes {
			p.linef(plain, "    %s: %s -> %s", c.Path, orBase(c.Old), orBase(c.New))
		}
		if e.Omitted > 0 {
			p.linef(plain, "  and %d more causes, configs or fields", e.Omitted)
		}
		if e.Reason != "" {
			p.linef(red, "  %s", e.Reason)
		}
	}
}

func orBase(v kubeletconfig.Value) string {
	if v == "" {
		return unknownValue
	}
	return v.String()
}
