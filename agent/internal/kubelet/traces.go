package kubelet

import (
	"slices"
	"time"

	"github.com/kubelet-agent/kubelet-agent/internal/kubeletconfig"
)

// Trace is a file that a revision causes on the node, and that stays when kubelet
// is started without the revision. Whoever takes the revision back must undo it.
type Trace struct {
	Kind TraceKind
	// Path may hold wildcards if the Kind is [CgroupFile].
	Path string
	// Cause stands for the setting behind it. It differs whenever the content would.
	Cause string
	// Shared says that the base config has kubelet write to the same path.
	Shared bool
	// Unlimited is the value that removes the limit in a [CgroupFile].
	Unlimited string
}

// TraceKind says how a trace is undone.
type TraceKind string

// The kinds of trace.
const (
	// AgentFile is written by the agent, at a path that kubelet's unit chooses.
	AgentFile TraceKind = "agentFile"
	// CgroupFile is one of the kernel's. It can only be set.
	CgroupFile TraceKind = "cgroupFile"
	// UnitDropIn holds a unit's runtime property, which systemd keeps until it reloads.
	UnitDropIn TraceKind = "unitDropIn"
	// LogindDropIn is read by systemd-logind when it gets SIGHUP.
	LogindDropIn TraceKind = "logindDropIn"
)

// logindDropIn is where kubelet raises logind's InhibitDelayMaxSec to its own
// shutdown period. It never lowers it again.
const logindDropIn = "/etc/systemd/logind.conf.d/99-kubelet.conf"

// splitTraces sorts the traces of effective by whether base leaves them too.
func splitTraces(base, effective kubeletconfig.Config) (beyond, inherited []Trace) {
	ofBase := traces(base)
	for _, t := range traces(effective) {
		if slices.Contains(ofBase, t) {
			inherited = append(inherited, t)
		} else {
			t.Shared = slices.ContainsFunc(ofBase, func(b Trace) bool { return b.Path == t.Path })
			beyond = append(beyond, t)
		}
	}
	return beyond, inherited
}

func traces(config kubeletconfig.Config) []Trace {
	var all []Trace
	for _, l := range limits(config) {
		all = append(all, l.traces()...)
	}
	c := config.Typed()
	period := c.ShutdownGracePeriod.Duration
	for _, p := range c.ShutdownGracePeriodByPodPriority {
		period += time.Duration(p.ShutdownGracePeriodSeconds) * time.Second
	}
	if period > 0 {
		all = append(all, Trace{Kind: LogindDropIn, Path: logindDropIn, Cause: period.String()})
	}
	return all
}
