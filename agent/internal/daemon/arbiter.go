package daemon

import (
	"github.com/kubelet-agent/kubelet-agent/agent/internal/heal"
	"github.com/kubelet-agent/kubelet-agent/agent/internal/txn"
	"github.com/kubelet-agent/kubelet-agent/api"
)

// The arbiter says who may act on a diagnosis:
//
//   - Under a hold, and with --observe-only, nobody does.
//   - During a change, kubelet's own exits and its own slow start are the gate's to
//     judge. Any other fault is still healed, a frozen kubelet included.
//   - Otherwise the healer does, and the transaction yields in a step in which it acts.

// arbitrate returns the diagnosis that is left for the healer, and says why it may not
// act on it, or returns "".
func (d *daemon) arbitrate(s txn.Snapshot) (forHealer heal.Diagnosis, restraint string) {
	switch {
	case d.options.ObserveOnly:
		return s.Diagnosis, "it only observes"
	case s.Held:
		return s.Diagnosis, "the node is on hold"
	case d.gateHandles(s.Diagnosis, s.Held):
		return heal.Diagnosis{State: heal.Changing}, ""
	}
	return s.Diagnosis, ""
}

// gateHandles is false for a change that is paused or stuck, which handles nothing.
func (d *daemon) gateHandles(found heal.Diagnosis, held bool) bool {
	active := d.txn.Change.TouchesKubelet() && !held && !d.options.ObserveOnly && d.txn.Status().State != api.StateDegraded
	return active && found.OwnFault && found.Code != api.CodeUnresponsive
}
