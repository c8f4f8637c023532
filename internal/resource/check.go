package resource

import (
	"fmt"
	"slices"
	"strings"

	"github.com/kubelet-agent/kubelet-agent/internal/kubeletconfig"
)

// checker collects the problems of one object.
type checker struct {
	source   string
	problems kubeletconfig.Problems
}

func newChecker(root value, kind string) *checker {
	return &checker{source: source(kind, root.getFolded("metadata").getFolded("name").str())}
}

func (c *checker) add(severity kubeletconfig.Severity, code kubeletconfig.Code, path, message, hint string) {
	c.problems = append(c.problems, kubeletconfig.Problem{
		Severity: severity, Code: code, Source: c.source, Path: path, Message: message, Hint: hint,
	})
}

func (c *checker) refuse(code kubeletconfig.Code, path, hint, format string, args ...any) {
	c.add(kubeletconfig.Error, code, path, fmt.Sprintf(format, args...), hint)
}

func (c *checker) warn(code kubeletconfig.Code, path, hint, message string) {
	c.add(kubeletconfig.Warning, code, path, message, hint)
}

func (c *checker) result(o Options) kubeletconfig.Problems {
	if o.AllProblems {
		return c.problems
	}
	return c.problems.Truncate()
}

func notJSON(err error) Origin {
	return Origin{Problems: kubeletconfig.Problems{{
		Severity: kubeletconfig.Error, Code: kubeletconfig.CodeInvalidSyntax, Message: "not valid JSON: " + err.Error(),
	}}}
}

// expect reports whether v has the wanted type. It refuses any other type but null.
func (c *checker) expect(path string, v value, want jsonType) bool {
	if v.absent() || v.is(want) {
		return !v.absent()
	}
	code, hint := kubeletconfig.CodeWrongType, ""
	switch want {
	case text:
		code = kubeletconfig.CodeNotAString
	case list:
		code = kubeletconfig.CodeNotAList
	case mapping:
		code = kubeletconfig.CodeNotAMap
	case boolean:
		hint = "write true or false, without quotes"
	}
	c.refuse(code, path, hint, "must be %s, and is %s", want, v.jsonType())
	return false
}

// parents says where the fields belong that are most often misplaced.
var parents = map[string]string{
	"apiVersion": "", "kind": "", "metadata": "", "spec": "",
	"name": "metadata", "labels": "metadata", "annotations": "metadata",
	selectorField: "spec", "kubeletConfig": "spec", "logLevel": "spec", "autoSizingReserved": "spec", "tlsSecurityProfile": "spec",
	"machineConfigSelector": "a pool's spec", "nodeSelector": "a pool's spec", "paused": "a pool's spec", "maxUnavailable": "a pool's spec",
	"matchLabels": "a selector", "matchExpressions": "a selector",
}

// misplaced returns a hint for a key that is known somewhere else, or "".
func misplaced(key string) string {
	parent, known := parents[key]
	switch {
	case known && parent == "":
		return "it belongs at the top level"
	case known:
		return "it belongs directly under " + parent
	case kubeletconfig.IsField(key):
		return "it belongs under spec.kubeletConfig"
	}
	return ""
}

// fields refuses each key of v that is not among the known ones. The API server
// would refuse or drop it, even if only its letter case is wrong.
func (c *checker) fields(path string, v value, known ...string) {
	for _, key := range v.keys() {
		if !slices.Contains(known, key) {
			c.unknownField(path, key, known)
		}
	}
}

func (c *checker) unknownField(path, key string, known []string) {
	const listed = 5 // the fields that people write come first
	code, hint := kubeletconfig.CodeUnknownField, "the fields here include "+strings.Join(known[:min(len(known), listed)], ", ")
	if likely := likelyField(key, known); likely != "" {
		hint = didYouMean(key, likely)
	} else if where := misplaced(key); where != "" {
		code, hint = kubeletconfig.CodeMisplacedField, where
	}
	c.refuse(code, ChildPath(path, key), hint, "unknown field")
}

// likelyField returns the known field of which key is probably a typo, or "".
func likelyField(key string, known []string) string {
	if kubeletconfig.IsField(key) {
		return ""
	}
	return kubeletconfig.Nearest(key, known)
}

func didYouMean(word, name string) string {
	if strings.EqualFold(word, name) {
		return fmt.Sprintf("letter case matters here: write %q", name)
	}
	return fmt.Sprintf("did you mean %q?", name)
}
