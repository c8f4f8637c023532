package daemon

import (
	"slices"
	"strings"

	"github.com/kubelet-agent/kubelet-agent/systemd"
)

// failOn makes the operations fail that begin with one of the prefixes.
func (n *node) failOn(err error, prefixes ...string) {
	n.before = func(op string) error {
		if slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(op, prefix) }) {
			return err
		}
		return nil
	}
}

// once runs do just before the agent's next operation of that name.
func (n *node) once(op string, do func()) {
	n.before = func(name string) error {
		if name == op {
			n.before = nil
			do()
		}
		return nil
	}
}

// breakKubelet makes kubelet exit, now and whatever its config.
func (n *node) breakKubelet() {
	n.broken = true
	n.systemd.exit(systemd.Run{Status: 1}, "exit-code", "broken")
}

// breakNetwork makes the next start of a unit that kubelet needs fail.
func (n *node) breakNetwork() {
	n.networkBroken, n.systemd.units[network].ActiveState = true, systemd.Inactive
	n.systemd.signal(systemd.Event{Kind: systemd.UnitChanged, Unit: network})
}
