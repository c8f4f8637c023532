package plugin

import (
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/kubelet-agent/kubelet-agent/api"
	"github.com/kubelet-agent/kubelet-agent/internal/cli"
	"github.com/kubelet-agent/kubelet-agent/internal/fleet"
	"github.com/kubelet-agent/kubelet-agent/internal/fleet/bundle"
)

type diagnosis struct {
	Node    string `json:"node"`
	Healthy bool   `json:"well"`
	Summary string `json:"summary"`
	// Since is when kubelet went down, or the Node stopped being Ready.
	Since time.Time `json:"since,omitzero"`
	// Detail is the chain of units down to the one at fault, and its last log lines.
	Detail  string     `json:"detail,omitempty"`
	Next    string     `json:"next,omitempty"`
	Ready   bool       `json:"ready"`
	State   api.State  `json:"state,omitempty"`
	Reason  api.Reason `json:"reason,omitzero"`
	Current string     `json:"current,omitempty"`
	Desired string     `json:"desired,omitempty"`
	Events  []event    `json:"events"`
	// Agent is what `kubelet-agent diagnose` says on the node. Without it, NoAnswer says why.
	Agent    *agentDiagnosis `json:"agent,omitempty"`
	NoAnswer string          `json:"noAnswer,omitempty"`
}

func diagnoseCommand(c *cluster) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "diagnose NODE [--bundle FILE]",
		Short: "Say why a node does not work, with no login to it",
		Long: `Say why a node does not work, or why a revision is not in force, and what the agent
has done lately. The agent is asked through its pod. If it does not answer, as when
kubelet is down or you may not exec there, its last report on the Node is shown.

The exit status is 0 only if the node is Ready, under no pressure, and has the
revision that its pool wants. If you may not read pools, a warning says that the
last of these is not checked.`,
		Example: `  kubectl kubelet diagnose worker-0

  # Also write an archive for a vendor, with no credentials
  kubectl kubelet diagnose worker-0 --bundle worker-0.tar.gz`,
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: c.complete(nodeNames),
	}
	output, timeout := cli.AddOutputFlag(cmd), addAnswerTimeout(cmd)
	bundleFile := cmd.Flags().String("bundle", "", "also write what can be reached of the node to this `file`, a .tar.gz with no credentials")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		ctx, remarks := cmd.Context(), newPrinter(cmd.ErrOrStderr())
		clients, err := c.connect()
		if err != nil {
			return err
		}
		object, err := clients.nodeObject(ctx, args[0])
		if err != nil {
			return err
		}
		n, asker := newNode(object), clients.fleet(*timeout)

		// A silent node must cost one timeout, not one for each question.
		var gathered *bundle.Bundle
		var gathering sync.WaitGroup
		if *bundleFile != "" {
			gathering.Go(func() { gathered = clients.gather(ctx, asker, object) })
		}
		result := diagnose(n).with(fleet.AskAgents[agentDiagnosis](ctx, asker, []fleet.Node{n.toAsk}, "diagnose")[0], n)
		wanted, err := clients.poolTargetOf(ctx, n)
		if apierrors.IsForbidden(err) {
			remarks.linef(yellow, "warning: what the node's pool wants is not checked: %v", err)
		} else if !errors.Is(err, errNotInstalled) {
			wanted.unread = err
		}
		result = result.against(wanted)
		if result.Events, err = clients.events(ctx, n.name); err != nil {
			remarks.linef(yellow, "warning: %v", err)
		}
		if gathering.Wait(); gathered != nil {
			if err := gathered.Save(*bundleFile, n.name); err != nil {
				return fmt.Errorf("writing the bundle: %w", err)
			}
			remarks.linef(plain, "%s: %s", *bundleFile, gathered.Summary())
		}
		return show(cmd, output, result, result.Healthy)
	}
	return cmd
}

// diagnose judges a node by its Node alone.
func diagnose(n node) diagnosis {
	d := diagnosis{Node: n.name, Ready: n.Ready, State: n.State, Reason: n.Reason, Current: n.Current, Desired: n.Desired.Revision}
	switch {
	case !n.HasAgent():
		d.Summary = "no agent has ever reported from this node"
		d.Next = "see whether it has the agent's pod: " + findPod(n)
	case n.Blocked != "":
		d.Summary, d.Since, d.Detail = "kubelet is down", n.blocked.LastTransitionTime.Time, n.blocked.Message
		d.Next = lookUp(n.Blocked)
	case !n.Ready && n.ready.Status != corev1.ConditionFalse:
		d.Summary, d.Since = "kubelet has stopped reporting, and the agent has not said why", n.ready.LastTransitionTime.Time
		d.Next = "the machine may be off, or cut off from the API server; what is shown here is from before"
	case n.State == api.StateDegraded && n.Reason.Code == api.CodeRuntimeUnavailable: // the agent knows more than kubelet does
		d.Summary, d.Next = "kubelet runs, but its container runtime does not work", lookUp(n.Reason.Code)
	case n.trouble.Code != "":
		d.Summary, d.Since, d.Next = "kubelet runs, but "+n.trouble.Problem, n.trouble.Since, n.trouble.Advice
		if n.State == api.StateDone { // the agent waits to see whether it lasts
			d.Reason = api.Reason{Code: n.trouble.Code, Message: n.trouble.Problem}
		}
	case n.BootID != n.Boot:
		d.Summary = "kubelet runs, but the agent has not reported since the node booted"
		d.Next = "if this lasts, read the log of the agent's pod, which this finds: " + findPod(n)
	case n.HasFailed():
		d.Summary = "kubelet runs, but the node has refused or rolled back its revision"
		d.Next = "correct the config; or fix the node, and run kubectl kubelet retry POOL"
	case n.State == api.StateDegraded:
		d.Summary, d.Next = "kubelet runs, but the node is degraded", lookUp(n.Reason.Code)
	case n.State == api.StateWorking:
		d.Summary, d.Next = "the agent is at work", "ask again when it is done"
	case n.Desired.Revision != "" && n.Desired.Revision != n.Current:
		d.Summary, d.Next = "kubelet runs, but the node does not have the revision that its pool wants", lookUp(n.Reason.Code)
	case n.Joining:
		d.Summary = "kubelet runs, but a startup taint keeps pods off the node"
		d.Next = "the controller removes it once the node runs a proved revision; if this lasts, " + controllerHint
	case n.Held:
		d.Healthy, d.Summary = true, "kubelet runs; the node is held, so the agent only reports"
	default:
		d.Healthy, d.Summary = true, "kubelet runs, and all is well"
	}
	return d
}

func findPod(n node) string {
	return "kubectl -n " + api.Namespace + " get pods --field-selector spec.nodeName=" + n.name
}

func lookUp(code api.Code) string {
	if code == "" {
		return ""
	}
	return "see " + string(code) + " in the troubleshooting guide"
}
