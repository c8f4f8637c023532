package plugin

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kubelet-agent/kubelet-agent/api"
	"github.com/kubelet-agent/kubelet-agent/internal/cli"
	"github.com/kubelet-agent/kubelet-agent/internal/fleet"
	"github.com/kubelet-agent/kubelet-agent/internal/wake"
)

func uninstallCommand(c *cluster) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "uninstall",
		Short: "Return every kubelet to its base config, and remove the agent from every node",
		Long: `Return every kubelet to its base config, within each pool's maxUnavailable. Then
stop the controller, remove the agent from every node, and take its annotations, taints
and conditions off Nodes and pools. It asks for no confirmation.

Your KubeletConfigs, the CRDs and the namespace stay: delete the manifests that
you installed afterwards. If it is interrupted, run it again.

--dry-run asks each node what it would go back to, as diff does; --timeout is then how
long a node has to answer. Without --dry-run, the exit status is 0 only if no node is
left with an agent.`,
		Example: `  kubectl kubelet uninstall --dry-run
  kubectl kubelet uninstall
  kubectl delete --ignore-not-found -f install.yaml`,
		Args: cobra.NoArgs,
	}
	output := cli.AddOutputFlag(cmd)
	force := cmd.Flags().Bool("force", false,
		"wait for no pool, and no node that is not Ready; kubelets that still have a revision restart one by one, with no drain")
	timeout := cmd.Flags().Duration("timeout", 0, "give up after this long; 0 waits for ever")
	dryRun := cmd.Flags().Bool("dry-run", false, "show what each node would go back to, and change nothing")
	cmd.MarkFlagsMutuallyExclusive("dry-run", "force")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		clients, err := c.connect()
		if err != nil {
			return err
		}
		ctx := cmd.Context()
		if *dryRun {
			result, err := clients.previewUninstall(ctx, clients.fleetFor(cmd, answerTimeout(cmp.Or(max(*timeout, 0), fleet.DefaultTimeout))))
			if err != nil {
				return err
			}
			return show(cmd, output, result, !result.refused())
		}
		ctx, cancel := withTimeout(ctx, *timeout)
		defer cancel()
		u := uninstaller{clients: clients, progress: newPrinter(cmd.ErrOrStderr()), force: *force}
		result, err := u.run(ctx)
		if err != nil {
			return err
		}
		return show(cmd, output, result, len(result.Remaining) == 0)
	}
	return cmd
}

// uninstaller keeps no state of its own: each step reads the cluster, and does
// nothing where an earlier run has done its work.
type uninstaller struct {
	*clients
	progress printer
	force    bool
}

type uninstallResult struct {
	// Removed counts the nodes from which this run removed the agent.
	Removed int `json:"removed"`
	// Remaining names the nodes on which an agent may still be installed.
	Remaining []string `json:"remaining"`
}

func (u uninstaller) run(ctx context.Context) (uninstallResult, error) {
	var none uninstallResult
	if _, err := u.core.CoreV1().Namespaces().Get(ctx, api.Namespace, metav1.GetOptions{}); err != nil {
		if apierrors.IsNotFound(err) {
			err = fmt.Errorf("%w; if agents are left on nodes, apply the manifests again and repeat this", err)
		}
		return none, err
	}
	if !u.force {
		if err := u.rollBackPools(ctx); err != nil {
			return none, fmt.Errorf("%w\n%s", err, cancelHint)
		}
	}
	nodes, err := u.nodes(ctx)
	if err != nil {
		return none, err
	}
	skipped := sets.New[string]()
	for _, n := range nodes {
		if u.force && !n.Ready {
			skipped.Insert(n.name)
		}
	}
	maxUnavailable := intstr.FromString("100%") // no kubelet is restarted
	if len(withRevision(nodes)) > 0 {
		maxUnavailable = intstr.FromInt(1 + skipped.Len())
	}

	if err := u.removeController(ctx, skipped); err != nil {
		return none, fmt.Errorf("removing the controller: %w", err)
	}
	result, err := u.removeAgents(ctx, maxUnavailable, skipped)
	if err != nil {
		return none, fmt.Errorf("removing the agents: %w", err)
	}
	return result, u.removeMarker(ctx)
}

func (r uninstallResult) print(p printer) {
	p.linef(plain, "Removed the agent from %s. Now delete the manifests that you installed.", count(r.Removed, "node"))
	if len(r.Remaining) > 0 {
		p.linef(red, `It may still be on these; run "kubelet-agent uninstall" there: %s`, strings.Join(r.Remaining, ", "))
	}
}

// await calls look until that returns nothing to wait for, and prints each change. It survives an API
// server that is briefly unreachable, as one may be while a control-plane node takes the empty revision.
func (u uninstaller) await(ctx context.Context, look func() (waitingFor string, err error)) error {
	for shown := ""; ; {
		waitingFor, err := look()
		switch {
		case err == nil && waitingFor == "":
			return nil
		case ctx.Err() != nil:
			waitingFor = shown
		case err != nil && !isTransient(err):
			return err
		case err != nil:
			waitingFor = "the API server: " + err.Error()
		}
		if waitingFor != shown {
			shown = waitingFor
			u.progress.linef(plain, "waiting for %s", shown)
		}
		if !wake.Sleep(ctx, pollInterval) {
			return fmt.Errorf("gave up waiting for %s: %w", shown, context.Cause(ctx))
		}
	}
}
