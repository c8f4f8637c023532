// Command demo plays the product's main job in a lab, with a running commentary.
// "make demo" builds and runs it.
package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/kubelet-agent/kubelet-agent/internal/cli"
	"github.com/kubelet-agent/kubelet-agent/internal/dev/lab"
)

func main() {
	os.Exit(cli.Run(&cobra.Command{
		Use:  "demo",
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			// A closed terminal or pipe must not skip the clean-up either.
			ctx, stop := signal.NotifyContext(cmd.Context(), syscall.SIGHUP, syscall.SIGPIPE)
			defer stop()
			return run(ctx, cmp.Or(os.Getenv("LAB_NAME"), "kubelet-agent")+"-demo")
		},
	}))
}

func run(ctx context.Context, name string) error {
	if err := lab.Down(name); err != nil { // what a killed demo has left
		return err
	}
	heading("Starting a real cluster on this machine, and installing kubelet-agent in it")
	l, err := lab.Up(ctx, name, lab.Options{Nodes: append(lab.Workers(len(workers)), lab.Master()), Product: true}, os.Stdout)
	if err == nil {
		err = demo{l}.play(ctx)
	}
	if ctx.Err() != nil {
		err = errors.New("interrupted")
	}
	heading("Removing the cluster")
	if err = errors.Join(err, lab.Down(name)); err == nil {
		fmt.Println(`To start a cluster that stays, see "Try it" in README.md.`)
	}
	return err
}

func heading(text string) { fmt.Printf("\n== %s\n", text) }
