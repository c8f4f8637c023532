package agent

import (
	"context"

	"github.com/spf13/cobra"
	"go.uber.org/zap"

	"github.com/kubelet-agent/kubelet-agent/agent/internal/effects"
	"github.com/kubelet-agent/kubelet-agent/agent/internal/host"
	"github.com/kubelet-agent/kubelet-agent/agent/internal/report"
	"github.com/kubelet-agent/kubelet-agent/systemd"
)

func uninstallCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "uninstall",
		Short: "Return kubelet to its base config, and remove the agent from this host",
		Long: `Stop and disable the agent, and remove its files and its state. If a revision is
in force, kubelet is restarted on the node's base config, with no drain. The RPM's
files are left to rpm.

For a cluster use "kubectl kubelet uninstall", which goes at each pool's pace.`,
		Args: cobra.NoArgs,
	}
	place := addPlacementFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if err := place.enterHost(); err != nil {
			return err
		}
		client := systemd.New()
		defer client.Close()
		installed, node := newHost(cmd, client), newNode(cmd, client)
		return place.run(cmd, installed, nil, func(ctx context.Context) error { return installed.Uninstall(ctx, node.Uninstall) })
	}
	return cmd
}

// newNode returns what changes kubelet's files for a command that runs without the daemon.
func newNode(cmd *cobra.Command, client *systemd.Client) effects.Node {
	return effects.Node{FS: host.OS{}, Systemd: client, Log: report.NewLogger(cmd.OutOrStdout(), false, zap.InfoLevel)}
}
