package plugin

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/kubelet-agent/kubelet-agent/api"
	"github.com/kubelet-agent/kubelet-agent/internal/cli"
	"github.com/kubelet-agent/kubelet-agent/internal/kubeletconfig"
)

func diffCommand(c *cluster) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "diff -f PATH...",
		Short: "Show what applying configs would change, on which nodes, and how disruptively",
		Long: `Show what applying configs and pools would change, on which nodes, and with
what disruption. Nothing is written.

The files are merged with the cluster's other configs, and the result is compared
with the revision that each node runs. The disruption is a forecast: each node
decides from its base config and its pods, which are not read here.

The exit status is 1 if the files would be refused or, with --exit-code, if
anything would change.`,
		Example: `  # Preview a change
  kubectl kubelet diff -f max-pods.yaml

  # In CI: fail if the cluster has drifted from the repository
  kubectl kubelet diff -R -f clusters/prod --exit-code`,
	}
	in, output := addInputFlags(cmd), cli.AddOutputFlag(cmd)
	exitCode := cmd.Flags().Bool("exit-code", false, "exit with status 1 if anything would change")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		clients, err := c.connect()
		if err != nil {
			return err
		}
		present, err := clients.present(cmd.Context())
		if err != nil {
			return err
		}
		in.options.OpenShift = present.BesideMCO
		set := in.load(cmd)
		change := propose(present, set)
		if err := report(cmd, slices.Concat(set.Findings, change.findings())); err != nil {
			return err
		}
		result, err := clients.preview(cmd.Context(), change)
		if err != nil {
			return err
		}
		return show(cmd, output, result, !*exitCode || result.empty())
	}
	return cmd
}

func (c *clients) preview(ctx context.Context, change proposal) (preview, error) {
	nodes, err := c.nodes(ctx)
	if err != nil {
		return preview{}, err
	}
	known := map[string]api.Revision{}
	return change.preview(nodes, func(name string) (revision api.Revision, err error) {
		revision, found := known[name]
		if !found {
			revision, err = c.revision(ctx, name)
			known[name] = revision
		}
		return revision, err
	})
}

func (v preview) print(p printer) {
	if v.empty() {
		p.linef(plain, "Nothing would change.")
	}
	for i, d := range v.Pools {
		if i > 0 {
			p.blank()
		}
		p.linef(plain, "pool %s: %s", d.Name, d.Revision)
		for _, g := range d.Groups {
			g.print(p)
		}
		for _, note := range d.Notes {
			p.linef(yellow, "  note: %s", note)
		}
	}
	for _, o := range v.Operator {
		p.linef(plain, "%s, which the Machine Config Operator applies:", o.Config)
		printChanges(p, o.Changes)
		p.linef(yellow, "    disruption: each node is drained and rebooted, in pool %s", strings.Join(o.Pools, ", "))
	}
	for _, note := range v.Notes {
		p.linef(yellow, "note: %s", note)
	}
}

func (g group) print(p printer) {
	p.linef(plain, "  %s: %s", count(len(g.Nodes), "node"), some(g.Nodes))
	printChanges(p, g.Changes)
	because := strings.Join(g.Because, ", ")
	switch g.Disruption {
	case disruptionNone:
		p.linef(plain, "    disruption: none, since no value changes")
	case disruptionRestart:
		p.linef(plain, "    disruption: kubelet restarts, and pods keep running")
	case disruptionMayDrain:
		p.linef(yellow, "    disruption: kubelet restarts; a node is drained first if its pods no longer fit (%s)", because)
	case disruptionDrain:
		p.linef(yellow, "    disruption: each node is drained, then kubelet restarts (%s)", because)
	}
}

func printChanges(p printer, changes []fieldChange) {
	const own = "the node's own"
	for _, c := range changes {
		sign, tint := "~", plain
		if c.Old == "" {
			sign, tint = "+", green
		} else if c.New == "" {
			sign, tint = "-", red
		}
		var remarks string
		if c.Source != "" {
			remarks = "  (" + c.Source + ")"
		}
		if c.deferred() {
			remarks += "  [" + c.TakesEffect.Phrase() + "]"
		}
		p.linef(tint, "    %s %s: %s -> %s%s", sign, c.Path, cmp.Or(display(c.Old), own), cmp.Or(display(c.New), own), remarks)
		if c.Risk != nil {
			p.linef(yellow, "        %s", c.Risk)
		}
	}
}

// display returns "" only for a value that is not set.
func display(v kubeletconfig.Value) string {
	if v == "" {
		return ""
	}
	return cmp.Or(v.String(), string(v))
}
