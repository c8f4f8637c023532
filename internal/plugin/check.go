package plugin

import (
	"cmp"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"

	"github.com/kubelet-agent/kubelet-agent/api"
	"github.com/kubelet-agent/kubelet-agent/internal/cli"
	"github.com/kubelet-agent/kubelet-agent/internal/fleet"
	"github.com/kubelet-agent/kubelet-agent/internal/kubeletversion"
)

type checkResult struct {
	// Well means that every node has answered, and none has a finding.
	Well       bool         `json:"well"`
	Kubernetes string       `json:"kubernetes,omitempty"`
	Groups     []checkGroup `json:"groups"`
}

// checkGroup is the nodes that answered alike.
type checkGroup struct {
	Nodes []string `json:"nodes"`
	outlook
}

// outlook is what is known of how one node would come back.
type outlook struct {
	Well      bool          `json:"well"`
	Findings  []api.Finding `json:"findings,omitempty"`
	Notes     []string      `json:"notes,omitempty"`
	Unchecked []string      `json:"unchecked,omitempty"`
	NoAnswer  string        `json:"noAnswer,omitempty"`
	// Condition is the Node's KubeletRestartAtRisk, if there is no answer and the Node has one.
	Condition *riskCondition `json:"condition,omitempty"`
}

type riskCondition struct {
	AtRisk corev1.ConditionStatus `json:"status"`
	api.Reason
}

func checkCommand(c *cluster) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "check [POOL | NODE] [--kubernetes VERSION]",
		Short: "Ask nodes whether kubelet would come back from a restart, a reboot or an upgrade",
		Long: `Ask nodes whether kubelet would come back from a restart and from a reboot. It
changes nothing. Each agent is asked through its pod, which takes the right to exec there.

A node that does not answer is listed with the reason, and with its Node's condition
KubeletRestartAtRisk. The exit status is 0 only if every node answers, with no finding.`,
		Example: `  # Before the workers are rebooted
  kubectl kubelet check worker

  # Before an upgrade: which flags and feature gates would that kubelet refuse?
  kubectl kubelet check --kubernetes 1.34`,
		Args:              cobra.MaximumNArgs(1),
		ValidArgsFunction: c.complete(poolAndNodeNames),
	}
	output, timeout := cli.AddOutputFlag(cmd), addAnswerTimeout(cmd)
	kubernetes := cmd.Flags().String("kubernetes", "", "also judge the nodes' flags, feature gates and fields for the kubelet of this `version`")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		var target *kubeletversion.Release
		if cmd.Flags().Changed("kubernetes") {
			release, err := kubeletversion.Parse(*kubernetes)
			if err != nil {
				return cli.Usagef("--kubernetes: %w", err)
			}
			target = &release
		}
		clients, err := c.connect()
		if err != nil {
			return err
		}
		nodes, err := clients.nodesOf(cmd.Context(), strings.Join(args, ""))
		if err != nil {
			return err
		}
		answers := fleet.AskAgents[api.Forecast](cmd.Context(), clients.fleetFor(cmd, *timeout), toAsk(nodes), "check")
		result, err := check(nodes, answers, target)
		if err != nil {
			return err
		}
		return show(cmd, output, result, result.Well)
	}
	return cmd
}

// check takes an answer for each node. target may be nil.
func check(nodes []node, answers []fleet.Answer[api.Forecast], target *kubeletversion.Release) (checkResult, error) {
	result, outlooks := checkResult{Well: true, Groups: []checkGroup{}}, map[string]outlook{}
	if target != nil {
		result.Kubernetes = target.String()
	}
	for i, n := range nodes {
		outlooks[n.name] = newOutlook(n, answers[i], target)
	}
	groups, err := fleet.Alike(outlooks)
	for _, g := range groups {
		result.Groups = append(result.Groups, checkGroup{g.Nodes, g.Value})
		result.Well = result.Well && g.Value.Well
	}
	slices.SortStableFunc(result.Groups, func(a, b checkGroup) int { return cmp.Compare(a.rank(), b.rank()) })
	return result, err
}

func newOutlook(n node, answer fleet.Answer[api.Forecast], target *kubeletversion.Release) outlook {
	f, o := answer.Value, outlook{NoAnswer: answer.NoAnswer}
	if o.NoAnswer == "" && target != nil {
		var err error
		if f, err = target.Judge(f); err != nil {
			o.NoAnswer = err.Error()
		}
	}
	if c := n.atRisk; o.NoAnswer != "" && c.Status != "" {
		o.Condition = &riskCondition{corev1.ConditionUnknown, api.ParseReason(c.Reason + ": " + c.Message)}
		if c.Status == corev1.ConditionTrue || c.Status == corev1.ConditionFalse { // a node may write anything there
			o.Condition.AtRisk = c.Status
		}
	}
	o.Findings, o.Notes, o.Unchecked = f.Findings, f.Notes, f.Unchecked
	o.Well = o.NoAnswer == "" && len(o.Findings) == 0
	return o
}

func (o outlook) rank() rank { return rankOf(len(o.Findings), o.Well) }

func (r checkResult) print(p printer) {
	var nodes tally
	for _, g := range r.Groups {
		g.print(p)
		p.blank()
		nodes[g.rank()] += len(g.Nodes)
	}
	asked := "a restart and a reboot"
	if r.Kubernetes != "" {
		asked = "a restart, a reboot and kubelet " + r.Kubernetes
	}
	p.linef(plain, "Of %s asked about %s: %s.", nodes.total(), asked, nodes.breakdown("at risk"))
}

func (g checkGroup) print(p printer) {
	// Only the nodes that need nothing may go unnamed.
	switch all := strings.Join(g.Nodes, ", "); g.rank() {
	case rankFindings:
		p.linef(red, "%s: at risk", all)
	case rankSilent:
		p.linef(yellow, "%s: %s", all, noAnswer)
	default:
		p.linef(green, "%s: no finding", some(g.Nodes))
	}
	for _, f := range g.Findings {
		p.linef(plain, "  %s at the next %s: %s", f.Code, f.When, f.Subject)
		p.linef(plain, "    %s", f.Message)
		p.linef(plain, "    fix: %s", f.Fix)
		if f.Healed {
			p.linef(plain, "    the agent would heal this")
		}
	}
	if g.NoAnswer != "" {
		p.linef(plain, "  reason: %s", g.NoAnswer)
		g.Condition.print(p)
	}
	for _, text := range g.Unchecked {
		p.linef(yellow, "  not checked: %s", text)
	}
	for _, text := range g.Notes {
		p.linef(plain, "  note: %s", text)
	}
}

func (c *riskCondition) print(p printer) {
	const lastKnown = "  instead, the Node's condition " + api.ConditionKubeletRestartAtRisk + ", which may be out of date: %s"
	switch {
	case c == nil:
		p.linef(plain, "  the Node has no condition %s either", api.ConditionKubeletRestartAtRisk)
	case c.AtRisk == corev1.ConditionFalse:
		p.linef(plain, lastKnown, c.AtRisk)
	default:
		p.linef(red, lastKnown, c.AtRisk)
		p.linef(plain, "    %s", c.Reason)
	}
}
