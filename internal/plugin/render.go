package plugin

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"go.yaml.in/yaml/v3"

	"github.com/kubelet-agent/kubelet-agent/internal/cli"
	"github.com/kubelet-agent/kubelet-agent/internal/kubeletconfig"
	"github.com/kubelet-agent/kubelet-agent/internal/pool"
	"github.com/kubelet-agent/kubelet-agent/internal/resource"
)

type rendered struct {
	Name               string          `json:"name"`
	Pool               string          `json:"pool"`
	KubeletConfig      json.RawMessage `json:"kubeletConfig"`
	LogLevel           *int32          `json:"logLevel"`
	AutoSizingReserved bool            `json:"autoSizingReserved"`
	// Sources names, for each field, the config that decides it.
	Sources map[string]string `json:"sources"`

	yaml string
}

func renderCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "render -f PATH... [--pool POOL]",
		Short: "Show the revision that configs merge into, with no cluster",
		Long: `Show the revision that configs merge into, and the config behind each field.

Without --pool, all the configs are taken as the layers of one pool, whatever
they select. With it, only those that reach that pool are. The pools master and
worker are known; give any other, or one with more labels, among the files.`,
		Example: `  # Merge three configs
  kubectl kubelet render -f performance.yaml -f cpu-manager.yaml -f gc.yaml

  # What pool infra would get, with what it inherits from worker
  kubectl kubelet render -f pools/ -f configs/ --pool infra -o json`,
	}
	in, output := addInputFlags(cmd), cli.AddOutputFlag(cmd)
	in.addOpenShiftFlag(cmd)
	name := cmd.Flags().String("pool", "", "render this pool, from the configs that reach it")
	cobra.CheckErr(cmd.RegisterFlagCompletionFunc("pool",
		cobra.FixedCompletions(namesOf(pool.Builtin()), cobra.ShellCompDirectiveNoFileComp)))
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		set := in.load(cmd)
		files := offline(set, in.options.OpenShift)
		if *name != "" && !set.Findings.HasErrors() {
			if err := requirePool(*name, namesOf(files.Pools)); err != nil {
				return fmt.Errorf("%w; give its MachineConfigPool among the files", err)
			}
		}
		rendering, findings := render(files, *name)
		if err := report(cmd, slices.Concat(set.Findings, findings)); err != nil {
			return err
		}
		result, err := newRendered(rendering)
		if err != nil {
			return err
		}
		return show(cmd, output, result, true)
	}
	return cmd
}

func render(files pool.Cluster, name string) (pool.Rendering, resource.Findings) {
	reviews := reviewOffline(files)
	var rendering pool.Rendering
	if name == "" {
		rendering = files.RenderTogether(commonPool(reviews))
	} else {
		rendering = files.Render(name)
	}
	problems := map[string]kubeletconfig.Problems{}
	for _, p := range rendering.Problems {
		problems[p.Source] = append(problems[p.Source], p)
	}
	var findings resource.Findings
	for _, config := range files.Configs {
		findings = append(findings, locate(config, problems[config.Source()])...)
		if files.Operated(config) {
			findings = append(findings, config.Locate(kubeletconfig.Problem{
				Severity: kubeletconfig.Warning, Code: kubeletconfig.CodeAppliedByMCO, Source: config.Source(), Path: "kind",
				Message: "the Machine Config Operator applies this, so it is no part of the revision",
			}))
		}
		if review := reviews[config.Source()]; name != "" && review.pools == 0 && config.Selector != nil {
			findings = append(findings, unselected(config, review.unselected))
		}
	}
	return rendering, findings
}

// commonPool names the one pool that all the configs reach, if there is one, so
// that the revision has the name that it will have in the cluster.
func commonPool(reviews map[string]*configReview) string {
	const noCommonPool = "all"
	var common string
	for _, review := range reviews {
		if review.pools != 1 || common != "" && common != review.lastPool {
			return noCommonPool
		}
		common = review.lastPool
	}
	return cmp.Or(common, noCommonPool)
}

func newRendered(r pool.Rendering) (rendered, error) {
	if err := r.Err(); err != nil {
		return rendered{}, err
	}
	result := rendered{
		Name: r.Name, Pool: r.Pool, KubeletConfig: r.Revision.KubeletConfig,
		LogLevel: r.Revision.LogLevel, AutoSizingReserved: r.Revision.AutoSizingReserved, Sources: map[string]string{},
	}
	if len(result.KubeletConfig) == 0 {
		result.KubeletConfig = json.RawMessage("{}")
	}
	for _, field := range r.Merged.Fields {
		result.Sources[field.Path] = field.Source
	}
	var err error
	if result.yaml, err = annotatedYAML(r); err != nil {
		return result, fmt.Errorf("writing revision %s as YAML: %w", r.Name, err)
	}
	return result, nil
}

// annotatedYAML writes the revision as a config's spec, with each field's source in a comment.
func annotatedYAML(r pool.Rendering) (string, error) {
	if r.Revision.IsEmpty() {
		return "# It sets nothing: each node keeps its base config.\n{}\n", nil
	}
	data, err := json.Marshal(r.Revision)
	if err != nil {
		return "", err
	}
	var spec map[string]any // any field of any kubelet
	if err := yaml.Unmarshal(data, &spec); err != nil {
		return "", err
	}
	var root yaml.Node
	if err := root.Encode(spec); err != nil {
		return "", err
	}
	comments := map[string]string{}
	for _, field := range r.Merged.Fields {
		comments[field.Path] = field.Source
		if lost := overridden(field); lost != nil {
			comments[field.Path] += ", over " + some(lost)
		}
	}
	annotate(&root, "", comments)

	var out strings.Builder
	encoder := yaml.NewEncoder(&out)
	encoder.SetIndent(2)
	err = encoder.Encode(&root)
	return out.String(), err
}

func overridden(field kubeletconfig.Field) (lost []string) {
	for _, s := range field.Overrode {
		lost = append(lost, fmt.Sprintf("%s of %s", s.Value, s.Source))
	}
	return lost
}

func annotate(mapping *yaml.Node, prefix string, comments map[string]string) {
	for i := 0; i+1 < len(mapping.Content); i += 2 {
		key, value := mapping.Content[i], mapping.Content[i+1]
		path := prefix + key.Value
		comment := resource.Printable(comments[strings.TrimPrefix(path, "kubeletConfig.")])
		switch {
		case len(value.Content) == 0:
			value.LineComment = comment
		case comment != "":
			key.LineComment = comment
		case value.Kind == yaml.MappingNode:
			annotate(value, path+".", comments)
		}
	}
}

func (r rendered) print(p printer) {
	p.linef(plain, "# %s", r.Name)
	fmt.Fprint(p.w, r.yaml)
}
