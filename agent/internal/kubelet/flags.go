package kubelet

import (
	"slices"
	"strings"
)

// FlagValues returns each value of one of kubelet's flags that take one. Kubelet goes by the last.
func (l Layout) FlagValues(name string) (values []string) {
	for i, arg := range l.Args {
		key, inline, hasValue := strings.Cut(arg, "=")
		switch {
		case strings.ReplaceAll(key, "_", "-") != "--"+name:
		case hasValue:
			values = append(values, inline)
		case i+1 < len(l.Args):
			values = append(values, l.Args[i+1])
		}
	}
	return values
}

func (l Layout) flagOr(name, otherwise string) string {
	if values := l.FlagValues(name); values != nil {
		return values[len(values)-1]
	}
	return otherwise
}

// Flag returns the last of a flag's values, or "".
func (l Layout) Flag(name string) string { return l.flagOr(name, "") }

// FlagNames returns the long flags of a command line, in order and without their dashes.
func FlagNames(args []string) (names []string) {
	for _, arg := range args {
		if flag, isLong := strings.CutPrefix(arg, "--"); isLong && flag != "" {
			name, _, _ := strings.Cut(flag, "=")
			names = append(names, strings.ReplaceAll(name, "_", "-"))
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}
