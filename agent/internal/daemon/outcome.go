package daemon

import (
	"cmp"

	"github.com/kubelet-agent/kubelet-agent/agent/internal/heal"
	"github.com/kubelet-agent/kubelet-agent/agent/internal/report"
	"github.com/kubelet-agent/kubelet-agent/agent/internal/txn"
	"github.com/kubelet-agent/kubelet-agent/agent/internal/verdict"
	"github.com/kubelet-agent/kubelet-agent/api"
)

// outcome is where a step of the loop left the node.
type outcome struct {
	heal        heal.Status
	txn         txn.Status
	verdict     verdict.Verdict
	running     bool // kubelet's unit is active
	tried       bool // the API server has been tried, if there is one
	held        bool
	observeOnly bool
}

// keepTrouble is for a step that has not judged the node, and so cannot clear it of a trouble.
func (o *outcome) keepTrouble(before *outcome) {
	if o.verdict.Code == "" {
		o.verdict = before.verdict
	}
}

// state is the worse of healing's and the transaction's. If both are done, the verdict decides.
func (o outcome) state() api.State {
	switch {
	case o.heal.Degraded || o.txn.State == api.StateDegraded:
		return api.StateDegraded
	case o.heal.Down || o.txn.State == api.StateWorking:
		return api.StateWorking
	case o.verdict.Lasting || o.txn.Overdue.Code != "":
		return api.StateDegraded
	case o.verdict.Code != "":
		return api.StateWorking
	default:
		return api.StateDone
	}
}

// reason is the most urgent one: nothing matters more than why kubelet is down.
func (o outcome) reason() api.Reason {
	trouble := o.verdict.Reason()
	if o.observeOnly && trouble.Code != "" {
		// The controller knows such an agent by this code alone.
		trouble = api.Reason{Code: api.CodeObserveOnly, Message: trouble.String()}
	}
	var idle api.Reason
	switch {
	case o.observeOnly:
		idle = api.Reason{Code: api.CodeObserveOnly, Message: "the agent runs with --observe-only, and changes nothing"}
	case o.held:
		idle = api.Reason{Code: api.CodeHeld, Message: "the agent only reports until " + api.AnnotationHold + " is removed from the Node"}
	}
	if o.txn.State == api.StateWorking || o.txn.State == api.StateDegraded {
		return cmp.Or(o.heal.Reason, o.txn.Reason, idle)
	}
	return cmp.Or(o.heal.Reason, trouble, o.txn.Reason, o.txn.Overdue, idle)
}

// headline is the one line that `systemctl status` shows.
func (o outcome) headline() string {
	if reason := o.reason().String(); reason != "" {
		return string(o.state()) + "; " + reason
	}
	return string(o.state())
}

// node leaves out a trouble that may yet pass. The Node's own conditions show it meanwhile.
func (o outcome) node(bootID string) report.Node {
	o.verdict = verdict.Verdict{Trouble: o.verdict.Public, Lasting: o.verdict.Public.Code != ""}
	node := report.Node{
		BootID:       bootID,
		Current:      o.txn.Current,
		Failed:       o.txn.Failed,
		DesiredDrain: o.txn.DesiredDrain,
		State:        o.state(),
		Reason:       o.reason(),
		LogLevel:     o.txn.LogLevel,
	}
	if o.heal.Down {
		node.Blocked, node.Diagnosis = o.heal.Reason.Code, cmp.Or(o.heal.Detail, o.heal.Reason.Message)
	}
	return node
}
