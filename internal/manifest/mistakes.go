package manifest

import (
	"regexp"
	"sort"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/kubelet-agent/kubelet-agent/internal/kubeletconfig"
)

var parserError = regexp.MustCompile(`(?s)^(?:yaml: )?(?:line (\d+): )?(.*)`)

func splitError(err error) (line int, message string) {
	parts := parserError.FindStringSubmatch(err.Error())
	line, _ = strconv.Atoi(parts[1]) // 0 if it names none
	return line, parts[2]
}

// faultyLine returns the first line up to which the text fails in the same way as
// the whole. The parser itself often names the start of the enclosing block.
func (s section) faultyLine(lines []string, err error) int {
	const maxSearchedBytes = 256 << 10 // the search parses the text a dozen times
	line, message := splitError(err)
	if len(s.text) <= maxSearchedBytes {
		line = 1 + sort.Search(len(lines), func(i int) bool {
			_, err := parseYAML(strings.Join(lines[:i+1], "\n") + "\n")
			return err != nil && strings.HasSuffix(err.Error(), message)
		})
	}
	return min(max(line, 1), len(lines))
}

// commonMistakes are the usual reasons for which a document does not parse, as they show on a line.
var commonMistakes = []struct {
	pattern       *regexp.Regexp
	anywhere      bool // else only on the faulty line, or the one before
	code          kubeletconfig.Code
	message, hint string
}{
	{regexp.MustCompile(`\x1b\[`), false,
		kubeletconfig.CodePastedText, "the line holds a terminal's escape codes", "save the output again without colour"},
	{regexp.MustCompile(`[\x00-\x08\x0b\x0c\x0e-\x1f]`), false,
		kubeletconfig.CodeInvalidEncoding, "the line is not text", "kubectl reads only UTF-8, or UTF-16 with a byte order mark"},
	{regexp.MustCompile(`^\x{feff}`), false,
		kubeletconfig.CodeInvalidEncoding, strayMark, strayMarkHint},
	{regexp.MustCompile(`^%(YAML|TAG) `), true,
		kubeletconfig.CodeInvalidSyntax, "the line is a YAML directive, which kubectl cannot read", "remove it"},
	{regexp.MustCompile(`^(<{7}|={7}|>{7})( |$)`), true,
		kubeletconfig.CodeInvalidSyntax, "the line is the mark of a merge conflict", "resolve the conflict"},
	{regexp.MustCompile(`^([^#"']*(\{\{|<%)|\s*\{[%#])`), true,
		kubeletconfig.CodeUnfilledPlaceholder, "the line is part of an unrendered template", renderHint},
	{regexp.MustCompile("^\\s*(```|~~~)"), true,
		kubeletconfig.CodePastedText, "the line is a Markdown fence", "keep only the YAML"},
	{regexp.MustCompile(`^(\$ |(cat|oc|kubectl) .*<<|EOF\s*$)`), true,
		kubeletconfig.CodePastedText, "the line belongs to a shell command", "keep only the YAML"},
	{regexp.MustCompile(`^\s*/[/*]`), true,
		kubeletconfig.CodeInvalidSyntax, "the line is a comment of a kind that neither YAML nor JSON has", "remove it"},
	{regexp.MustCompile(`[:"'\]]\s+(<\d+>|\(\d+\))\s*$`), true,
		kubeletconfig.CodePastedText, "the line ends in a callout mark from a manual", "remove it"},
	{regexp.MustCompile(`^ *\t`), false,
		kubeletconfig.CodeInvalidSyntax, "the line is indented with a tab", "YAML allows only spaces there"},
	{regexp.MustCompile(`^\s*(\$\{.*\}|\$\w+)\s*$`), false,
		kubeletconfig.CodeUnfilledPlaceholder, "the line is an unfilled placeholder", renderHint},
	{regexp.MustCompile(`^\s*(\.\.\.|…)\s*$`), false,
		kubeletconfig.CodePastedText, "the dots stand for something that was left out", "remove the line"},
	{regexp.MustCompile(`^(--|-{4,}|\s+---|[–—]-*)\s*$`), false,
		kubeletconfig.CodeInvalidSyntax, notASeparator, separatorHint},
	{regexp.MustCompile(`^\s*[\w./-]+:[^\s/]\S*\s*$`), false,
		kubeletconfig.CodeInvalidSyntax, "a space is missing after the colon", `write "key: value"`},
	{regexp.MustCompile(`^\s*[\w./-]+\s*=[^:]*$`), false,
		kubeletconfig.CodeInvalidSyntax, "the line has = where a colon belongs", `write "key: value"`},
}

// explain turns the parser's complaint into the mistake that was made.
func (s section) explain(err error) *fault {
	_, message := splitError(err)
	lines := strings.Split(strings.TrimSuffix(s.text, "\n"), "\n")
	line := s.faultyLine(lines, err)
	if !utf8.ValidString(lines[line-1]) {
		return faultf(kubeletconfig.CodeInvalidEncoding, line, encodingHint, "the line is not text")
	}
	for _, mistake := range commonMistakes {
		first, last := max(line-1, 1), line
		if mistake.anywhere {
			first, last = 1, len(lines)
		}
		for n := first; n <= last; n++ {
			if mistake.pattern.MatchString(lines[n-1]) {
				return &fault{code: mistake.code, line: n, message: mistake.message, hint: mistake.hint}
			}
		}
	}
	return faultf(kubeletconfig.CodeInvalidSyntax, line, syntaxHint(message), "not valid YAML: %s", message)
}

// syntaxHint goes by the wording of the parser, whose errors have no types. Only the hint depends on it.
func syntaxHint(message string) string {
	switch {
	case strings.Contains(message, "unknown anchor"):
		return "quote a value that begins with *, or define the anchor earlier in the same document"
	case strings.Contains(message, "end of stream"), strings.Contains(message, "document indicator"):
		return "a quote is left open"
	case strings.Contains(message, "expected ','"), strings.Contains(message, "node content"):
		return "a bracket is left open, or a comma is missing"
	case strings.Contains(message, "cannot start any token"), strings.Contains(message, "alphabetic or numeric"):
		return "quote the value"
	case strings.Contains(message, "escape"):
		return "use single quotes around a backslash"
	default:
		return "check the indentation, colons and quotes of this line and the one before"
	}
}
