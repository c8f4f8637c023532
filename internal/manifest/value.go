package manifest

import (
	"encoding/json"
	"strconv"
	"strings"
)

type shape int

const (
	null shape = iota
	boolean
	number
	text
	list
	mapping
)

func (s shape) String() string {
	return [...]string{"empty", "a boolean", "a number", "a string", "a list", "a map"}[s]
}

// value is a JSON value that remembers how and where it was written. A nil
// value is one that is absent.
type value struct {
	shape   shape
	line    int
	text    string // a string's content, or the JSON of another scalar
	written string // a scalar as it stands in the file, without quotes
	// template marks what only a template engine can read, such as an unquoted {{ x }}.
	template bool
	items    []*value
	members  []member
}

// member is one key of a map.
type member struct {
	key   string
	line  int
	value *value
	// repeats is the line on which the same key was given before, or 0.
	repeats int
}

func (v *value) is(s shape) bool { return v != nil && v.shape == s }

func (v *value) absent() bool { return v == nil || v.shape == null }

// get returns the value of a map's key. As for kubectl, the last of equal keys counts.
func (v *value) get(key string) *value {
	if v == nil {
		return nil
	}
	for i := len(v.members) - 1; i >= 0; i-- {
		if v.members[i].key == key {
			return v.members[i].value
		}
	}
	return nil
}

// getFolded is get for a key that may be in the wrong letter case.
func (v *value) getFolded(key string) *value {
	if exact := v.get(key); exact != nil || v == nil {
		return exact
	}
	for _, m := range v.members {
		if strings.EqualFold(m.key, key) {
			return m.value
		}
	}
	return nil
}

// str returns a string's content, and "" for anything else.
func (v *value) str() string {
	if !v.is(text) {
		return ""
	}
	return v.text
}

// find returns the value and the line of as much of the path as exists. Keys may
// hold dots themselves, and the path may spell them in their proper letter case.
func (v *value) find(path string) (found *value, line int) {
	for path != "" {
		next, at, rest := v.step(path)
		if next == nil {
			break
		}
		v, line, path = next, at, strings.TrimPrefix(rest, ".")
	}
	return v, line
}

func (v *value) lineOf(path string) int {
	_, line := v.find(path)
	return line
}

func (v *value) step(path string) (next *value, line int, rest string) {
	if v.shape == list {
		index, rest, _ := strings.Cut(strings.TrimPrefix(path, "["), "]")
		if i, err := strconv.Atoi(index); err == nil && i >= 0 && i < len(v.items) {
			return v.items[i], v.items[i].line, rest
		}
		return nil, 0, ""
	}
	best := -1
	for _, m := range v.members {
		n := len(m.key)
		if n > len(path) || !strings.EqualFold(path[:n], m.key) || n < len(path) && path[n] != '.' && path[n] != '[' {
			continue
		}
		score := 2 * n // the longest key, and of those the one spelt as in the path
		if path[:n] == m.key {
			score++
		}
		if score >= best {
			best, next, line, rest = score, m.value, m.line, path[n:]
		}
	}
	return next, line, rest
}

// appendJSON keeps the order of the keys, and of equal keys the last.
func (v *value) appendJSON(b []byte) []byte {
	switch v.shape {
	case text:
		return appendString(b, v.text)
	case list:
		b = append(b, '[')
		for _, item := range v.items {
			b = append(item.appendJSON(b), ',')
		}
		return closeJSON(b, ']')
	case mapping:
		last := make(map[string]*value, len(v.members))
		for _, m := range v.members {
			last[m.key] = m.value
		}
		b = append(b, '{')
		for _, m := range v.members {
			if m.repeats == 0 {
				b = append(last[m.key].appendJSON(append(appendString(b, m.key), ':')), ',')
			}
		}
		return closeJSON(b, '}')
	default:
		return append(b, v.text...)
	}
}

func appendString(b []byte, s string) []byte {
	quoted, _ := json.Marshal(s) // no string fails
	return append(b, quoted...)
}

func closeJSON(b []byte, bracket byte) []byte {
	if b[len(b)-1] == ',' {
		b = b[:len(b)-1]
	}
	return append(b, bracket)
}
