// Package audit judges the configs that kubelets say they run: by the CIS Kubernetes
// Benchmark, by each node's revision, and by the other nodes of its pool. [Fix] works out
// the configs that correct the findings.
//
// All of it is pure, and it imports no client. Nothing that it returns holds a secret.
package audit

import (
	"cmp"
	"maps"
	"slices"

	"github.com/kubelet-agent/kubelet-agent/internal/kubeletconfig"
)

// Report is the judgement of one group's nodes.
type Report struct {
	Group
	// Verdicts has one for each node, by its name.
	Verdicts  map[string]Verdict
	Tolerated []Tolerated
}

// Verdict is the judgement of one node. It does not name the node, so that those alike can be grouped.
type Verdict struct {
	NoAnswer  string      `json:"noAnswer,omitempty"`
	Findings  []Finding   `json:"findings,omitempty"`
	Unchecked []Unchecked `json:"unchecked,omitempty"`
	// Passed holds the numbers of the benchmark's controls that the node meets.
	Passed []string `json:"passed,omitempty"`
}

// Well reports whether the node has answered, and has no finding.
func (v Verdict) Well() bool { return v.NoAnswer == "" && len(v.Findings) == 0 }

// Kind says what a value was held against.
type Kind string

// The kinds of finding.
const (
	KindCIS      Kind = "cis"
	KindRevision Kind = "revision"
	KindOutlier  Kind = "outlier"
)

// Finding is one thing that is wrong with a node.
type Finding struct {
	Kind Kind `json:"kind"`
	// Control is the benchmark's number, for [KindCIS].
	Control string              `json:"control,omitempty"`
	Field   string              `json:"field,omitempty"`
	Value   kubeletconfig.Value `json:"value,omitempty"`
	// Expected is the value of the revision, or of most nodes.
	Expected kubeletconfig.Value `json:"expected,omitempty"`
	Message  string              `json:"message"`

	// tied marks an outlier among nodes of which no majority agrees.
	tied bool
}

// Unchecked is something that could not be judged, and so has not passed.
type Unchecked struct {
	Kind    Kind   `json:"kind"`
	Control string `json:"control,omitempty"`
	Message string `json:"message"`
}

// Judge returns a report for each group that has nodes, sorted by name.
func Judge(nodes []Node) []Report {
	groups, expected := map[Group][]*subject{}, expectations{}
	for i := range nodes {
		groups[nodes[i].Group] = append(groups[nodes[i].Group], &subject{Node: &nodes[i]})
	}
	var reports []Report
	for _, g := range slices.SortedFunc(maps.Keys(groups), func(a, b Group) int { return cmp.Compare(a.String(), b.String()) }) {
		reports = append(reports, judgeGroup(g, groups[g], expected))
	}
	return reports
}

// subject is a node while it is judged.
type subject struct {
	*Node
	verdict  Verdict
	expected *expectation
	// temporaryLevel says that kubelet runs a log level that an admin has asked for.
	temporaryLevel bool
}

func judgeGroup(g Group, subjects []*subject, expected expectations) Report {
	var answered []*subject
	for _, s := range subjects {
		if s.verdict.NoAnswer = s.NoAnswer; s.NoAnswer == "" {
			s.expected = expected.of(s.Node)
			s.checkControls()
			s.checkLogLevel()
			s.checkRevision()
			answered = append(answered, s)
		}
	}
	r := Report{Group: g, Verdicts: make(map[string]Verdict, len(subjects)), Tolerated: findOutliers(answered)}
	for _, s := range subjects {
		r.Verdicts[s.Name] = s.verdict
	}
	return r
}

// find is the only way to a finding, so that none keeps a secret.
func (s *subject) find(f Finding) {
	f.Value, f.Expected = kubeletconfig.Redact(f.Field, f.Value), kubeletconfig.Redact(f.Field, f.Expected)
	s.verdict.Findings = append(s.verdict.Findings, f)
}

func (s *subject) skip(kind Kind, control, message string) {
	s.verdict.Unchecked = append(s.verdict.Unchecked, Unchecked{kind, control, message})
}

// show returns a value for a message.
func show(field string, v kubeletconfig.Value) string {
	return cmp.Or(kubeletconfig.Redact(field, v).String(), string(v), "not set")
}

func same(field string, a, b kubeletconfig.Value) bool {
	return a == b || kubeletconfig.Meaning(field, a) == kubeletconfig.Meaning(field, b)
}
