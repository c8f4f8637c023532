package cli

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/kubelet-agent/kubelet-agent/internal/version"
)

// Output is the value of a command's -o flag.
type Output struct{ JSON bool }

// AddOutputFlag adds the flag -o to cmd.
func AddOutputFlag(cmd *cobra.Command) *Output {
	o := new(Output)
	cmd.Flags().VarP(o, "output", "o", "output format: text or json")
	cobra.CheckErr(cmd.RegisterFlagCompletionFunc("output",
		cobra.FixedCompletions([]string{"text", "json"}, cobra.ShellCompDirectiveNoFileComp)))
	return o
}

// Set implements pflag.Value.
func (o *Output) Set(format string) error {
	if format != "text" && format != "json" {
		return errors.New("the formats are text and json")
	}
	o.JSON = format == "json"
	return nil
}

// Type implements pflag.Value.
func (*Output) Type() string { return "format" }

func (o *Output) String() string {
	if o.JSON {
		return "json"
	}
	return "text"
}

// PrintJSON writes a command's result as indented JSON.
func PrintJSON[T any](w io.Writer, result T) error {
	encoder := json.NewEncoder(w)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	return encoder.Encode(result)
}

// VersionCommand prints the program's version.
func VersionCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "version", Short: "Print the version", Args: cobra.NoArgs}
	output := AddOutputFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if output.JSON {
			return PrintJSON(cmd.OutOrStdout(), map[string]string{"version": version.String()})
		}
		_, err := fmt.Fprintln(cmd.OutOrStdout(), version.String())
		return err
	}
	return cmd
}
