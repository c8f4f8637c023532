// Package heal finds out why kubelet is down, and decides what will bring it back.
//
// [Diagnose] derives from a snapshot a cause, and the least action that an admin would
// take. The [Healer] decides when to take it, and what to report. Doing harm is worse
// than doing nothing: where the evidence cannot tell a fault from somebody's intent, it
// only reports. It finds the units around kubelet through their dependencies. The
// exception is the unit that starts kubelet on EKS, which only starter.go knows.
//
// It reads and changes nothing itself, and has no clock but the snapshot's. Of this
// module it imports api, systemd, wake, and the agent's host, kubelet, observe, report
// and sizing.
package heal
