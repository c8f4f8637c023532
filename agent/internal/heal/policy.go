package heal

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"time"

	"github.com/kubelet-agent/kubelet-agent/agent/internal/kubelet"
	"github.com/kubelet-agent/kubelet-agent/api"
)

// The defaults of a [Policy].
const (
	// DefaultStuckAfter outlasts the 15 minutes that some RHCOS units wait on purpose.
	DefaultStuckAfter = 20 * time.Minute
	// DefaultUnresponsiveAfter outlasts the 50 s after which Kubernetes gives up
	// on a silent node, so a kubelet that is only starved of CPU loses nothing more.
	DefaultUnresponsiveAfter = time.Minute
)

// longestPause outlasts the minute that scripts commonly wait for something to settle. With the
// longest backoff on top, a sleeping unit is still restarted within three minutes.
const longestPause = 90 * time.Second

// DefaultLeaveAlone names units that may be rewriting the system, or holding it.
var DefaultLeaveAlone = []string{"machine-config-daemon*", "*ostree*", "*.mount", "*.device"}

// Policy is the admin's say in a diagnosis.
type Policy struct {
	// StuckAfter is how long a unit may hold up kubelet's start before it is restarted.
	StuckAfter time.Duration
	// UnresponsiveAfter is how long healthz may be silent before kubelet is restarted.
	UnresponsiveAfter time.Duration
	// LeaveAlone holds patterns, as for [path.Match], of units that are never stopped.
	// Such a service is never run past its start limit either.
	LeaveAlone []string
}

func (p Policy) withDefaults() Policy {
	p.StuckAfter = cmp.Or(p.StuckAfter, DefaultStuckAfter)
	p.UnresponsiveAfter = cmp.Or(p.UnresponsiveAfter, DefaultUnresponsiveAfter)
	if p.LeaveAlone == nil {
		p.LeaveAlone = DefaultLeaveAlone
	}
	return p
}

// Check refuses a policy that makes no sense.
func (p Policy) Check() error {
	if p.StuckAfter < 0 || p.UnresponsiveAfter < 0 {
		return fmt.Errorf("a deadline cannot be negative: %v", min(p.StuckAfter, p.UnresponsiveAfter))
	}
	for _, pattern := range p.LeaveAlone {
		if _, err := path.Match(pattern, ""); err != nil {
			return fmt.Errorf("%q is not a pattern of units to leave alone: %w", pattern, err)
		}
	}
	return nil
}

// alarmAfter is how long a job may be held up before that is reported.
func (p Policy) alarmAfter() time.Duration { return min(patience, p.StuckAfter) }

// asleepAfter is how long a unit must have slept for that to be more than a pause in its work.
func (p Policy) asleepAfter() time.Duration { return min(longestPause, p.StuckAfter/8) }

func (p Policy) leavesAlone(unit string) bool {
	return slices.ContainsFunc(p.LeaveAlone, func(pattern string) bool {
		matches, _ := path.Match(pattern, unit)
		return matches || pattern == unit // a name with an escape in it does not match itself
	})
}

// keepStartLimits does not reset the services that are to be left alone. A reset wipes out
// systemd's count of their starts. Each try at kubelet runs a oneshot again, and that
// count is an admin's only way to bound it.
func (p Policy) keepStartLimits(d Diagnosis) Diagnosis {
	kept := func(unit string) bool {
		return unit != kubelet.Unit && path.Ext(unit) == ".service" && p.leavesAlone(unit)
	}
	d.Action.Reset = slices.DeleteFunc(d.Action.Reset, kept)
	if d.Code == api.CodeStartLimitHit && kept(d.Culprit()) {
		return d.advise("if it may run again, run `systemctl reset-failed %s`; the agent will not, because --leave-alone covers it", d.Culprit())
	}
	return d
}
