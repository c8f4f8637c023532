package kubeletconfig

import (
	"bytes"
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/kubelet-agent/kubelet-agent/internal/phrase"
)

// object is decoded JSON, with numbers as json.Number. Configs are held this
// way because kubelet's own type can tell neither false from "not set", nor
// keep the fields of a newer kubelet.
type object = map[string]any

// decodeObject returns an empty object for no input, and for null.
func decodeObject(data []byte) (object, error) {
	if len(bytes.TrimSpace(data)) == 0 {
		return object{}, nil
	}
	v, err := decodeJSON(data)
	if err != nil || v == nil {
		return object{}, err
	}
	o, ok := v.(object)
	if !ok {
		return nil, errors.New("it is " + describe(v) + ", where a map belongs")
	}
	return o, nil
}

func decodeJSON(data []byte) (v any, err error) {
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber()
	err = decoder.Decode(&v)
	return v, err
}

func number(n int64) json.Number { return json.Number(strconv.FormatInt(n, 10)) }

// text returns a scalar as a flag or a message would spell it.
func text(v any) string {
	if s, ok := v.(string); ok {
		return s
	}
	return string(valueOf(v))
}

// describe names a value in a message.
func describe(v any) string {
	switch v := v.(type) {
	case nil:
		return "null"
	case object:
		return "a map"
	case []any:
		return "a list"
	case string:
		return strconv.Quote(clip(v))
	default:
		return clip(text(v))
	}
}

func clip(s string) string { return phrase.Clip(s, 80) }

func sortedKeys[V any](m map[string]V) []string { return slices.Sorted(maps.Keys(m)) }

func lookup(o object, keys ...string) any {
	var v any = o
	for _, key := range keys {
		inner, _ := v.(object)
		v = inner[key]
	}
	return v
}

// put sets a value, and makes the maps that lead to it.
func put(o object, keys []string, v any) {
	for _, key := range keys[:len(keys)-1] {
		inner, ok := o[key].(object)
		if !ok {
			inner = object{}
			o[key] = inner
		}
		o = inner
	}
	o[keys[len(keys)-1]] = v
}

// patched merges as kubelet merges a drop-in (RFC 7386): maps by key, null
// removes, all else replaces. The result shares no map with its arguments.
func patched(base object, patches ...object) object {
	result := object{}
	for _, patch := range append([]object{base}, patches...) {
		for key, v := range patch {
			switch v := v.(type) {
			case nil:
				delete(result, key)
			case object:
				below, _ := result[key].(object)
				result[key] = patched(below, v)
			default:
				result[key] = v
			}
		}
	}
	return result
}

// leaf is a scalar or a whole list: the unit of merging and of comparing.
type leaf struct {
	keys  []string
	value any
}

func (l leaf) path() string { return strings.Join(l.keys, ".") }

// leaves flattens an object, in the order of its keys.
func leaves(o object, prefix ...string) []leaf {
	var all []leaf
	for _, key := range sortedKeys(o) {
		keys := append(slices.Clone(prefix), key)
		switch v := o[key].(type) {
		case nil:
		case object:
			all = append(all, leaves(v, keys...)...)
		default:
			all = append(all, leaf{keys, v})
		}
	}
	return all
}

// countValues counts v and all that it holds.
func countValues(v any) int {
	n := 1
	switch v := v.(type) {
	case object:
		for _, inner := range v {
			n += countValues(inner)
		}
	case []any:
		for _, item := range v {
			n += countValues(item)
		}
	}
	return n
}
