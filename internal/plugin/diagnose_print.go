package plugin

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/duration"
)

func (d diagnosis) print(p printer) {
	tint, since := red, ""
	if d.Healthy {
		tint = green
	}
	if !d.Since.IsZero() {
		since = " (for " + age(d.Since) + ")"
	}
	p.linef(tint, "%s: %s%s", d.Node, d.Summary, since)
	for line := range strings.Lines(d.Detail) {
		p.linef(plain, "  %s", strings.ReplaceAll(strings.TrimRight(line, "\r\n"), "\t", "  "))
	}
	reason := d.Reason.String()
	if d.Reason.Message == d.Summary || d.Reason.Message != "" && strings.Contains(d.Detail, d.Reason.Message) {
		reason = string(d.Reason.Code)
	}
	var facts []row
	for _, fact := range [][]string{
		{"State:", string(d.State)}, {"Reason:", reason}, {"Current:", d.Current}, {"Desired:", d.Desired}, {"Next:", d.Next},
	} {
		if fact[1] != "" {
			facts = append(facts, newRow(plain, fact...))
		}
	}
	p.blank()
	p.table(facts)
	if d.NoAnswer != "" {
		p.blank()
		p.linef(yellow, "This is from the Node alone. There was %s from the agent: %s", noAnswer, d.NoAnswer)
	}
	if len(d.Events) > 0 {
		p.blank()
		p.table(eventRows(d.Events))
	}
}

// age allows for a node whose clock is ahead.
func age(t time.Time) string { return duration.HumanDuration(max(0, time.Since(t))) }

func eventRows(events []event) []row {
	rows := []row{newRow(plain, "AGE", "EVENT", "MESSAGE")}
	for _, e := range events {
		tint, when := plain, age(e.Time)
		if e.Warning {
			tint = yellow
		}
		if e.Count > 1 {
			when += fmt.Sprintf(" (x%d)", e.Count)
		}
		rows = append(rows, newRow(tint, when, cmp.Or(string(e.Code), "-"), e.Message))
	}
	return rows
}
