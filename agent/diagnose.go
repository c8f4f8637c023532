package agent

import (
	"context"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"

	"github.com/kubelet-agent/kubelet-agent/agent/internal/daemon"
	"github.com/kubelet-agent/kubelet-agent/agent/internal/heal"
	"github.com/kubelet-agent/kubelet-agent/agent/internal/host"
	"github.com/kubelet-agent/kubelet-agent/agent/internal/observe"
	"github.com/kubelet-agent/kubelet-agent/api"
	"github.com/kubelet-agent/kubelet-agent/internal/cli"
	"github.com/kubelet-agent/kubelet-agent/systemd"
)

// diagnosis is the JSON output of the command.
type diagnosis struct {
	Well     bool        `json:"well"`
	Kubelet  heal.State  `json:"kubelet"` // running, changing or down
	Code     api.Code    `json:"code,omitempty"`
	Message  string      `json:"message"`
	Chain    []heal.Link `json:"chain,omitempty"` // from kubelet to the unit at fault
	Log      []string    `json:"log,omitempty"`   // of that unit
	Disk     host.Usage  `json:"disk,omitzero"`   // if it is full
	Agent    string      `json:"agent"`           // the name of a daemon.Mode
	Action   string      `json:"action,omitempty"`
	NextStep string      `json:"nextStep,omitempty"`
}

func diagnoseCommand() *cobra.Command {
	var raw bool
	const short = "Say why the node does not work: the cause, the chain of units to it, the next step"
	cmd := &cobra.Command{
		Use:   "diagnose",
		Short: short,
		Long: short + ".\n\nIt changes nothing, and works whether or not the agent is running. It needs root.\n" +
			"The exit status is 0 only if the node is Ready, under no pressure, and has the revision that it is assigned.",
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
		found, err := daemon.Inspect(ctx, observe.Machine(manager), mode.Policy)
		if err != nil {
			return err
		}
		if raw {
			return cli.PrintJSON(cmd.OutOrStdout(), found.Redacted())
		}
		d := conclude(found, daemon.AskStatus(ctx, mode))
		d.Agent = mode.Name
		if d.Code == api.CodeDiskFull || slices.Contains(found.Cluster.Observed.Pressure, string(corev1.NodeDiskPressure)) {
			d.Disk = host.Fullest(ctx, found.Layout.PodDirs()...)
		}
		return show(cmd, output, d, printDiagnosis, d.Well)
	}
	return cmd
}

// conclude names the first cause. The daemon's status, which is zero if there is no daemon, adds
// what one look cannot see: a slow crash loop, and how the last change went.
func conclude(found daemon.Inspection, status daemon.Status) diagnosis {
	k, node := found.Diagnosis, found.Cluster.State
	d := diagnosis{
		Kubelet: k.State, Code: k.Code, Message: k.Summary(), Chain: k.Chain,
		Log: k.Log.Lines, Action: k.Action.String(), NextStep: k.Advice,
	}
	const seeStatus = "see `kubelet-agent status`, and look the code up in the troubleshooting guide"
	switch t := found.Trouble; {
	case k.Code != "" || k.State != heal.Running:
	case t.Code != "":
		d.Code, d.Message, d.NextStep = t.Code, t.Summary(), t.Advice
	case status.State != "" && status.State != api.StateDone:
		d.Code, d.NextStep = status.Reason.Code, seeStatus
		d.Message = fmt.Sprintf("the node is Ready, but its state is %s: %s", status.State, status.Reason.Message)
	case node.Desired.Revision != "" && node.Desired.Revision != node.Current:
		d.Message = fmt.Sprintf("the node is Ready, but does not have %s, which its pool has assigned to it", node.Desired.Revision)
		d.Code, d.NextStep = status.Reason.Code, seeStatus
	case found.Cluster.Node == nil:
		d.Well, d.Message = true, "kubelet is running, with no cluster"
	default:
		d.Well, d.Message = true, "kubelet is running, and the node is Ready and under no pressure"
	}
	return d
}

func printDiagnosis(out io.Writer, d diagnosis) error {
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
	if disk := d.Disk; disk.Total > 0 {
		fmt.Fprintf(&b, "\nWhat fills %s, which has used %d%% of its %s:\n", disk.Mount, 100*disk.Used/disk.Total, disk.Unit)
		for _, share := range disk.Largest {
			fmt.Fprintf(&b, "  %3d%%  %q\n", 100*share.Used/disk.Total, share.Path)
		}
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
