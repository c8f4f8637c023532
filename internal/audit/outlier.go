package audit

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/kubelet-agent/kubelet-agent/internal/kubeletconfig"
)

// Tolerated is a field that differs between nodes that have a reason to differ in it.
type Tolerated struct {
	Field   string `json:"field"`
	Between Reason `json:"between"`
}

// Reason is what else the nodes differ in.
type Reason string

// The reasons, each as it ends the phrase "between nodes of different".
const (
	ByRevision      Reason = "revisions"
	ByMachineConfig Reason = "machine configs"
	ByVersion       Reason = "versions"
	BySize          Reason = "sizes"
)

var (
	// neverCompared adds to [ownFields] what acts only at registration, and what is no setting.
	neverCompared = append([]string{"registerWithTaints", "apiVersion", "kind"}, ownFields...)
	// bySize are the fields that installers compute from the machine.
	bySize = []string{"systemReserved", "kubeReserved", "reservedSystemCPUs", "reservedMemory", "maxPods"}
)

// findOutliers gives a finding to each node that differs from most of those that it should be like.
func findOutliers(nodes []*subject) (tolerated []Tolerated) {
	if len(nodes) == 1 {
		nodes[0].skip(KindOutlier, "", "there is no other answer to compare with")
	}
	releases := map[string]bool{}
	for _, s := range nodes {
		releases[s.release] = true
	}
	for _, field := range differingFields(nodes) {
		cohorts := cohortsOf(field, nodes, followsVersion(field, slices.Collect(maps.Keys(releases))))
		for _, c := range cohorts {
			c.judge(field)
		}
		if reason, differ := reasonBetween(field, cohorts); differ {
			tolerated = append(tolerated, Tolerated{field, reason})
		}
	}
	return tolerated
}

// reasonBetween says why the cohorts may differ in the field, if they do. Kubelets that
// merely have their own versions' defaults are not worth a word.
func reasonBetween(field string, cohorts []*cohort) (_ Reason, differ bool) {
	first := cohorts[0]
	other := slices.IndexFunc(cohorts, func(c *cohort) bool { return c.camps[0].meaning != first.camps[0].meaning })
	isSet := func(c *cohort) bool {
		return c.release == "" || !same(field, c.camps[0].value, kubeletconfig.DefaultOf(c.release, field))
	}
	if other < 0 || !slices.ContainsFunc(cohorts, isSet) {
		return "", false
	}
	return first.reasonAgainst(cohorts[other].likeness), true
}

// differingFields returns those, sorted, that some nodes spell differently and that some node is judged by.
func differingFields(nodes []*subject) []string {
	seen, differing := map[*kubeletconfig.Running]bool{}, map[string]bool{}
	for _, s := range nodes {
		first, config := nodes[0].Config.shared, s.Config.shared
		if seen[config] {
			continue
		}
		seen[config] = true
		for _, either := range []*kubeletconfig.Running{first, config} {
			for field := range *either {
				if (*first)[field] != (*config)[field] {
					differing[field] = true
				}
			}
		}
	}
	return slices.DeleteFunc(slices.Sorted(maps.Keys(differing)), func(field string) bool {
		return kubeletconfig.UnderAny(field, neverCompared...) || !slices.ContainsFunc(nodes, func(s *subject) bool { return s.votesOn(field) })
	})
}

// votesOn leaves out a node that fails a control. It has its finding already, and
// must not make an outlier of a node that passes.
func (s *subject) votesOn(field string) bool {
	return !s.verdict.fails(field) && !s.Config.shared.Overwrote(field) && !s.isTemporary(field)
}

func followsVersion(field string, releases []string) bool {
	return slices.ContainsFunc(releases, func(r string) bool { return kubeletconfig.FollowsVersion(field, releases[0], r) })
}

// likeness is all that may rightly decide one field on a node.
type likeness struct {
	revisions     [2]string
	machineConfig string
	release       string
	machine       machine
}

func (s *subject) likeness(field string, byVersion bool) likeness {
	l := likeness{machineConfig: s.machineConfig}
	if e := s.expected; e.err != nil || e.sets(field) || kubeletconfig.UnderAny(field, e.companions...) {
		l.revisions = [2]string{s.Revision.Name, s.Next.Name}
	}
	if byVersion {
		l.release = s.release
	}
	if kubeletconfig.UnderAny(field, bySize...) {
		l.machine = s.machine
	}
	return l
}

func (l likeness) reasonAgainst(other likeness) Reason {
	switch {
	case l.revisions != other.revisions:
		return ByRevision
	case l.machineConfig != other.machineConfig:
		return ByMachineConfig
	case l.release != other.release:
		return ByVersion
	}
	return BySize
}

// cohort is the nodes that should agree on one field.
type cohort struct {
	likeness
	size int
	// camps are sorted by size, the largest first.
	camps []*camp
}

// camp is the nodes of a cohort whose values mean the same.
type camp struct {
	value, meaning kubeletconfig.Value
	nodes          []*subject
}

func cohortsOf(field string, nodes []*subject, byVersion bool) (cohorts []*cohort) {
	type place struct {
		likeness
		meaning kubeletconfig.Value
	}
	cohortOf, campOf, meanings := map[likeness]*cohort{}, map[place]*camp{}, map[kubeletconfig.Value]kubeletconfig.Value{}
	for _, s := range nodes {
		if !s.votesOn(field) {
			continue
		}
		v := s.Config.get(field)
		if _, known := meanings[v]; !known {
			meanings[v] = kubeletconfig.Meaning(field, v)
		}
		at := place{s.likeness(field, byVersion), meanings[v]}
		c := cohortOf[at.likeness]
		if c == nil {
			c = &cohort{likeness: at.likeness}
			cohortOf[at.likeness], cohorts = c, append(cohorts, c)
		}
		if campOf[at] == nil {
			campOf[at] = &camp{value: v, meaning: at.meaning}
			c.camps = append(c.camps, campOf[at])
		}
		campOf[at].nodes, c.size = append(campOf[at].nodes, s), c.size+1
	}
	for _, c := range cohorts {
		slices.SortStableFunc(c.camps, func(a, b *camp) int { return len(b.nodes) - len(a.nodes) })
	}
	return cohorts
}

// judge blames those outside the majority. With no majority, as between two nodes,
// nothing says who is right, so it names them all.
func (c *cohort) judge(field string) {
	most := c.camps[0]
	tied := 2*len(most.nodes) <= c.size
	for _, odd := range c.camps {
		if odd == most && !tied {
			continue
		}
		f := Finding{Kind: KindOutlier, Field: field, Value: odd.value, tied: tied, Message: field + " is " + show(field, odd.value)}
		if tied {
			f.Message += fmt.Sprintf(", and no value has a majority among %d comparable nodes: %s", c.size, c.tally(field))
		} else {
			f.Expected = most.value
			f.Message += fmt.Sprintf(", but %s on %d of %d comparable nodes", show(field, most.value), len(most.nodes), c.size)
		}
		for _, s := range odd.nodes {
			if !s.expected.sets(field) { // or its revision is the judge
				s.find(f)
			}
		}
	}
}

func (c *cohort) tally(field string) string {
	const shown = 3
	var counts []string
	for _, each := range c.camps[:min(len(c.camps), shown)] {
		counts = append(counts, fmt.Sprintf("%s on %d", show(field, each.value), len(each.nodes)))
	}
	if more := len(c.camps) - shown; more > 0 {
		counts = append(counts, fmt.Sprintf("and %d more", more))
	}
	return strings.Join(counts, ", ")
}
