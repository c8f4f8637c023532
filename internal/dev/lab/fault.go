package lab

import (
	"context"
	"strings"
)

// Fault is a shell script that one of the RHCOS layouts' dependency units runs
// each time it starts, before its own work. Its exit status is the unit's, and
// $0 is its own file.
type Fault string

// The usual faults.
const (
	FailOnce   Fault = `rm "$0"; sync "${0%/*}"; echo "no default route yet" >&2; exit 1`
	FailAlways Fault = `echo "no default route" >&2; exit 1`
	// Hang lasts until the fault is cleared, and then lets the unit succeed.
	Hang Fault = `echo "waiting for a carrier" >&2; while [ -e "$0" ]; do sleep 0.2; done`
)

// FaultUnits are the units that take a [Fault]. Kubelet requires each of them,
// through kubelet-dependencies.target.
var FaultUnits = []string{
	"kubelet-auto-node-size.service",
	"node-valid-hostname.service",
	"nodeip-configuration.service",
	"ovs-configuration.service", // requires the next
	"openvswitch.service",       // requires the next
	"ovsdb-server.service",      // a daemon, with Restart=on-failure
}

const faultDir = "/var/lib/lab/faults/"

// SetFault plants a fault, durably and with no reload of systemd.
func (n *Node) SetFault(ctx context.Context, unit string, fault Fault) error {
	// Syncing just these leaves the node's other writes at the mercy of a power cut.
	cmd := n.Command(ctx, "sh", "-ec", `systemctl cat "$2" | grep -q lab/step || { echo "$2 takes no fault" >&2; exit 1; }
		cat >"$1$2"; sync "$1$2" "$1"`, "sh", faultDir, unit)
	cmd.Stdin = strings.NewReader(string(fault))
	return run(cmd)
}

// ClearFault takes a unit's fault away, if it has one.
func (n *Node) ClearFault(ctx context.Context, unit string) error {
	return run(n.Command(ctx, "sh", "-ec", `rm -f "$1$2"; sync "$1"`, "sh", faultDir, unit))
}
