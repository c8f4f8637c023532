// Command lab runs a real Kubernetes cluster on this machine, for kubelet-agent's
// demo, tests and benchmarks.
package main

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"time"

	"github.com/spf13/cobra"

	"github.com/kubelet-agent/kubelet-agent/internal/cli"
	"github.com/kubelet-agent/kubelet-agent/internal/dev/lab"
)

func main() {
	root := &cobra.Command{
		Use:   "lab",
		Short: "A real Kubernetes cluster on one machine",
		Long: `A real Kubernetes cluster on one Linux machine. It needs root.

  LAB_NAME      keeps labs apart (default "default")
  LAB_CACHE     holds the nodes' system and Kubernetes (default /var/cache/kubelet-agent-lab)
  LAB_PROGRAMS  a directory with the product's programs (default: build them from the checkout)
  K8S_BIN       a directory with etcd, kubelet, kubectl and the control plane, to use for their
                version; nodes of the layout kubeadm need kubeadm there too`,
	}
	root.AddCommand(upCommand(), addCommand(), downCommand(), kubectlCommand(), execCommand(), rebootCommand(), prepareCommand(), cli.VersionCommand())
	os.Exit(cli.Run(root))
}

func upCommand() *cobra.Command {
	var (
		options lab.Options
		workers int
		layout  string
		bare    bool
	)
	cmd := &cobra.Command{
		Use:   "up",
		Short: "Start a cluster with the product installed, and wait until all is Ready",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if err := errors.Join(lab.Layout(layout).Check(), options.System.Check()); err != nil {
				return cli.Usagef("%w", err)
			}
			if workers < 0 {
				return cli.Usagef("--nodes cannot be negative")
			}
			options.Product = !bare
			options.Nodes = append(lab.Workers(workers), lab.Master())
			for i := range options.Nodes {
				options.Nodes[i].Layout = lab.Layout(layout)
			}
			began := time.Now()
			l, err := lab.Up(cmd.Context(), lab.DefaultName(), options, cmd.ErrOrStderr())
			if err != nil {
				return err
			}
			fmt.Fprintf(cmd.OutOrStdout(), "The lab %q is up, after %.0f s. Try 'lab kubectl get nodes'; remove it with 'lab down'.\n",
				l.Name, time.Since(began).Seconds())
			return nil
		},
	}
	flags := cmd.Flags()
	flags.IntVar(&workers, "nodes", 2, "how many workers to make, besides master-0")
	flags.StringVar(&layout, "layout", string(lab.RHCOS412), fmt.Sprintf("the kind of node whose units and files the nodes have: one of %v; the real kubeadm joins those of its layout", lab.Layouts))
	flags.StringVar((*string)(&options.System), "system", string(lab.DefaultSystem), fmt.Sprintf("the system that nodes run, and so their systemd: one of %v", lab.Systems))
	flags.StringVar(&options.Kubernetes, "kubernetes", "",
		fmt.Sprintf("the version of the control plane and of every kubelet (default %s; %s runs only %s)", lab.DefaultKubernetes, lab.Debian11, lab.OldestKubernetes))
	flags.BoolVar(&options.OpenShift, "openshift", false, "install OpenShift's CRDs and pools first")
	flags.BoolVar(&bare, "bare", false, "leave the product out")
	return cmd
}

func addCommand() *cobra.Command {
	var spec lab.NodeSpec
	cmd := &cobra.Command{
		Use:   "add NAME",
		Short: "Join one more worker, and wait until it is Ready",
		Args:  cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if spec.Layout != "" {
				if err := spec.Layout.Check(); err != nil {
					return cli.Usagef("%w", err)
				}
			}
			l, err := lab.Open(lab.DefaultName(), cmd.ErrOrStderr())
			if err != nil {
				return err
			}
			if spec.Name = args[0]; spec.Layout == "" && len(l.Options.Nodes) > 0 {
				spec.Layout = l.Options.Nodes[0].Layout
			}
			node, err := l.AddNode(cmd.Context(), spec)
			if err != nil {
				return err
			}
			fmt.Fprintf(cmd.OutOrStdout(), "%s has joined the lab %q.\n", node.Name, l.Name)
			return nil
		},
	}
	flags := cmd.Flags()
	flags.StringVar((*string)(&spec.Layout), "layout", "", fmt.Sprintf("the kind of node whose units and files it has: one of %v (default that of the lab's first node)", lab.Layouts))
	flags.StringToStringVar(&spec.Labels, "labels", nil, "labels that its Node is created with, as KEY=VALUE,...")
	flags.BoolVar(&spec.VM, "vm", false, "make it a virtual machine, with its own kernel, cgroup v2 and enforcing SELinux")
	return cmd
}

func downCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "down",
		Short: "Remove the lab, in whatever state it is",
		Args:  cobra.NoArgs,
		RunE:  func(*cobra.Command, []string) error { return lab.Down(lab.DefaultName()) },
	}
}

func prepareCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "prepare",
		Short: "Install the host's tools, fetch the default system and the oldest and default Kubernetes, and start nothing",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			return lab.Prepare(cmd.Context(), cmd.ErrOrStderr(), lab.OldestKubernetes)
		},
	}
}

func kubectlCommand() *cobra.Command {
	return &cobra.Command{
		Use:                "kubectl ARGS...",
		Short:              "Run kubectl against the lab",
		DisableFlagParsing: true,
		RunE: func(cmd *cobra.Command, args []string) error {
			l, err := lab.Open(lab.DefaultName(), cmd.ErrOrStderr())
			if err != nil {
				return err
			}
			return passThrough(l.Kubectl(cmd.Context(), args...))
		},
	}
}

func execCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "exec NODE -- COMMAND...",
		Short: "Run a command in a node, as root",
		Args:  cobra.MinimumNArgs(2),
		RunE: func(cmd *cobra.Command, args []string) error {
			node, err := openNode(cmd, args[0])
			if err != nil {
				return err
			}
			command := node.Command(cmd.Context(), args[1], args[2:]...)
			command.Env = append(command.Env, "TERM="+os.Getenv("TERM"))
			return passThrough(command)
		},
	}
}

func rebootCommand() *cobra.Command {
	var powerCut bool
	cmd := &cobra.Command{
		Use:   "reboot NODE",
		Short: "Reboot a node, and wait for its systemd but not for kubelet",
		Args:  cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			node, err := openNode(cmd, args[0])
			if err != nil {
				return err
			}
			if powerCut {
				err = node.PowerCut()
			} else {
				err = node.PowerOff(cmd.Context())
			}
			if err != nil {
				return err
			}
			return node.Boot(cmd.Context(), "")
		},
	}
	cmd.Flags().BoolVar(&powerCut, "power-cut", false, "stop it at once, and lose what it has not synced to its disk")
	return cmd
}

func openNode(cmd *cobra.Command, name string) (*lab.Node, error) {
	l, err := lab.Open(lab.DefaultName(), cmd.ErrOrStderr())
	if err != nil {
		return nil, err
	}
	return l.Node(name)
}

// passThrough runs a command with this program's input and output, and returns its exit status.
func passThrough(cmd *exec.Cmd) error {
	cmd.Stdin, cmd.Stdout, cmd.Stderr = os.Stdin, os.Stdout, os.Stderr
	err := cmd.Run()
	if exit := new(exec.ExitError); errors.As(err, &exit) {
		return cli.Exit(max(exit.ExitCode(), cli.ExitFailure))
	}
	return err
}
