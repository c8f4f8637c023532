package manifest

import (
	"fmt"
	"strings"
	"testing"
)

func aliasBomb() string {
	s := "a0: &a0 [x, x, x, x, x, x, x, x, x]\n"
	for i := 1; i < 12; i++ {
		s += fmt.Sprintf("a%d: &a%[1]d [%s]\n", i, strings.Repeat(fmt.Sprintf("*a%d, ", i-1), 9))
	}
	return s
}

func nested(depth int) string { return strings.Repeat("[", depth) + strings.Repeat("]", depth) }

func TestPastALimitTheFileIsRefused(t *testing.T) {
	for name, c := range map[string]struct{ text, want string }{
		"size":              {clean + "#" + strings.Repeat("x", maxFileBytes), "larger than the limit of 16 MiB"},
		"documents":         {strings.Repeat("---\nkind: A\n", maxDocuments) + "---\n" + clean, "more than the limit of 10000 documents"},
		"broken documents":  {strings.Repeat("---\n[\n", maxDocuments+1), "more than the limit of 10000 documents"},
		"items":             {"kind: List\nitems:\n" + strings.Repeat("- kind: A\n", maxDocuments+1), "more than the limit of 10000 documents"},
		"JSON documents":    {strings.Repeat(`{"kind": "A"}`, maxDocuments+1), "more than the limit of 10000 documents"},
		"values":            {"a: [" + strings.Repeat("1,", maxValues) + "]", "more than the limit of 1000000 lines, commas"},
		"nesting":           {edit("300", nested(maxDepth)), "f.yaml:18: the document is nested deeper than the limit of 100 levels"},
		"endless nesting":   {"a: " + nested(500_000), "exceeded max depth"},
		"JSON nesting":      {`{"a": ` + nested(500_000) + "}", "nested deeper than the limit of 100 levels"},
		"alias in itself":   {"a: &a [*a]\n", "nested deeper than the limit of 100 levels"},
		"aliases":           {aliasBomb(), "f.yaml:6: the file's aliases expand to more than the limit of 4 MiB"},
		"alias of a string": {"a: &a " + strings.Repeat("x", 1<<20) + "\nb: [*a, *a, *a, *a]\n", "aliases expand"},
		"spec":              {edit("net.core.somaxconn", strings.Repeat("x", 1<<20)), "spec: is larger than the limit of 1 MiB"},
	} {
		set := parse(c.text)
		if got := asText(set.Findings); !strings.Contains(got, c.want) || !set.Findings.HasErrors() {
			t.Errorf("%s: got %.300s", name, got)
		}
	}
}

func TestUpToTheLimitsAFileIsRead(t *testing.T) {
	for name, text := range map[string]string{
		"size":      clean + "#" + strings.Repeat("x", maxFileBytes-len(clean)-1),
		"documents": strings.Repeat("---\nkind: A\n", maxDocuments-1) + "---\n" + clean,
		"nesting":   "kind: A\na: " + nested(maxDepth-1) + "\n---\n" + clean,
		"aliases":   "kind: A\na: &a {b: c}\nd: [" + strings.Repeat("*a, ", 10_000) + "]\n---\n" + clean,
	} {
		if set := parse(text); meaning(set.Configs...) != cleanMeaning || len(set.Findings) > 0 {
			t.Errorf("%s: %.300s", name, asText(set.Findings))
		}
	}
}

func TestAFloodOfProblemsIsCutShortAndStillRefuses(t *testing.T) {
	const maxProblems = 100
	var warnings strings.Builder
	for i := range 3 * maxProblems {
		fmt.Fprintf(&warnings, "    kubelet-agent.io/x%d: a\n", i)
	}
	set := parse(edit("  annotations:\n", "  annotations:\n"+warnings.String(), "2Gi", "2Gb"))
	if len(set.Findings) != maxProblems+2 || set.Configs[0].Valid() || !strings.Contains(asText(set.Findings), "200 more problems are not shown") {
		t.Errorf("got %d findings, and valid is %t", len(set.Findings), set.Configs[0].Valid())
	}
}
