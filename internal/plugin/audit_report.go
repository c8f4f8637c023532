package plugin

import (
	"cmp"
	"slices"
	"strings"

	"github.com/kubelet-agent/kubelet-agent/internal/audit"
	"github.com/kubelet-agent/kubelet-agent/internal/fleet"
)

type auditResult struct {
	// Well means that every node has answered, and none has a finding.
	Well      bool          `json:"well"`
	Benchmark string        `json:"benchmark"`
	Pools     []auditedPool `json:"pools"`
	Notes     []string      `json:"notes,omitempty"`
}

// auditedPool is a pool, or a role that stands in for one.
type auditedPool struct {
	audit.Group
	Groups    []auditGroup      `json:"groups"`
	Tolerated []audit.Tolerated `json:"tolerated,omitempty"`
}

// auditGroup is the nodes that have the same verdict.
type auditGroup struct {
	Nodes []string `json:"nodes"`
	Well  bool     `json:"well"`
	audit.Verdict
}

func newAuditResult(s auditSurvey) (auditResult, error) {
	result := auditResult{Well: true, Benchmark: audit.Benchmark, Notes: s.notes}
	for _, report := range audit.Judge(s.nodes) {
		if !s.chose(report.Group) {
			continue
		}
		alike, err := fleet.Alike(report.Verdicts)
		if err != nil {
			return result, err
		}
		audited := auditedPool{Group: report.Group, Tolerated: report.Tolerated}
		for _, g := range alike {
			audited.Groups = append(audited.Groups, auditGroup{g.Nodes, g.Value.Well(), g.Value})
			result.Well = result.Well && g.Value.Well()
		}
		slices.SortStableFunc(audited.Groups, func(a, b auditGroup) int { return cmp.Compare(a.rank(), b.rank()) })
		result.Pools = append(result.Pools, audited)
	}
	return result, nil
}

func (g auditGroup) rank() rank { return rankOf(len(g.Findings), g.Well) }

func (r auditResult) print(p printer) {
	for _, note := range r.Notes {
		p.linef(yellow, "note: %s", note)
	}
	var nodes tally
	for _, audited := range r.Pools {
		audited.print(p)
		p.blank()
		for _, g := range audited.Groups {
			nodes[g.rank()] += len(g.Nodes)
		}
	}
	p.linef(plain, "Of %s: %s. The numbers are those of the %s.", nodes.total(), nodes.breakdown("with findings"), r.Benchmark)
	if nodes[rankFindings] > 0 {
		p.linef(plain, "With --fix, audit prints a config that corrects what it safely can.")
	}
}

// print says once what holds for all the nodes that answered, so that the odd node stands out.
func (a auditedPool) print(p printer) {
	p.linef(plain, "%s:", a.Group)
	var answered []auditGroup
	for _, g := range a.Groups {
		if g.NoAnswer == "" {
			answered = append(answered, g)
		}
	}
	common := commonToAll(answered)
	for _, g := range a.Groups {
		own := audit.Verdict{Findings: lacking(g.Findings, common.Findings), Unchecked: lacking(g.Unchecked, common.Unchecked)}
		// Only the nodes that need nothing of their own may go unnamed.
		switch {
		case g.NoAnswer != "":
			p.linef(yellow, "  %s: %s", strings.Join(g.Nodes, ", "), noAnswer)
			p.linef(plain, "    reason: %s", g.NoAnswer)
		case len(own.Findings) > 0:
			p.linef(red, "  %s:", strings.Join(g.Nodes, ", "))
		case g.Well:
			p.linef(green, "  %s: no finding", some(g.Nodes))
		case len(own.Unchecked) > 0:
			p.linef(plain, "  %s:", some(g.Nodes))
		}
		printAuditVerdict(p, own)
	}
	if answered != nil {
		p.linef(plain, "  every node that answered (%s):", some(common.Nodes))
		printAuditVerdict(p, common.Verdict)
	}
	a.printTolerated(p)
}

func commonToAll(groups []auditGroup) (common auditGroup) {
	for i, g := range groups {
		if i == 0 {
			common.Verdict = g.Verdict
		}
		common.Nodes = append(common.Nodes, g.Nodes...)
		common.Findings, common.Unchecked, common.Passed = inBoth(common.Findings, g.Findings), inBoth(common.Unchecked, g.Unchecked), inBoth(common.Passed, g.Passed)
	}
	slices.Sort(common.Nodes)
	return common
}

func lacking[E comparable](all, others []E) []E {
	return slices.DeleteFunc(slices.Clone(all), func(e E) bool { return slices.Contains(others, e) })
}

func inBoth[E comparable](all, others []E) []E {
	return slices.DeleteFunc(slices.Clone(all), func(e E) bool { return !slices.Contains(others, e) })
}

func printAuditVerdict(p printer, v audit.Verdict) {
	for _, f := range v.Findings {
		p.linef(red, "    %s: %s", auditLabel(f.Kind, f.Control), f.Message)
	}
	for _, u := range v.Unchecked {
		p.linef(yellow, "    not checked: %s: %s", auditLabel(u.Kind, u.Control), u.Message)
	}
	if len(v.Passed) > 0 {
		p.linef(plain, "    passed: CIS %s", strings.Join(v.Passed, ", "))
	}
}

func auditLabel(kind audit.Kind, control string) string {
	if kind == audit.KindCIS {
		return "CIS " + control
	}
	return string(kind)
}

func (a auditedPool) printTolerated(p printer) {
	for _, reason := range []audit.Reason{audit.ByRevision, audit.ByMachineConfig, audit.ByVersion, audit.BySize} {
		var fields []string
		for _, t := range a.Tolerated {
			if t.Between == reason {
				fields = append(fields, t.Field)
			}
		}
		if fields != nil {
			p.linef(plain, "  note: these differ between nodes of different %s, which is no finding: %s", reason, strings.Join(fields, ", "))
		}
	}
}
