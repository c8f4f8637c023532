// Package forecast says whether kubelet would come back from a restart, and from a reboot.
//
// It keeps no list of mistakes. It asks the programs that will decide: systemd loads the units on
// disk and plans a boot, kubelet starts as far as it can, and the runtime parses its config. All
// of them run in a sandbox, in which they can read the node and change nothing. What they cannot
// say there, such as whether swap returns, is read from the files that decide it.
//
//	check.go, view.go               one check, and the files as each occasion will find them
//	sandbox.go                      where the node's programs run
//	plan.go, dump.go                systemd's plan of a boot, and each unit in its dump
//	needed.go, exec.go              whether it would start each unit, and could run it
//	start.go, rehearsal.go          what kubelet will be given, and its own verdict on that
//	stubruntime.go                  the runtime that kubelet meets in the sandbox
//	runtime.go, containerd.go       the real runtime, and its config
//	machine.go, swap.go, sysctl.go  whether the config suits the machine
//	credentials.go, nodename.go     whether the API server will know the node
//	network.go                      kubelet's addresses and port
//	monitor.go, fingerprint.go      keeping a forecast current for the daemon
//	child.go                        the process in which the daemon's checks run
//	obstacles.go                    whether a change may restart kubelet
//
// Of this module it imports api, files, systemd, bundle, kubeletconfig, wake, and the agent's
// cluster, healthz, host, kubelet, selinux and sizing.
package forecast
