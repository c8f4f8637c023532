package plugin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/kubelet-agent/kubelet-agent/api"
	"github.com/kubelet-agent/kubelet-agent/internal/cli"
	"github.com/kubelet-agent/kubelet-agent/internal/fleet"
	"github.com/kubelet-agent/kubelet-agent/internal/kubeletconfig"
	"github.com/kubelet-agent/kubelet-agent/internal/pool"
)

type explanation struct {
	Node string `json:"node"`
	Pool string `json:"pool"`
	// Revision is what the pool's configs render to, and is empty while they are refused.
	Revision        string           `json:"revision"`
	CurrentRevision string           `json:"currentRevision"`
	Fields          []explainedField `json:"fields"`
	Notes           []string         `json:"notes,omitempty"`

	// narrowed says that the user asked about a field, and so wants all that is known of it.
	narrowed bool
}

// explainedField has neither a value nor a source if no config sets it.
type explainedField struct {
	kubeletconfig.Field
	// Running is what the node's kubelet says that it uses.
	Running kubeletconfig.Value `json:"running,omitempty"`
	fieldFacts
}

func explainCommand(c *cluster) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "explain (NODE | --pool POOL) [FIELD]",
		Short: "Show each value that a node or a pool gets, the config it comes from, and what it overrode",
		Long: `Show each value that a node or a pool gets, the config it comes from, and what it overrode.

RUNNING is what the node's kubelet itself reports; reading it takes the right to
get nodes/proxy. A FIELD that no config sets is shown too, as the node's own.
With --pool, nodes with the same value share a row.

The exit status is 0 even if RUNNING differs from VALUE. To fail on that, use audit.`,
		Example: `  # Everything that configs set on a node
  kubectl kubelet explain worker-0

  # Why is this much memory reserved?
  kubectl kubelet explain worker-0 systemReserved.memory

  # Do all the workers run the same limit?
  kubectl kubelet explain --pool worker maxPods`,
		ValidArgsFunction: c.complete(nodeNames, fieldNames),
	}
	output, timeout := cli.AddOutputFlag(cmd), addAnswerTimeout(cmd)
	poolName := cmd.Flags().String("pool", "", "explain all the nodes of this pool, in place of one")
	cobra.CheckErr(cmd.RegisterFlagCompletionFunc("pool", func(cmd *cobra.Command, _ []string, prefix string) ([]string, cobra.ShellCompDirective) {
		return c.complete(poolNames)(cmd, nil, prefix)
	}))
	cmd.Args = func(cmd *cobra.Command, args []string) error {
		if *poolName != "" {
			return cobra.MaximumNArgs(1)(cmd, args)
		}
		return cobra.RangeArgs(1, 2)(cmd, args)
	}
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		clients, err := c.connect()
		if err != nil {
			return err
		}
		if *poolName != "" {
			result, err := clients.explainPool(cmd.Context(), clients.fleetFor(cmd, *timeout), *poolName, strings.Join(args, ""))
			if err != nil {
				return err
			}
			return show(cmd, output, result, true)
		}
		n, err := clients.node(cmd.Context(), args[0])
		if err != nil {
			return err
		}
		present, err := clients.present(cmd.Context())
		if err != nil {
			return err
		}
		result, err := explain(present, n, strings.Join(args[1:], ""), clients.running(cmd.Context(), n.toAsk, *timeout))
		if err != nil {
			return err
		}
		return show(cmd, output, result, true)
	}
	return cmd
}

// running asks a node's kubelet for its config, and returns nil if that fails.
func (c *clients) running(ctx context.Context, node fleet.Node, timeout answerTimeout) kubeletconfig.Running {
	answer := c.fleet(timeout).AskKubelets(ctx, []fleet.Node{node}, "configz")[0]
	running, _ := readRunning(answer.Value) // no answer cannot be read either
	return running
}

// readRunning also lists the verbosity under the name that it has in a spec.
func readRunning(configz []byte) (kubeletconfig.Running, error) {
	running, err := kubeletconfig.ReadConfigz(configz)
	if level, ok := running[kubeletconfig.VerbosityPath]; ok {
		running["logLevel"] = level
	}
	return running, err
}

func explain(c pool.Cluster, n node, field string, running kubeletconfig.Running) (explanation, error) {
	pools := pool.NewMembership(c.Pools, c.BesideMCO).Of(n.labels)
	if len(pools) != 1 {
		return explanation{}, errors.New(withoutPool(n.name, "is", pools) + ", so no config reaches it")
	}
	r := c.Render(pools[0])
	fields, err := fieldsOf(r, n.size)
	if err == nil && field != "" {
		err = narrow(fields, field, running)
	}
	e := explanation{
		Node: n.name, Pool: r.Pool, Revision: r.Name, CurrentRevision: n.Current,
		Fields: []explainedField{}, Notes: caveats(r, n, running), narrowed: field != "",
	}
	factsOf := factsIn(r)
	for _, path := range slices.Sorted(maps.Keys(fields)) {
		e.Fields = append(e.Fields, explainedField{fields[path], running[path], factsOf(path)})
	}
	return e, err
}

