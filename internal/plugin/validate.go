package plugin

import (
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubelet-agent/kubelet-agent/internal/cli"
	"github.com/kubelet-agent/kubelet-agent/internal/kubeletconfig"
	"github.com/kubelet-agent/kubelet-agent/internal/manifest"
	"github.com/kubelet-agent/kubelet-agent/internal/pool"
	"github.com/kubelet-agent/kubelet-agent/internal/resource"
)

type validation struct {
	Valid    bool              `json:"valid"`
	Configs  int               `json:"configs"`
	Pools    int               `json:"pools"`
	Errors   int               `json:"errors"`
	Warnings int               `json:"warnings"`
	Problems resource.Findings `json:"problems"`
}

func validateCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "validate -f PATH...",
		Short: "Check configs and pools, with no cluster",
		Long: `Check KubeletConfigs, LiveKubeletConfigs and MachineConfigPools, with no cluster.

Every problem is reported in one run, as FILE:LINE: field.path: problem; hint.
Configs that reach the same pool are also checked as they would be merged.
The exit status is 1 if there is an error or, with --strict, a warning.

-o github prints annotations for GitHub Actions, and -o sarif a log for code
scanning. Both name files by their path from the top of the git repository.`,
		Example: `  # Check one file
  kubectl kubelet validate -f max-pods.yaml

  # In CI: a whole tree, for OpenShift, and fail on warnings too
  kubectl kubelet validate -R -f clusters/prod --openshift --strict

  # Check what a tool generates
  kubectl kustomize overlays/prod | kubectl kubelet validate -f -

  # In GitHub Actions: show each problem on its line in the pull request
  kubectl kubelet validate -R -f clusters/prod -o github`,
	}
	in, output := addInputFlags(cmd), cli.AddOutputFlag(cmd, formatGitHub, formatSARIF)
	in.addOpenShiftFlag(cmd)
	strict := cmd.Flags().Bool("strict", false, "fail on warnings too")
	cmd.Flags().BoolVar(&in.options.SkipUnrelated, "skip-unrelated", false,
		"for a git hook: pass over files that hold no config or pool, even broken ones; the paths then need no -f")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		result := validate(in.load(cmd), in.options.OpenShift, *strict)
		switch output.String() {
		case formatGitHub:
			return show(cmd, output, workflowCommands{result, findRepository()}, result.Valid)
		case formatSARIF:
			if err := cli.PrintJSON(cmd.OutOrStdout(), newSARIF(result.Problems, findRepository())); err != nil || result.Valid {
				return err
			}
			return cli.Exit(cli.ExitFailure)
		}
		return show(cmd, output, result, result.Valid)
	}
	return cmd
}

func validate(set manifest.Set, openShift, strict bool) validation {
	files := offline(set, openShift)
	findings := inReadingOrder(slices.Concat(set.Findings, between(set, files), orderFindings(files.Pools)))
	v := validation{
		Configs: len(set.Configs) + len(set.Replaced), Pools: len(set.Pools), Problems: orEmpty(findings),
		Errors: findings.Count(kubeletconfig.Error), Warnings: findings.Count(kubeletconfig.Warning),
	}
	v.Valid = v.Errors == 0 && (!strict || v.Warnings == 0)
	return v
}

// between finds the problems of configs that are certain to be merged: those
// that reach one of the known pools, and those that have the same selector.
func between(set manifest.Set, files pool.Cluster) resource.Findings {
	// A config that would never be applied is checked alone, so that it causes no problems in others.
	var findings resource.Findings
	for _, config := range slices.Concat(set.Replaced, slices.DeleteFunc(slices.Clone(set.Configs), named)) {
		findings = append(findings, locate(config, kubeletconfig.Merge(config.Layer).Check())...)
	}
	files.Configs = slices.DeleteFunc(slices.Clone(files.Configs), func(c resource.Config) bool { return !named(c) })

	alike := map[string][]resource.Config{}
	reviews := reviewOffline(files)
	for _, config := range files.Configs {
		review := reviews[config.Source()]
		if review.pools > 0 || config.Selector == nil {
			findings = append(findings, locate(config, review.problems)...)
			continue
		}
		selector := metav1.FormatLabelSelector(config.Selector)
		alike[selector] = append(alike[selector], config)
		// Without any pool among the files, the labels are simply unknown.
		if len(set.Pools) > 0 {
			findings = append(findings, unselected(config, review.unselected))
		}
	}
	for _, selector := range slices.Sorted(maps.Keys(alike)) {
		findings = append(findings, together(alike[selector], "matching "+selector, files.BesideMCO)...)
	}
	return findings
}

func named(config resource.Config) bool {
	return !slices.ContainsFunc(config.Problems, func(p kubeletconfig.Problem) bool { return p.Path == "metadata.name" })
}

// together finds the problems of configs as the layers of one pool.
func together(configs []resource.Config, name string, openShift bool) resource.Findings {
	var findings resource.Findings
	for i, verdict := range (pool.Cluster{Configs: configs, BesideMCO: openShift}).ReviewTogether(name) {
		findings = append(findings, locate(configs[i], verdict.Problems)...)
	}
	return findings
}

func (v validation) print(p printer) {
	p.findings(v.Problems)
	v.printSummary(p)
}

func (v validation) printSummary(p printer) {
	checked := count(v.Configs, "config") + " and " + count(v.Pools, "pool")
	checked = strings.TrimPrefix(strings.TrimSuffix(checked, " and 0 pools"), "0 configs and ")
	switch {
	case len(v.Problems) == 0:
		p.linef(green, "%s checked: no problems", checked)
	case v.Configs+v.Pools > 0:
		p.linef(plain, "%s checked: %s, %s", checked, count(v.Errors, "error"), count(v.Warnings, "warning"))
	}
}
