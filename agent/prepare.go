package agent

import (
	"github.com/spf13/cobra"

	"github.com/kubelet-agent/kubelet-agent/agent/internal/kubelet"
	"github.com/kubelet-agent/kubelet-agent/systemd"
)

func prepareCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "prepare",
		Short: "Write the files of the revision in force, as systemd does before it starts kubelet",
		Long: "Write the files of the revision in force. It needs neither the daemon nor the API server.\n\n" +
			"While a revision is in force, systemd runs it before each start of kubelet, and ignores a failure.",
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			manager := systemd.New()
			defer manager.Close()
			return newNode(cmd, manager).Prepare(cmd.Context(), &kubelet.Cache{})
		},
	}
}
