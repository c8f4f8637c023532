package resource

import (
	"encoding/json"
	"maps"
	"slices"
	"strconv"
	"strings"

	utiljson "k8s.io/apimachinery/pkg/util/json"
)

// value is a part of an object, decoded as the API server decodes it. A Go
// struct would lose the misspelt fields and stop at the first wrong type, and
// all of those have to be reported. The zero value is null or absent.
type value struct{ decoded any }

func decode(data []byte) (value, error) {
	var v value
	err := utiljson.Unmarshal(data, &v.decoded)
	return v, err
}

func (v value) encode() []byte {
	data, _ := json.Marshal(v.decoded) // what was decoded from JSON always encodes
	return data
}

// jsonType is a type's name as messages use it.
type jsonType string

const (
	null    jsonType = "empty"
	boolean jsonType = "a boolean"
	number  jsonType = "a number"
	text    jsonType = "a string"
	list    jsonType = "a list"
	mapping jsonType = "a map"
)

func (v value) jsonType() jsonType {
	switch v.decoded.(type) {
	case nil:
		return null
	case bool:
		return boolean
	case string:
		return text
	case []any:
		return list
	case map[string]any:
		return mapping
	default:
		return number
	}
}

func (v value) is(t jsonType) bool { return v.jsonType() == t }

func (v value) absent() bool { return v.decoded == nil }

// blank reports whether the value is absent or the empty string.
func (v value) blank() bool { return v.absent() || v.is(text) && v.str() == "" }

// str returns a string's content, and "" for any other type.
func (v value) str() string {
	s, _ := v.decoded.(string)
	return s
}

func (v value) items() []value {
	decoded, _ := v.decoded.([]any)
	items := make([]value, len(decoded))
	for i := range decoded {
		items[i] = value{decoded[i]}
	}
	return items
}

// keys returns a map's keys, sorted.
func (v value) keys() []string {
	members, _ := v.decoded.(map[string]any)
	keys := slices.AppendSeq(make([]string, 0, len(members)), maps.Keys(members))
	slices.Sort(keys)
	return keys
}

func (v value) get(key string) value {
	members, _ := v.decoded.(map[string]any)
	return value{members[key]}
}

// getFolded also finds a key in the wrong letter case. Such a key is refused,
// but its content can still be checked in the same run.
func (v value) getFolded(key string) value {
	if exact := v.get(key); !exact.absent() {
		return exact
	}
	for _, other := range v.keys() {
		if strings.EqualFold(other, key) {
			return v.get(other)
		}
	}
	return value{}
}

// ChildPath returns the path of a map's key, as a problem spells it.
func ChildPath(path, key string) string {
	if path == "" {
		return key
	}
	return path + "." + key
}

// ItemPath returns the path of a list's item, as a problem spells it.
func ItemPath(path string, i int) string { return path + "[" + strconv.Itoa(i) + "]" }
