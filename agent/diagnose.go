package agent

import (
	"context"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/kubelet-agent/kubelet-agent/agent/internal/daemon"
	"github.com/kubelet-agent/kubelet-agent/agent/internal/heal"
	"github.com/kubelet-agent/kubelet-agent/agent/internal/observe"
	"github.com/kubelet-agent/kubelet-agent/api"
	"github.com/kubelet-agent/kubelet-agent/internal/cli"
	"github.com/kubelet-agent/kubelet-agent/systemd"
)

// diagnosis is the JSON output of the command.
type diagnosis struct {
	Kubelet  heal.State  `json:"kubelet"` // running, changing or down
	Code     api.Code    `json:"code,omitempty"`
	Message  string      `json:"message"`
	Chain    []heal.Link `json:"chain,omitempty"` // from kubelet to the unit at fault
	Log      []string    `json:"log,omitempty"`   // of that unit
	Agent    string      `json:"agent"`           // one of the modes
	Action   string      `json:"action,omitempty"`
	NextStep string      `json:"nextStep,omitempty"`
}

func diagnoseCommand() *cobra.Command {
	var raw bool
	cmd := &cobra.Command{
		Use:   "diagnose",
		Short: "Say why kubelet is down: the chain of units, the cause, the next step",
		Long: "Say why kubelet is down: the chain of units, the cause, the next step.\n\n" +
			"It changes nothing, and works whether or not the agent is running. It needs root.\n" +
			"The exit status is 1 if it finds something wrong.",
		Args: cobra.NoArgs,
	}
	output := cli.AddOutputFlag(cmd)
	cmd.Flags().BoolVar(&raw, "snapshot", false, "print what was observed, for a bug report or a test; the format is not stable")
	cobra.CheckErr(cmd.Flags().MarkHidden("snapshot"))

	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		ctx, cancel := context.WithTimeout(cmd.Context(), time.Minute)
		defer cancel()
		manager := systemd.New()
		defer manager.Close()

		mode := daemon.AskMode(ctx)
		snapshot, found, err := daemon.Inspect(ctx, observe.Machine(manager), mode.Policy)
		if err != nil {
			return err
		}
		d := diagnosis{
			Kubelet: found.State, Code: found.Code, Message: found.Summary(), Chain: found.Chain,
			Log: found.Log.Lines, Agent: mode.Name, Action: found.Action.String(), NextStep: found.Advice,
		}
		switch {
		case raw:
			return cli.PrintJSON(cmd.OutOrStdout(), snapshot.Redacted())
		case output.JSON:
			err = cli.PrintJSON(cmd.OutOrStdout(), d)
		default:
			err = d.print(cmd.OutOrStdout())
		}
		if err == nil && d.Code != "" {
			return cli.Exit(cli.ExitFailure)
		}
		return err
	}
	return cmd
}

func (d diagnosis) print(out io.Writer) error {
	var b strings.Builder
	b.WriteString(d.Message + "\n")
	if len(d.Chain) > 0 {
		b.WriteString("\n")
	}
	for depth, link := range d.Chain {
		if depth > 0 {
			b.WriteString(strings.Repeat("   ", depth-1) + "└─ " + link.Relation + " ")
		}
		fmt.Fprintf(&b, "%s: %s\n", link.Unit, link.State)
	}
	if len(d.Log) > 0 {
		fmt.Fprintf(&b, "\nLast lines from %s:\n  %s\n", d.Chain[len(d.Chain)-1].Unit, strings.Join(d.Log, "\n  "))
	}
	if d.Code != "" {
		fmt.Fprintf(&b, "\nCause:      %s\nThe agent:  %s\nNext step:  %s\n", d.Code, d.plan(), d.NextStep)
	}
	_, err := io.WriteString(out, b.String())
	return err
}

// plan continues "the agent".
func (d diagnosis) plan() string {
	switch {
	case d.Action == "":
		return "only reports this"
	case d.Agent == daemon.ModeHealing:
		return "will " + d.Action
	}
	return fmt.Sprintf("would %s, but is %s", d.Action, d.Agent)
}
