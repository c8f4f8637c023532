package kubeletconfig

import (
	"cmp"
	"fmt"
	"strings"
	"testing"

	"github.com/kubelet-agent/kubelet-agent/internal/dev/reference"
)

func TestTheManualHasTheTable(t *testing.T) {
	const page = "../../docs/fields.md"
	var (
		fields   = "| Field | Takes effect | What it can break | Caught by |\n|---|---|---|---|\n"
		blocking = "| Field | Value | Harm |\n|---|---|---|\n"
		checked  = "| Field | Value | Harm | Check |\n|---|---|---|---|\n"
	)
	for _, row := range Rows() {
		fields += fmt.Sprintf("| `%s` | %s | %s | %s |\n",
			row.Field, row.Timing.Phrase(), cmp.Or(row.Breaks, "Nothing that is known."), cmp.Or(strings.Join(row.Guards.Names(), ", "), "harmless"))
		switch h := row.hazard; {
		case h == nil:
		case h.fails == nil:
			blocking += fmt.Sprintf("| `%s` | %s | %s |\n", row.Field, h.values, h.harm)
		default:
			checked += fmt.Sprintf("| `%s` | %s | %s | %s |\n", row.Field, h.values, h.harm, strings.Trim(fmt.Sprint(h.fails), "[]"))
		}
	}
	reference.CheckPart(t, page, "risks that no check sees", blocking)
	reference.CheckPart(t, page, "risks that a check sees", checked)
	reference.CheckPart(t, page, "fields", fields)
}
