// Package phrase words what the messages of several packages have in common. It imports only the standard library.
package phrase

import (
	"fmt"
	"strings"
)

// Some lists the first few of many names, and counts the others.
func Some(names []string, shown int) string {
	if len(names) <= shown {
		return strings.Join(names, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(names[:shown], ", "), len(names)-shown)
}

// Clip cuts a text to at most so many bytes, and marks the cut.
func Clip(text string, most int) string {
	if len(text) <= most {
		return text
	}
	return strings.ToValidUTF8(text[:most], "") + "…"
}
