package lab

import (
	"context"
	"fmt"
	"os/exec"
	"strconv"
	"time"
)

// machine is what a node runs on.
type machine interface {
	writeDisk(ctx context.Context) error
	on() bool
	boot(ctx context.Context, script string) error
	powerOff(ctx context.Context) error
	powerCut() error
	command(ctx context.Context, argv []string) *exec.Cmd
}

func (n *Node) machine() machine {
	if n.VM {
		return vm{n}
	}
	return container{n}
}

// On reports whether the node is running.
func (n *Node) On() bool { return n.machine().on() }

// Boot starts a node that is off, and returns when its systemd answers, whatever
// kubelet does. A script, if given, runs in the node before systemd.
func (n *Node) Boot(ctx context.Context, script string) error {
	if n.On() {
		return fmt.Errorf("%s is on already", n.Name)
	}
	return n.machine().boot(ctx, script)
}

// PowerOff shuts the node down cleanly, or waits for a shutdown under way.
func (n *Node) PowerOff(ctx context.Context) error { return n.machine().powerOff(ctx) }

// PowerCut ends the node at once. What it had not synced to its disk is lost.
func (n *Node) PowerCut() error { return n.machine().powerCut() }

// nodeEnvironment is that of every command in a node.
var nodeEnvironment = []string{"PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin", "HOME=/root", "LANG=C.UTF-8", "SYSTEMD_PAGER="}

// Command prepares a program to run in the node, as root. It fails if the node is off.
func (n *Node) Command(ctx context.Context, program string, args ...string) *exec.Cmd {
	cmd := n.machine().command(ctx, append([]string{program}, args...))
	if !n.On() {
		cmd.Err = fmt.Errorf("%s is off", n.Name)
	}
	cmd.WaitDelay = time.Minute // a process left in the background may hold the output open
	return cmd
}

// Shell prepares a script that stops at its first failing command.
func (n *Node) Shell(ctx context.Context, script string) *exec.Cmd {
	return n.Command(ctx, "sh", "-ec", script)
}

// hostLink is the bridge's end of the node's eth0.
func (n *Node) hostLink() string { return "node" + strconv.Itoa(n.Index) }

func (n *Node) mac() string { return fmt.Sprintf("02:00:0a:58:01:%02x", n.Index) }

// unplug removes the node's link, if it has one.
func (n *Node) unplug() {
	_ = run(n.lab.Command(context.Background(), "ip", "link", "delete", n.hostLink()))
}
