// Package txn changes kubelet's configuration as a transaction that the node checks,
// and undoes, by itself.
//
// All of it is one pure function: [Next] takes a [State] and a [Snapshot], and returns
// the next state and the effects that lead there. [State.After] takes their outcome.
//
// The [Record] names the revision in force, and each file that kubelet reads is
// computed from that revision and the node's base config. So applying, rolling back
// and repairing are one operation, and the work of any phase can be done again.
//
//	state.go, record.go      what is remembered, and the part of it that is stored
//	status.go                what is reported
//	step.go, effect.go       one call of Next, and what it asks for
//	retry.go                 what follows an effect that fails
//	history.go               how kubelet has fared lately
//	target.go, admit.go      which change comes next, and whether it may begin
//	outlook.go               whether kubelet would survive its restart
//	plan.go, pods.go         what a change takes
//	foresee.go               what a change would take, without making it
//	transaction.go           the phases of a change
//	gate.go, ending.go       the verdict on it, and what follows
//	reconcile.go, drift.go   keeping a revision's files in place
//	override.go              keeping the override of kubelet's unit in place
//	bypass.go                noticing a kubelet that was started without the revision
//	fallback.go              taking the revision off a kubelet that keeps exiting
//	request.go               the command apply
//	level.go                 a temporary log level, as a layer above the revision
//	levelrequest.go          its request, from arrival to end
//	levelrun.go              whether the running kubelet has it
//	levelchange.go           the restarts that set and end it
//
// Of this module it imports api, systemd, kubeletconfig, nodeplan, nodeview, phrase, plan, wake,
// and the agent's heal, host, kubelet, observe, report and sizing.
package txn
