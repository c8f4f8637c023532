package kubeletconfig

import (
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// Flag is a flag of the node's command line that hides fields which a revision
// sets. The revision takes effect if the flag is removed, since the overlay's
// files carry whatever else it said, or if Arg follows it.
type Flag struct {
	// Name has no leading dashes: "v", "system-reserved".
	Name string
	// Fields are the paths that it hides.
	Fields []string
	// Arg, such as "--v=4", overrides the flag. It is empty where kubelet would
	// add to the flag's list, or where a value holds more than plain characters:
	// it never holds a space, a quote, a backslash or a dollar sign.
	Arg string
}

// flagValue is the combined value of all uses of one flag on a command line.
type flagValue struct {
	name  string
	keys  []string
	value any // nil if kubelet could not read it either
}

// readFlags picks the flags that have a field out of a command line.
func readFlags(args []string) []flagValue {
	byName := map[string]flagValue{}
	for i := 0; i < len(args); i++ {
		name, given, hasValue := splitFlag(args[i])
		field, known := flagFields[name]
		if !known {
			continue
		}
		keys := strings.Split(field, ".")
		s := schema().at(keys...)
		switch {
		case hasValue:
		case s.kind == boolKind:
			given = "true"
		case i+1 < len(args):
			i++
			given = args[i]
		}
		byName[name] = flagValue{name, keys, accumulate(byName[name].value, readFlag(name, given, s))}
	}
	var flags []flagValue
	for _, name := range sortedKeys(byName) {
		flags = append(flags, byName[name])
	}
	return flags
}

func splitFlag(arg string) (name, value string, hasValue bool) {
	if level, short := strings.CutPrefix(arg, "-v"); short {
		return "v", strings.TrimPrefix(level, "="), level != ""
	}
	if !strings.HasPrefix(arg, "--") {
		return "", "", false
	}
	name, value, hasValue = strings.Cut(arg[2:], "=")
	return strings.ReplaceAll(name, "_", "-"), value, hasValue
}

// accumulate repeats a flag as kubelet does: maps merge, lists grow, and the
// last scalar wins.
func accumulate(earlier, later any) any {
	switch later := later.(type) {
	case object:
		entries, _ := earlier.(object)
		return patched(entries, later)
	case []any:
		items, _ := earlier.([]any)
		return append(items, later...)
	}
	return later
}

func readFlag(name, given string, s *shape) any {
	switch s.kind {
	case mapKind:
		entries := object{}
		for _, entry := range split(given, ",") {
			key, value, _ := strings.Cut(entry, entrySeparator(name))
			entries[strings.TrimSpace(key)] = readFlag(name, strings.TrimSpace(value), s.element)
		}
		return entries
	case listKind:
		return readListFlag(name, given)
	case boolKind:
		if b, err := strconv.ParseBool(given); err == nil {
			return b
		}
	}
	if v, f := convert(given, s); f.severity != Error {
		return v
	}
	return nil
}

func entrySeparator(flag string) string {
	switch flag {
	case "eviction-hard", "eviction-soft":
		return "<"
	case "manifest-url-header":
		return ":"
	}
	return "="
}

func split(s, separator string) []string {
	return slices.DeleteFunc(strings.Split(s, separator), func(part string) bool { return part == "" })
}

func readListFlag(name, given string) []any {
	separator := ","
	if name == "reserved-memory" {
		separator = ";"
	}
	items := []any{}
	for _, item := range split(given, separator) {
		items = append(items, readFlagItem(name, item))
	}
	return items
}

func readFlagItem(name, item string) any {
	integer := &shape{kind: intKind, bits: 32}
	switch name {
	case "register-with-taints": // KEY[=VALUE]:EFFECT
		pair, effect, _ := strings.Cut(item, ":")
		key, value, _ := strings.Cut(pair, "=")
		return object{"key": key, "value": value, "effect": effect}
	case "reserved-memory": // NODE:RESOURCE=AMOUNT,…
		numaNode, limits, _ := strings.Cut(item, ":")
		amounts := &shape{kind: mapKind, element: &shape{kind: quantityKind}}
		return object{"numaNode": readFlag(name, numaNode, integer), "limits": readFlag(name, limits, amounts)}
	case "vmodule": // PATTERN=LEVEL
		pattern, level, _ := strings.Cut(item, "=")
		return object{"filePattern": pattern, "verbosity": readFlag(name, level, integer)}
	}
	return item
}

// mergesWithFiles picks the one map flag that leaves the files' other keys alone.
func (f flagValue) mergesWithFiles() bool { return f.name == "feature-gates" }

func (f flagValue) applyTo(fields object) {
	switch {
	case f.value == nil:
	case f.mergesWithFiles():
		put(fields, f.keys, accumulate(lookup(fields, f.keys...), f.value))
	default:
		put(fields, f.keys, f.value)
	}
}

// hides returns the leaves of a drop-in that the flag would keep from taking effect.
func (f flagValue) hides(dropIn object) []leaf {
	named, _ := f.value.(object)
	return slices.DeleteFunc(leaves(dropIn), func(l leaf) bool {
		if len(l.keys) < len(f.keys) || !slices.Equal(l.keys[:len(f.keys)], f.keys) {
			return true
		}
		return f.mergesWithFiles() && named[l.keys[len(f.keys)]] == nil
	})
}

// plainValue is what can stand in a flag, a unit and an environment file
// without quoting, except for "%", which a unit doubles.
var plainValue = regexp.MustCompile(`^[A-Za-z0-9_./:+%-]*$`)

// override describes the flag, given the leaves that it hides.
func (f flagValue) override(hidden []leaf) Flag {
	flag := Flag{Name: f.name}
	expressible := true
	var parts []string
	for _, l := range hidden {
		flag.Fields = append(flag.Fields, l.path())
		part := flagText(l)
		expressible = expressible && plainValue.MatchString(part) // which no list is
		if len(l.keys) > len(f.keys) {
			key := l.keys[len(f.keys)]
			expressible = expressible && plainValue.MatchString(key)
			part = key + entrySeparator(f.name) + part
		}
		parts = append(parts, part)
	}
	if expressible {
		flag.Arg = "--" + f.name + "=" + strings.Join(parts, ",")
	}
	return flag
}

func flagText(l leaf) string {
	if d, ok := duration(l.value); ok && l.path() == "logging.flushFrequency" {
		return d.String()
	}
	return text(l.value)
}
