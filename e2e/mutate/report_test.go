package mutate

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"
)

// report logs the counts. It fails the test for each failure, and for a campaign that is not complete.
func report(t *testing.T, values []mutation, l *ledger) {
	byVerdict := map[verdict][]string{}
	for _, m := range values {
		v := verdictOn(m, l.Results)
		byVerdict[v] = append(byVerdict[v], m.String())
		switch r := l.Results[m.String()]; v {
		case harmfulReached:
			t.Errorf("%s reached the second node, though %s", m, r.Finding.Harm)
		case harmlessStopped:
			t.Errorf("%s does no harm, but was stopped (%s): %s", m, r.Rollout.StoppedBy, r.Rollout.Message)
		case unconfirmed:
			t.Logf("the refusal of %s is not confirmed: %s", m, unconfirmable[m.field])
		}
	}
	for _, b := range l.HarmfulBatches {
		if !slices.ContainsFunc(b.Values, func(name string) bool { f := l.Results[name].Finding; return f != nil && f.Harm != "" }) {
			t.Errorf("a batch reached the second node, though %s; none of its values is known to do harm alone: %s", b.Harm, b.Values)
		}
	}
	var table strings.Builder
	for _, v := range verdicts {
		fmt.Fprintf(&table, "%5d  %s\n", len(byVerdict[v]), v)
	}
	t.Logf("%d values, after %v:\n%s", len(values), l.Spent.Round(time.Second), &table)
	if left := slices.Concat(byVerdict[notJudged], byVerdict[notRun]); len(left) > 0 {
		t.Errorf("%d values have no verdict; -resume goes on with them: %s", len(left), strings.Join(left, " "))
	}
}

// summary is one line on a value, for whoever follows a campaign.
func summary(m mutation, r result) string {
	line := fmt.Sprintf("%s: %s", m, verdictOn(m, map[string]result{m.String(): r}))
	if r.Rollout.StoppedBy != "" {
		line += fmt.Sprintf(" (%s)", r.Rollout.StoppedBy)
	}
	if r.Finding != nil {
		line += ": " + cmp.Or(r.Finding.Harm, "the node works")
	}
	return line
}
