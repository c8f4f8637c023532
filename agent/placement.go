package agent

import (
	"context"
	"fmt"
	"net"
	"os"
	"sync"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/kubelet-agent/kubelet-agent/agent/internal/install"
	"github.com/kubelet-agent/kubelet-agent/agent/internal/selinux"
	"github.com/kubelet-agent/kubelet-agent/systemd"
)

// placement tells a command in the DaemonSet's pod from one that an admin typed.
type placement struct{ host, stay string }

func addPlacementFlags(cmd *cobra.Command) *placement {
	p := new(placement)
	cmd.Flags().StringVar(&p.host, "host", "", "in a pod: the `directory` at which the host's root is mounted")
	cmd.Flags().StringVar(&p.stay, "stay", "",
		"in a pod: keep running, mirror the unit's journal, and answer /readyz at this `address`")
	return p
}

// run does a task on the host, which must have been entered. In a pod it then stays, and is Ready while ready holds.
func (p *placement) run(cmd *cobra.Command, host install.Host, ready, do func(context.Context) error) error {
	task := func(ctx context.Context) error { return selinux.Explain(do(ctx)) }
	if p.stay == "" {
		return task(cmd.Context())
	}
	listener, err := net.Listen("tcp", p.stay)
	if err != nil {
		return fmt.Errorf("listening for the readiness probe: %w", err)
	}
	ctx, cancel := context.WithCancel(cmd.Context())
	var mirror sync.WaitGroup
	defer mirror.Wait()
	defer cancel()
	mirror.Go(func() { host.MirrorJournal(ctx, cmd.OutOrStdout()) })
	return install.Pod{Task: task, Ready: ready, Logf: host.Logf}.Run(ctx, listener)
}

// enterHost changes the root, because the host's absolute links, such as
// /usr/local on RHCOS, would lead astray under a prefix.
func (p *placement) enterHost() error {
	if os.Geteuid() != 0 {
		return fmt.Errorf("this must run as root, not as user %d", os.Geteuid())
	}
	if p.host != "" {
		if err := syscall.Chroot(p.host); err != nil {
			return fmt.Errorf("entering the host at %s: %w", p.host, err)
		}
		if err := os.Chdir("/"); err != nil {
			return err
		}
	}
	if _, err := os.Stat(systemd.PrivateSocket); err != nil {
		return fmt.Errorf("this host does not run systemd: %w", err)
	}
	return nil
}
