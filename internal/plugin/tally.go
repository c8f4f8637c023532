package plugin

import "fmt"

// rank orders the nodes of a check or an audit, the worst first.
type rank int

const (
	rankFindings rank = iota
	rankSilent
	rankWell
)

func rankOf(findings int, well bool) rank {
	switch {
	case findings > 0:
		return rankFindings
	case !well:
		return rankSilent
	}
	return rankWell
}

// tally counts the nodes of each rank.
type tally [rankWell + 1]int

func (t tally) total() string { return count(t[rankFindings]+t[rankSilent]+t[rankWell], "node") }

// breakdown takes the words for the nodes that have findings.
func (t tally) breakdown(withFindings string) string {
	text := fmt.Sprintf("%d with no finding", t[rankWell])
	if t[rankFindings] > 0 {
		text += fmt.Sprintf(", %d %s", t[rankFindings], withFindings)
	}
	if t[rankSilent] > 0 {
		text += fmt.Sprintf(", %d with %s", t[rankSilent], noAnswer)
	}
	return text
}
