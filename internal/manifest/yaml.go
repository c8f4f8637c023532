package manifest

import (
	"errors"
	"io"
	"iter"
	"regexp"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/kubelet-agent/kubelet-agent/internal/kubeletconfig"
	"github.com/kubelet-agent/kubelet-agent/internal/resource"
)

// section is the text of one document. Each is parsed alone, as kubectl does
// it, so that a mistake in one hides nothing in the next.
type section struct {
	text   string
	offset int // the number of lines before it
}

// separator matches the only lines at which kubectl splits a file.
var separator = regexp.MustCompile(`^---\s*(#|$)`)

func sections(s string) iter.Seq[section] {
	return func(yield func(section) bool) {
		var start, end, offset, lines int
		for line := range strings.Lines(s) {
			next := end + len(line)
			lines++
			// As in kubectl, a separator with nothing before it stays in its section.
			if end > start && strings.HasPrefix(line, "---") && separator.MatchString(line) {
				if !yield(section{s[start:end], offset}) {
					return
				}
				start, offset = next, lines
			}
			end = next
		}
		yield(section{s[start:], offset})
	}
}

func parseYAML(s string) (documents []*yaml.Node, err error) {
	decoder := yaml.NewDecoder(strings.NewReader(s))
	for {
		var document yaml.Node
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			return documents, nil
		} else if err != nil {
			return nil, err
		}
		documents = append(documents, document.Content...)
	}
}

// parse returns nodes whose lines count from the start of the section.
func (s section) parse() ([]*yaml.Node, *fault) {
	documents, err := parseYAML(s.text)
	bad := s.specialSpace(err != nil)
	switch {
	case bad != nil:
	case err != nil:
		bad = s.explain(err)
	default:
		bad = s.unreadByKubectl(documents)
	}
	if bad != nil {
		bad.line += s.offset
		return nil, bad
	}
	return documents, nil
}

// unreadByKubectl finds valid YAML that kubectl refuses or silently leaves out.
func (s section) unreadByKubectl(documents []*yaml.Node) *fault {
	line := 0
	for text := range strings.Lines(s.text) {
		line++
		switch {
		case strings.HasPrefix(text, "---") && !separator.MatchString(text):
			return faultf(kubeletconfig.CodeInvalidSyntax, line, separatorHint, notASeparator)
		case line > 1 && strings.HasPrefix(text, "\ufeff"):
			return faultf(kubeletconfig.CodeInvalidEncoding, line, strayMarkHint, strayMark)
		}
	}
	if len(documents) > 1 {
		return faultf(kubeletconfig.CodeInvalidSyntax, documents[1].Line, "end each line with LF or CRLF", "kubectl would ignore this document")
	}
	return nil
}

const (
	notASeparator = "the line does not separate documents"
	separatorHint = "write exactly --- on a line of its own"
	strayMark     = "the line begins with a byte order mark"
	strayMarkHint = "remove it: it is left over from joining files"
)

var specialIndent = regexp.MustCompile(`(?m)^(?:[ \t-]*|[^#\n"']*:)([\x{a0}\x{2000}-\x{200b}\x{202f}\x{3000}])`)

// specialSpace finds the spaces that come with text copied from a web page. YAML
// takes them for letters, so a document may even parse, with the wrong shape.
func (s section) specialSpace(broken bool) *fault {
	if !strings.ContainsAny(s.text, "\u00a0\u2002\u2003\u2007\u2009\u200b\u202f\u3000") {
		return nil
	}
	known := strings.Contains(s.text, resource.KindKubeletConfig) || strings.Contains(s.text, resource.KindPool)
	at := specialIndent.FindStringSubmatchIndex(s.text)
	if at == nil || !broken && !known {
		return nil
	}
	return faultf(kubeletconfig.CodePastedText, 1+strings.Count(s.text[:at[2]], "\n"), "replace each with a plain space",
		"the line holds a non-breaking or other special space (%U)", []rune(s.text[at[2]:at[3]])[0])
}
