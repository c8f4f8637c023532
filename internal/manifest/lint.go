package manifest

import (
	"fmt"
	"regexp"
	"strings"
	"unicode/utf8"

	"github.com/kubelet-agent/kubelet-agent/api"
	"github.com/kubelet-agent/kubelet-agent/internal/kubeletconfig"
	"github.com/kubelet-agent/kubelet-agent/internal/resource"
)

// lint returns all the problems of an object in a file: the mistakes in how it
// was written, and then those that package resource found in what it means.
func lint(root *value, source string, parsed kubeletconfig.Problems) kubeletconfig.Problems {
	l := linter{source: source, unreadable: map[string]bool{}}
	l.walk("", root)
	for _, p := range parsed {
		l.add(p)
	}
	problems := l.problems.Truncate()
	for i := range problems {
		problems[i].Hint = fileHint(problems[i], root)
	}
	return problems
}

// linter collects the problems of one object.
type linter struct {
	source   string
	problems kubeletconfig.Problems
	// unreadable holds, in lower case, the paths whose text is not yet a value.
	// Any other problem at or below one is a consequence, and is not reported.
	unreadable map[string]bool
}

func (l *linter) add(p kubeletconfig.Problem) {
	path := strings.ToLower(p.Path)
	for end := len(path); end > 0; end = strings.LastIndexAny(path[:end], ".[") {
		if l.unreadable[path[:end]] {
			return
		}
	}
	p.Source = l.source
	l.problems = append(l.problems, p)
}

func (l *linter) refuseUnreadable(code kubeletconfig.Code, path, message, hint string) {
	l.add(kubeletconfig.Problem{Severity: kubeletconfig.Error, Code: code, Path: path, Message: message, Hint: hint})
	l.unreadable[strings.ToLower(path)] = true
}

var (
	placeholder = regexp.MustCompile(`\$?\{\{.*?\}\}|\{%.*?%\}|<%.*?%>|\$\{.*?\}|\$\(\w+\)|\$[A-Z_][A-Z0-9_]+|^\$\w+$` +
		`|<[A-Za-z][\w ./|:-]*>|^(%[A-Z_]+%|@[A-Z_]+@|__[A-Z_]+__|\{\w+\}|(CHANGE|REPLACE)[_-]?ME)$`)
	callout = regexp.MustCompile(`(^|\s)(<\d+>|\(\d+\))$`)
	octal   = regexp.MustCompile(`^[-+]?0+[1-7][0-7]+$`)
)

// walk checks how v and everything below it were written, whatever they mean.
func (l *linter) walk(path string, v *value) {
	switch {
	case v.template:
		l.refuseUnreadable(kubeletconfig.CodeUnfilledPlaceholder, path, v.text+" is an unfilled placeholder", renderHint)
	case v.shape == text && !freeText(path):
		l.checkText(path, v.text)
	case v.shape == number && octal.MatchString(v.written):
		l.add(kubeletconfig.Problem{
			Severity: kubeletconfig.Warning, Code: kubeletconfig.CodeOctalNumber, Path: path,
			Message: fmt.Sprintf("%s is octal, and means %s", v.written, v.text), Hint: "remove the leading zero",
		})
	}
	for i, each := range v.items {
		l.walk(resource.ItemPath(path, i), each)
	}
	for _, m := range v.members {
		at := resource.ChildPath(path, m.key)
		if m.repeats > 0 {
			l.add(kubeletconfig.Problem{
				Severity: kubeletconfig.Error, Code: kubeletconfig.CodeDuplicateKey, Path: at,
				Message: fmt.Sprintf("the key is given twice, here and on line %d", m.repeats), Hint: repeatHint(path, m.key),
			})
		}
		if at != "status" && at != "metadata.managedFields" {
			l.checkKey(at, m.key)
			l.walk(at, m.value)
		}
	}
}

// freeText reports whether the path is an annotation that may hold anything:
// another tool's, or the user name that the webhook stamped on a dumped object.
func freeText(path string) bool {
	key, isAnnotation := strings.CutPrefix(path, "metadata.annotations.")
	return isAnnotation && (key == api.AnnotationChangedBy || !strings.HasPrefix(key, api.Group+"/"))
}

func (l *linter) checkKey(path, key string) {
	switch directive, _, _ := strings.Cut(key, "/"); directive {
	case "$patch", "$retainKeys", "$setElementOrder", "$deleteFromPrimitiveList":
		l.refuseUnreadable(kubeletconfig.CodeUnknownField, path, "is a directive of a kustomize patch, and no field", kustomizeHint)
	default:
		l.checkText(path, key)
	}
}

func (l *linter) checkText(path, s string) {
	if !strings.ContainsAny(s, "{<$%@_(“”‘’„\ufffd") && !strings.HasSuffix(s, "ME") {
		return // nearly every string ends here, and skips the slow patterns
	}
	if found := placeholder.FindString(s); found != "" {
		l.refuseUnreadable(kubeletconfig.CodeUnfilledPlaceholder, path, found+" is an unfilled placeholder", "fill it in, or "+renderHint)
	} else if found := callout.FindString(s); found != "" {
		l.refuseUnreadable(kubeletconfig.CodePastedText, path, strings.TrimSpace(found)+" is a callout mark from a manual", "remove it")
	} else if strings.IndexAny(s, "“”‘’„") == 0 {
		l.refuseUnreadable(kubeletconfig.CodePastedText, path, s+" has typographic quotes", `use straight ones: "`)
	} else if strings.ContainsRune(s, utf8.RuneError) { // kubectl would send this in place of the byte
		l.refuseUnreadable(kubeletconfig.CodeInvalidEncoding, path, "holds a byte that is not UTF-8", encodingHint)
	}
}
