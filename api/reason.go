package api

import (
	"strings"
	"unicode"
)

// MaxReasonLength bounds a reason's message, in characters. Kubelet's longest
// start-up errors take about 600.
const MaxReasonLength = 1024

// Reason says why a node is not simply Done. The zero Reason means nothing is wrong.
type Reason struct {
	Code    Code   `json:"code"`
	Message string `json:"message"`
}

// String returns the annotation's form, "Code: one sentence": always one line of
// printable text, of bounded length.
func (r Reason) String() string {
	if r.Code == "" {
		return oneLine(r.Message)
	}
	return string(r.Code) + ": " + oneLine(r.Message)
}

// ParseReason reads [AnnotationReason]. A node wrote it, so it is not trusted:
// the message comes back as one bounded line, and text that does not open with
// something shaped like a code is all message.
func ParseReason(s string) Reason {
	code, message, found := strings.Cut(s, ": ")
	if !found || !isCode(code) {
		return Reason{Message: oneLine(s)}
	}
	return Reason{Code: Code(code), Message: oneLine(message)}
}

func isCode(s string) bool {
	const maxCodeLength = 64
	notLetter := func(r rune) bool { return r > unicode.MaxASCII || !unicode.IsLetter(r) }
	return s != "" && len(s) <= maxCodeLength && !strings.ContainsFunc(s, notLetter)
}

// oneLine folds white space and control characters, a terminal's escapes among
// them, into single spaces, and cuts the result to MaxReasonLength.
func oneLine(s string) string {
	words := strings.FieldsFunc(s, func(r rune) bool { return unicode.IsSpace(r) || !unicode.IsPrint(r) })
	line := []rune(strings.Join(words, " "))
	if len(line) > MaxReasonLength {
		line = append(line[:MaxReasonLength-1], '…')
	}
	return string(line)
}
