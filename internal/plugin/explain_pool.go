package plugin

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/kubelet-agent/kubelet-agent/internal/fleet"
	"github.com/kubelet-agent/kubelet-agent/internal/kubeletconfig"
	"github.com/kubelet-agent/kubelet-agent/internal/pool"
)

type poolExplanation struct {
	Pool string `json:"pool"`
	// Revision is what the pool's configs render to, and is empty while they are refused.
	Revision string `json:"revision"`
	// Fields has a path once for each way in which the nodes have it.
	Fields []sharedField `json:"fields"`
	// NoAnswer names the nodes whose running values are unknown, by the reason.
	NoAnswer map[string][]string `json:"noAnswer,omitempty"`
	Notes    []string            `json:"notes,omitempty"`

	narrowed bool
}

// sharedField is a field as some nodes have it alike.
type sharedField struct {
	explainedField
	Nodes []string `json:"nodes"`
}

func (c *clients) explainPool(ctx context.Context, asker fleet.Client, name, field string) (poolExplanation, error) {
	present, err := c.present(ctx)
	if err != nil {
		return poolExplanation{}, err
	}
	nodes, err := c.membersIn(ctx, present, name)
	if err != nil {
		return poolExplanation{}, err
	}
	r := present.Render(name)
	return explainPool(r, nodes, field, fleet.ReadKubelets(ctx, asker, toAsk(nodes), "configz", readExplained(r, nodes, field)))
}

// readExplained returns a reader of configz that keeps only the fields that [explainPool] will
// show or suggest, because the answers of all the pool's nodes are in memory at once.
func readExplained(r pool.Rendering, nodes []node, field string) func([]byte) (kubeletconfig.Running, error) {
	set, sizes := map[string]kubeletconfig.Field{}, map[kubeletconfig.Size]bool{}
	for _, n := range nodes {
		if !sizes[n.size] {
			sizes[n.size] = true
			fields, _ := fieldsOf(r, n.size) // explainPool reports this error
			maps.Copy(set, fields)
		}
	}
	field = bareField(field)
	return func(configz []byte) (kubeletconfig.Running, error) {
		all, err := readRunning(configz)
		if err != nil {
			return nil, err
		}
		kept, nearest := kubeletconfig.Running{}, ""
		if field != "" {
			nearest = kubeletconfig.Nearest(field, slices.Sorted(maps.Keys(all)))
		}
		for path, value := range all {
			if _, isSet := set[path]; isSet || path == nearest || kubeletconfig.UnderFolded(path, field) {
				kept[path] = value
			}
		}
		return kept, nil
	}
}

// explainPool takes what each node's kubelet runs.
func explainPool(r pool.Rendering, nodes []node, field string, answers []fleet.Answer[kubeletconfig.Running]) (poolExplanation, error) {
	e := poolExplanation{Pool: r.Pool, Revision: r.Name, Fields: []sharedField{}, NoAnswer: map[string][]string{}, narrowed: field != ""}
	if len(nodes) == 0 {
		e.Notes = append(e.Notes, "the pool has no nodes")
		nodes, answers = []node{{}}, []fleet.Answer[kubeletconfig.Running]{{}} // its configs still have something to say
	}
	var (
		behind  []string
		unknown error
		factsOf = factsIn(r)
	)
	for i, n := range nodes {
		running := answers[i].Value
		if reason := answers[i].NoAnswer; reason != "" {
			e.NoAnswer[reason] = append(e.NoAnswer[reason], n.name)
		}
		if n.name != "" && !n.runs(r) {
			behind = append(behind, n.name)
		}
		if summary := n.logLevel.Summary(); summary != "" {
			e.Notes = append(e.Notes, "node "+n.name+": "+summary)
		}
		fields, err := fieldsOf(r, n.size)
		if err != nil {
			return e, err
		}
		if field != "" {
			// A newer kubelet may have the field. One that answered makes the better suggestion.
			if err := narrow(fields, field, running); err != nil && (running != nil || unknown == nil) {
				unknown = err
			}
		}
		for path, f := range fields {
			if running != nil || f.Value != "" { // or nothing at all is known
				e.add(n.name, explainedField{f, running[path], factsOf(path)})
			}
		}
	}
	if len(e.Fields) == 0 && unknown != nil {
		return e, unknown
	}
	for i := range e.Fields {
		e.Fields[i].redact()
	}
	slices.SortStableFunc(e.Fields, func(a, b sharedField) int {
		return cmp.Or(strings.Compare(a.Path, b.Path), cmp.Compare(len(b.Nodes), len(a.Nodes)))
	})
	if err := r.Err(); err != nil {
		e.Notes = append(e.Notes, frozenNote(err))
	} else if behind != nil {
		e.Notes = append(e.Notes, "this is not in force on "+some(behind))
	}
	return e, nil
}

func (e *poolExplanation) add(node string, f explainedField) {
	i := slices.IndexFunc(e.Fields, func(g sharedField) bool { return g.Path == f.Path && g.Value == f.Value && g.Running == f.Running })
	if i < 0 {
		i, e.Fields = len(e.Fields), append(e.Fields, sharedField{f, []string{}})
	}
	if node != "" {
		e.Fields[i].Nodes = append(e.Fields[i].Nodes, node)
	}
}

// redact comes after the grouping, so that nodes whose secrets differ still show.
func (f *sharedField) redact() {
	f.Value, f.Running, f.Overrode = kubeletconfig.Redact(f.Path, f.Value), kubeletconfig.Redact(f.Path, f.Running), slices.Clone(f.Overrode)
	for i, lost := range f.Overrode {
		f.Overrode[i].Value = kubeletconfig.Redact(f.Path, lost.Value)
	}
}

func (e poolExplanation) print(p printer) {
	p.linef(plain, "pool %s, revision %s", e.Pool, cmp.Or(e.Revision, "none"))
	for _, note := range e.Notes {
		p.linef(yellow, "note: %s", note)
	}
	for _, reason := range slices.Sorted(maps.Keys(e.NoAnswer)) {
		p.linef(yellow, "%s: %s: %s", strings.Join(e.NoAnswer[reason], ", "), noAnswer, reason)
	}
	p.blank()
	if len(e.Fields) == 0 {
		p.linef(plain, "No config sets anything here: each node has its base config.")
		return
	}
	rows := []row{newRow(plain, "FIELD", "VALUE", "RUNNING", "NODES", "FROM", "OVERRODE")}
	for _, f := range e.Fields {
		rows = append(rows, newRow(plain, slices.Insert(f.cells(), 3, cmp.Or(some(f.Nodes), "-"))...))
	}
	p.table(rows)
	paths := slices.CompactFunc(slices.Clone(e.Fields), func(a, b sharedField) bool { return a.Path == b.Path })
	for _, f := range paths {
		f.printFacts(p, e.narrowed && len(paths) == 1)
	}
}
