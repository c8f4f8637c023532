package kubeletconfig

import (
	"slices"
	"strings"
)

// VerbosityPath is the field of kubelet's that a spec's logLevel becomes.
const VerbosityPath = "logging.verbosity"

// under reports whether path is field, or lies inside it.
func under(path, field string) bool {
	rest, found := strings.CutPrefix(path, field)
	return found && (rest == "" || rest[0] == '.')
}

// UnderAny reports whether path is one of the fields, or lies inside one.
func UnderAny(path string, fields ...string) bool {
	return slices.ContainsFunc(fields, func(field string) bool { return under(path, field) })
}

// UnderFolded is [UnderAny] for one field that a user has typed, in any letter case.
func UnderFolded(path, field string) bool {
	return under(strings.ToLower(path), strings.ToLower(field))
}
