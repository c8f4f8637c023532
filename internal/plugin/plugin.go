// Package plugin is the command line of kubectl-kubelet. It decides nothing
// about configs itself: it asks resource, kubeletconfig and pool, as the
// controller does, and presents their answers.
//
// It builds for Linux, macOS and Windows, and does not import controller-runtime.
package plugin

import (
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/kubelet-agent/kubelet-agent/internal/cli"
)

// Main runs the plugin, and returns its exit status.
func Main() int {
	root := rootCommand()
	// To complete a plugin's arguments, kubectl runs a program named
	// kubectl_complete-PLUGIN. A link to this one will do.
	if strings.Contains(filepath.Base(os.Args[0]), "_complete-") {
		root.SetArgs(append([]string{cobra.ShellCompRequestCmd}, os.Args[1:]...))
	}
	return cli.Run(root)
}

func rootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:   "kubectl-kubelet",
		Short: "Check, preview, explain and steer changes to kubelet's configuration",
		Long: `Check, preview, explain and steer changes to kubelet's configuration, and ask nodes
why they do not work.

validate and render need no cluster. The others take kubectl's connection flags,
such as --kubeconfig, --context, --server, --token, --as and --request-timeout.

Exit status: 0 fine, 1 a finding or a failure, 2 wrong usage.`,
		Example: `  # Check a change, see what it would do, make it, and wait for the end
  kubectl kubelet validate -f max-pods.yaml
  kubectl kubelet diff -f max-pods.yaml
  kubectl apply -f max-pods.yaml
  kubectl kubelet status --watch

  # A change has done harm: take the pool back
  kubectl kubelet undo worker

  # A node is NotReady: ask why
  kubectl kubelet diagnose worker-0`,
		Annotations: map[string]string{cobra.CommandDisplayNameAnnotation: "kubectl kubelet"},
	}
	c := newCluster(root)
	root.AddCommand(
		validateCommand(),
		renderCommand(),
		diffCommand(c),
		explainCommand(c),
		statusCommand(c),
		retryCommand(c),
		historyCommand(c),
		undoCommand(c),
		diagnoseCommand(c),
		logLevelCommand(c),
		checkCommand(c),
		auditCommand(c),
		recommendCommand(c),
		uninstallCommand(c),
		cli.VersionCommand(),
	)
	return root
}
