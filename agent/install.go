package agent

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"math"
	"os"
	"runtime/debug"

	"github.com/spf13/cobra"

	"github.com/kubelet-agent/kubelet-agent/agent/internal/install"
	"github.com/kubelet-agent/kubelet-agent/internal/cli"
	"github.com/kubelet-agent/kubelet-agent/systemd"
)

func installCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "install [flags] [-- FLAGS FOR RUN]",
		Short: "Install or upgrade the agent as this host's unit",
		Long: `Copy this program to /usr/local/bin, or to /opt/bin where that is read-only, and
enable and start kubelet-agent.service. If the new agent does not become ready, the
old one is put back. Kubelet is not restarted, and the node's state is kept.`,
		Example: `  kubelet-agent install
  kubelet-agent install -- --observe-only`,
	}
	place := addPlacementFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if len(args) > 0 && cmd.ArgsLenAtDash() != 0 {
			return cli.Usagef("unexpected argument %q; flags for the agent follow --", args[0])
		}
		if _, err := install.EncodeArgs(args); err != nil {
			return cli.Usagef("%w", err)
		}
		self, err := os.Open("/proc/self/exe") // out of reach after the change of root
		if err != nil {
			return fmt.Errorf("opening this program: %w", err)
		}
		defer self.Close()

		client := systemd.New()
		defer client.Close()
		host := newHost(cmd, client)
		if err := place.enterHost(); err != nil {
			return err
		}
		// Only a container that has ended can put its reason in the pod's status. Any other error is Install's to meet.
		if err := host.FindKubelet(cmd.Context()); errors.Is(err, install.ErrNoKubeletUnit) {
			if place.stay != "" {
				return fmt.Errorf("%w, %s", err, install.Unsupported)
			}
			host.Logf("warning: %v; the agent can do nothing until there is one", err)
		}
		return place.run(cmd, host, host.PodReadiness(), func(ctx context.Context) error {
			defer debug.FreeOSMemory() // the pod idles from here on
			program, err := io.ReadAll(io.NewSectionReader(self, 0, math.MaxInt64))
			if err != nil {
				return fmt.Errorf("reading this program: %w", err)
			}
			return host.Install(ctx, install.Release{Program: program, Args: args})
		})
	}
	return cmd
}

// newHost returns the machine to install on, which tells the admin of each step.
func newHost(cmd *cobra.Command, client *systemd.Client) install.Host {
	return install.Host{Systemd: client, Logf: log.New(cmd.OutOrStdout(), "", 0).Printf}
}
