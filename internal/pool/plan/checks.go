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
const startPatience = 5 * time.Minute

// checks reports whether the target's canary is held to a check. With no soak, only its pods count.
func (p *planner) checks(check api.Check) bool {
	return (p.in.Settings.Soak > 0 || check == api.CheckPods) && !slices.Contains(p.in.Accepted, check)
}

func (p *planner) probes() bool { return p.checks(api.CheckNewPod) || p.checks(api.CheckLogs) }

// unexpected leaves out the checks that the pool's configs are meant to fail.
func (p *planner) unexpected(checks []api.Check) []api.Check {
	meant := slices.Concat(p.in.Accepted, p.in.Expected)
	if slices.Contains(meant, api.CheckNewPod) && slices.Contains(checks, api.CheckNewPod) {
		return nil // with no pod there is no log
	}
	return slices.DeleteFunc(slices.Clone(checks), func(check api.Check) bool { return slices.Contains(meant, check) })
}

// waive notes checks that the canary cannot be held to, for as long as the pool has its target.
func (p *planner) waive(n *Node, checks []api.Check, why string) {
	if checks = p.unexpected(checks); len(checks) == 0 {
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
// another gets its own time to start. A container that has run out of memory counts
// even if it is Ready again.
func (p *planner) harmedOnCanary(n *Node) (Pod, bool) {
	if !p.checks(api.CheckPods) {
		return Pod{}, false
	}
	slot := p.Record.Slots[n.Name]
	var pods []Pod
	for _, pod := range p.podsOf(n) {
		if pod.OutOfMemory && pod.Exited.After(slot.Since) && pod.Killed == "" {
			pod.Ready, pod.Killed = false, "OOMKilled"
		}
		if pod.Killed != "" || pod.Unscheduled != "" || pod.Arrived.Before(slot.Since) || p.now.Sub(pod.Arrived) >= max(p.recovery(), startPatience) {
			pods = append(pods, pod)
		}
	}
	return unhealthyPod(slot, pods)
}
