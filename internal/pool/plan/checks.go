package plan

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/kubelet-agent/kubelet-agent/api"
	"github.com/kubelet-agent/kubelet-agent/internal/pool/record"
)

// startPatience leaves a pod that replaces another time to attach its volumes and warm up.
// It is also kubelet's longest back-off for a container that has crashed.
const startPatience = 5 * time.Minute

// checks reports whether the target's canary is held to a check. With no soak, only its pods count.
func (p *planner) checks(check api.Check) bool {
	return (p.in.Settings.Soak > 0 || check == api.CheckPods) && !slices.Contains(p.in.Accepted, check)
}

func (p *planner) probes() bool { return p.checks(api.CheckNewPod) || p.checks(api.CheckLogs) }

// unexplained drops, from checks that a baseline has not passed, those that the pool's configs are meant to fail.
func (p *planner) unexplained(b record.Baseline, checks []api.Check) []api.Check {
	if b.Inconclusive {
		return except(checks, p.in.Accepted)
	}
	return except(checks, slices.Concat(p.in.Accepted, p.in.Expected))
}

func except(checks, meant []api.Check) []api.Check {
	if slices.Contains(meant, api.CheckNewPod) && slices.Contains(checks, api.CheckNewPod) {
		return nil // with no pod there is no log
	}
	return slices.DeleteFunc(slices.Clone(checks), func(check api.Check) bool { return slices.Contains(meant, check) })
}

// waive notes checks that the canary cannot be held to, for as long as the pool has its target.
func (p *planner) waive(n *Node, checks []api.Check, why string) {
	if checks = except(checks, p.in.Accepted); len(checks) == 0 {
		return
	}
	names := make([]string, len(checks))
	for i, check := range checks {
		names[i] = fmt.Sprintf("%q", check)
	}
	message := "the canary is not checked for " + strings.Join(names, " and ") + ": " + why
	if earlier := p.Record.Waived.Message; strings.Contains(earlier, message) {
		return
	} else if earlier != "" {
		message = earlier + "; " + message
	}
	p.Record.Waived = record.Note{Node: n.Name, Reason: api.Reason{Code: record.CodeCheckWaived, Message: message}}
}

// nameExcusedPods says aloud when the check "pods" is weaker on a canary than it should be.
func (p *planner) nameExcusedPods(n *Node) {
	slot, pods := p.Record.Slots[n.Name], p.in.Pods[n.Name]
	excused := func(pod Pod) bool {
		return pod.Killed == "" && slices.Contains(slot.Unready, pod.ID) && p.judgedInFailedTrial(n.Name, pod)
	}
	if slot.Unjudged {
		p.waive(n, []api.Check{api.CheckPods}, fmt.Sprintf("more than %d of its pods were not Ready before the change", maxUnready))
	} else if i := slices.IndexFunc(pods, excused); i >= 0 {
		p.waive(n, []api.Check{api.CheckPods}, "pod "+pods[i].Name+" has not recovered from the last try, so only the others count")
	}
}

// awaited says what a healthy canary has yet to show, or returns "".
func (p *planner) awaited(n *Node) string {
	waiting := func(check api.Check, what string) string { return fmt.Sprintf("the check %q: %s", check, what) }
	pod, starting := unhealthyPod(p.Record.Slots[n.Name], p.podsOf(n))
	switch result := p.in.Probe; {
	case p.Probe != nil && result != nil && result.Probe == *p.Probe:
		return waiting(result.Check, result.Evidence)
	case p.Probe != nil:
		return waiting(api.CheckNewPod, "its probe has yet to pass")
	case !p.heartbeatShown():
		return waiting(api.CheckHeartbeat, fmt.Sprintf("its Lease has been renewed %d of %d times", p.Record.Canary.Heartbeat.Renewals, enoughRenewals))
	case starting && p.checks(api.CheckPods):
		return waiting(api.CheckPods, "pod "+pod.Name+" is starting")
	}
	return ""
}

// harmedOnCanary returns a pod that the canary has harmed. One that has just replaced
// another, or that an earlier trial has left unready, gets its own time to start. A
// container that has run out of memory counts even if it is Ready again.
func (p *planner) harmedOnCanary(n *Node) (Pod, bool) {
	if !p.checks(api.CheckPods) {
		return Pod{}, false
	}
	slot := p.Record.Slots[n.Name]
	var pods []Pod
	for _, pod := range p.podsOf(n) {
		if pod.OutOfMemory && pod.Exited.After(slot.Since) && pod.Killed == "" {
			pod.Ready, pod.Killed = false, oomKilled
		}
		starting := pod.Arrived
		if !pod.ReadyChanged.IsZero() && pod.ReadyChanged.Before(slot.Since) {
			starting = slot.Since
		}
		if pod.Killed != "" || pod.Unscheduled != "" || starting.Before(slot.Since) || p.now.Sub(starting) >= max(p.recovery(), startPatience) {
			pods = append(pods, pod)
		}
	}
	return unhealthyPod(slot, pods)
}
