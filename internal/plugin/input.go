package plugin

import (
	"cmp"
	"slices"

	"github.com/spf13/cobra"

	"github.com/kubelet-agent/kubelet-agent/internal/cli"
	"github.com/kubelet-agent/kubelet-agent/internal/kubeletconfig"
	"github.com/kubelet-agent/kubelet-agent/internal/manifest"
	"github.com/kubelet-agent/kubelet-agent/internal/pool/schedule"
	"github.com/kubelet-agent/kubelet-agent/internal/resource"
)

// input holds the flags that name files.
type input struct {
	paths   []string
	options manifest.Options
}

func addInputFlags(cmd *cobra.Command) *input {
	in := new(input)
	cmd.Flags().StringSliceVarP(&in.paths, "filename", "f", nil, "a file, a directory, or - for standard input; may be repeated")
	cmd.Flags().BoolVarP(&in.options.Recursive, "recursive", "R", false, "also read subdirectories")
	cobra.CheckErr(cmd.MarkFlagFilename("filename", "yaml", "yml", "json"))
	// A shell turns -f *.yaml into one flag and more arguments.
	cmd.Args = func(_ *cobra.Command, args []string) error {
		// A git hook puts its user's flags and then the files after a fixed command, so that cannot end in -f.
		if len(in.paths) == 0 && (!in.options.SkipUnrelated || len(args) == 0) {
			return cli.Usagef("name the input with -f FILE, -f DIRECTORY or -f -")
		}
		in.paths = append(in.paths, args...)
		return nil
	}
	return in
}

func (in *input) addOpenShiftFlag(cmd *cobra.Command) {
	cmd.Flags().BoolVar(&in.options.OpenShift, "openshift", false, "apply the rules that hold beside OpenShift's Machine Config Operator")
}

func (in *input) load(cmd *cobra.Command) manifest.Set {
	set := manifest.Load(in.paths, cmd.InOrStdin(), in.options)
	for _, p := range set.Pools {
		for _, problem := range schedule.CheckSettings(p) {
			set.Findings = append(set.Findings, p.Locate(problem))
		}
	}
	return set
}

func locate(config resource.Config, problems kubeletconfig.Problems) resource.Findings {
	var findings resource.Findings
	for _, p := range problems {
		findings = append(findings, config.Locate(p))
	}
	return findings
}

// inReadingOrder sorts findings by file and line.
func inReadingOrder(findings resource.Findings) resource.Findings {
	return slices.SortedStableFunc(slices.Values(findings), func(a, b resource.Finding) int {
		return cmp.Or(cmp.Compare(a.File, b.File), cmp.Compare(a.Line, b.Line))
	})
}

// report prints findings beside a command's result, and ends the command if they refuse the input.
func report(cmd *cobra.Command, findings resource.Findings) error {
	newPrinter(cmd.ErrOrStderr()).findings(inReadingOrder(findings))
	if findings.HasErrors() {
		return cli.Exit(cli.ExitFailure)
	}
	return nil
}
