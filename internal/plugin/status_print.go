package plugin

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/kubelet-agent/kubelet-agent/api"
)

func (f overview) print(p printer) {
	rows := []row{newRow(plain, "POOL", "PHASE", "UPDATED", "UNAVAILABLE", "DEGRADED", "REVISION", "MAX-UNAVAILABLE")}
	for _, s := range f.Pools {
		rows = append(rows, newRow(s.colour(), s.Name, string(s.Phase), fmt.Sprintf("%d/%d", s.Counts.Updated, s.Counts.Nodes),
			fmt.Sprint(s.Counts.Unavailable), fmt.Sprint(s.Counts.Degraded), shortRevision(s.Target), fmt.Sprint(s.Counts.MaxUnavailable)))
	}
	p.table(rows)
	if len(f.Nodes) > 0 {
		p.blank()
		rows = []row{newRow(plain, "NODE", "POOL", "READY", "STATE", "CURRENT", "DESIRED", "REASON")}
		for _, n := range f.Nodes {
			rows = append(rows, n.row())
		}
		p.table(rows)
	}
	if notes := f.notes(); len(notes) > 0 {
		p.blank()
		p.table(notes)
	}
}

func (s poolStatus) colour() colour {
	switch {
	case s.failed():
		return red
	case s.updated():
		return green
	}
	return yellow
}

func (n nodeStatus) row() row {
	tint, ready := plain, "True"
	if !n.Ready {
		ready = "False"
	}
	if !n.Ready || n.State == api.StateDegraded {
		tint = red
	}
	return newRow(tint, n.Name, cmp.Or(strings.Join(n.Pools, ","), "-"), ready, cmp.Or(string(n.State), "NoAgent"),
		shortRevision(n.Current), shortRevision(n.Desired), string(n.Reason.Code))
}

func (f overview) notes() (rows []row) {
	note := func(c colour, format string, args ...any) {
		rows = append(rows, newRow(c, fmt.Sprintf(format, args...)))
	}
	for _, s := range f.Pools {
		if !s.updated() || s.failed() || s.Pinned != "" {
			note(s.colour(), "%s: %s", s.Name, s.Message)
		}
		for _, n := range s.Notes {
			if !strings.Contains(s.Message, n.Message) {
				note(plain, "%s: %s", s.Name, n)
			}
		}
		if s.MoreNotes > 0 {
			note(plain, "%s: and %d more nodes", s.Name, s.MoreNotes)
		}
	}
	for _, n := range f.Nodes {
		if summary := n.LogLevel.Summary(); summary != "" {
			note(yellow, "node %s: %s", n.Name, summary)
		}
	}
	for _, text := range f.Notes {
		note(yellow, "warning: %s", text)
	}
	return rows
}

// shortRevision keeps as much of the hash as it takes to tell revisions apart.
func shortRevision(name string) string {
	const digits = 8
	switch hash := name[strings.LastIndex(name, "-")+1:]; {
	case name == "":
		return "-"
	case api.IsEmptyRevisionName(name):
		return "(empty)"
	default:
		return hash[:min(len(hash), digits)]
	}
}