// fieldsOf returns all that a pool sets on a node of that size, by path.
func fieldsOf(r pool.Rendering, size kubeletconfig.Size) (map[string]kubeletconfig.Field, error) {
	fields := map[string]kubeletconfig.Field{}
	for _, s := range r.Operated.Settings {
		fields[s.Path] = kubeletconfig.Field{Setting: s}
	}
	set := func(f kubeletconfig.Field) {
		if under, found := fields[f.Path]; found {
			f.Overrode = append(slices.Clip(f.Overrode), under.Setting)
		}
		fields[f.Path] = f
	}
	for _, f := range r.Merged.Fields {
		set(f)
	}
	changes, err := kubeletconfig.DiffRevisions(api.Revision{}, r.Merged.Revision(), size)
	for _, change := range withSources(changes, r.Merged) {
		if change.Source == computed {
			set(kubeletconfig.Field{Setting: kubeletconfig.Setting{Path: change.Path, Value: change.New, Source: computed}})
		}
	}
	return fields, err
}

// bareField returns kubelet's own path for a field that may be spelt as in a config.
func bareField(field string) string {
	return strings.TrimPrefix(strings.TrimPrefix(strings.TrimPrefix(field, "."), "spec."), "kubeletConfig.")
}

// narrow keeps the fields at or under one path, and adds those of the base config there.
func narrow(fields map[string]kubeletconfig.Field, field string, running kubeletconfig.Running) error {
	field = bareField(field)
	for path := range running {
		if _, set := fields[path]; !set {
			fields[path] = kubeletconfig.Field{Setting: kubeletconfig.Setting{Path: path}}
		}
	}
	known := slices.Sorted(maps.Keys(fields))
	maps.DeleteFunc(fields, func(path string, _ kubeletconfig.Field) bool { return !kubeletconfig.UnderFolded(path, field) })
	top, _, _ := strings.Cut(field, ".")
	switch nearest := kubeletconfig.Nearest(field, known); {
	case len(fields) > 0:
	case kubeletconfig.IsField(field), nearest == "" && kubeletconfig.IsField(top), field == "logLevel", field == "autoSizingReserved":
		fields[field] = kubeletconfig.Field{Setting: kubeletconfig.Setting{Path: field}}
	case nearest != "":
		return fmt.Errorf("kubelet has no field %q; did you mean %q?", field, nearest)
	default:
		return fmt.Errorf("kubelet has no field %q", field)
	}
	return nil
}

// caveats say why the node may not be running what is shown.
func caveats(r pool.Rendering, n node, running kubeletconfig.Running) (notes []string) {
	switch {
	case r.Err() != nil:
		notes = append(notes, frozenNote(r.Err()))
	case n.runs(r):
	case !n.HasAgent():
		notes = append(notes, "the node has no agent, so this is not in force")
	default:
		note := "this is not in force: the node runs " + cmp.Or(n.Current, "its base config")
		if reason := n.Reason.String(); reason != "" {
			note += " (" + reason + ")"
		}
		notes = append(notes, note)
	}
	if summary := n.logLevel.Summary(); summary != "" {
		notes = append(notes, summary)
	}
	if running == nil {
		notes = append(notes, "the running values are unknown: kubelet did not answer, or you may not get nodes/proxy")
	}
	return notes
}

func frozenNote(why error) string {
	return fmt.Sprintf("the pool is frozen at its last good revision, so this may not be in force: %v", why)
}

func (n node) runs(r pool.Rendering) bool {
	return n.Current == r.Name || n.Current == "" && r.Revision.IsEmpty()
}

func (e explanation) print(p printer) {
	p.linef(plain, "node %s, pool %s, revision %s", e.Node, e.Pool, cmp.Or(e.Revision, "none"))
	for _, note := range e.Notes {
		p.linef(yellow, "note: %s", note)
	}
	p.blank()
	if len(e.Fields) == 0 {
		p.linef(plain, "No config sets anything: the node has its base config.")
		return
	}
	rows := []row{newRow(plain, "FIELD", "VALUE", "RUNNING", "FROM", "OVERRODE")}
	for _, f := range e.Fields {
		rows = append(rows, newRow(plain, f.cells()...))
	}
	p.table(rows)
	for _, f := range e.Fields {
		f.printFacts(p, e.narrowed && len(e.Fields) == 1)
	}
}

func (f explainedField) cells() []string {
	return []string{
		f.Path, cmp.Or(display(f.Value), "-"), cmp.Or(display(f.Running), "-"),
		cmp.Or(f.Source, "the node's base config"), some(overridden(f.Field)),
	}
}

// printFacts prints what the table's row would hide or, in full, all that is known.
func (f explainedField) printFacts(p printer, inFull bool) {
	if f.TakesEffect == "" || !inFull && !f.deferred() && f.Risk == nil {
		return
	}
	p.blank()
	p.linef(plain, "%s:", f.Path)
	if inFull || f.deferred() {
		p.linef(plain, "  takes effect: %s", f.TakesEffect.Phrase())
	}
	if inFull {
		p.linef(plain, "  can break: %s", cmp.Or(f.CanBreak, "nothing that is known"))
	}
	if inFull && f.CaughtBy != nil {
		p.linef(plain, "  caught by: %s", strings.Join(f.CaughtBy, ", "))
	}
	if f.Risk != nil {
		p.linef(yellow, "  %s", f.Risk)
	}
}
