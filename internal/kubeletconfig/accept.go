package kubeletconfig

import (
	"slices"
	"strings"
	"sync"
	"unicode"
)

// Acceptance holds the fields that a config's accept-risk annotation lists.
type Acceptance []string

// ParseAcceptance reads the annotation. It takes commas or white space between the
// fields, and a field's path as a warning prints it.
func ParseAcceptance(annotation string) Acceptance {
	names := strings.FieldsFunc(annotation, func(r rune) bool { return r == ',' || unicode.IsSpace(r) })
	for i, name := range names {
		names[i] = strings.TrimPrefix(strings.TrimPrefix(name, "spec."), keyKubeletConfig+".")
	}
	return names
}

// Covers reports whether the field, or a parent of it, is listed. As in a spec,
// the letter case does not matter.
func (a Acceptance) Covers(field string) bool {
	return slices.ContainsFunc(a, func(name string) bool { return UnderFolded(field, name) })
}

// Check warns of the names that are no field, and so accept nothing. The
// problems get that source and path.
func (a Acceptance) Check(source, path string) Problems {
	var problems Problems
	for _, name := range a {
		if len(problems) > maxProblems {
			break // no more would be shown, and the search for a likely name is slow
		}
		if !namesField(name) {
			f := warn(CodeUnknownField, "%s is not a field, so it accepts nothing", describe(name)).
				withHint("list fields by their whole path, with commas between")
			problems = append(problems, f.withSuggestion(likelyPath(name)).at(source, path))
		}
	}
	return problems
}

// fieldPaths are the fields of the table, and the structs that hold them.
var fieldPaths = sync.OnceValue(func() []string {
	var paths []string
	for _, row := range table {
		for end := len(row.Field); end > 0; end = strings.LastIndexByte(row.Field[:end], '.') {
			paths = append(paths, row.Field[:end])
		}
	}
	slices.Sort(paths)
	return slices.Compact(paths)
})

func namesField(name string) bool {
	if row, found := RowOf(name); found {
		if s := schema().fields[row.Field]; s != nil && s.kind == mapKind {
			return true // also with one of its keys
		}
	}
	return slices.ContainsFunc(fieldPaths(), func(path string) bool { return strings.EqualFold(path, name) })
}

// likelyPath returns the field for a flag's name, the end of a path or a typo, or "".
func likelyPath(name string) string {
	if field := flagFields[strings.TrimLeft(name, "-")]; field != "" {
		return field
	}
	for _, path := range fieldPaths() {
		if strings.HasSuffix(path, "."+name) {
			return path
		}
	}
	return Nearest(name, fieldPaths())
}
