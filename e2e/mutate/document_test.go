package mutate

import (
	"encoding/json"
	"fmt"
	"strconv"
	"time"
)

// document is any JSON value, in its compact form. The empty one is absent.
type document string

func quoted(s string) document { return document(strconv.Quote(s)) }

// members returns nothing for a document that is not an object.
func (d document) members() map[string]json.RawMessage {
	var members map[string]json.RawMessage
	if json.Unmarshal([]byte(d), &members) != nil || members == nil {
		return map[string]json.RawMessage{}
	}
	return members
}

// at descends through objects.
func (d document) at(keys ...string) document {
	for _, key := range keys {
		d = document(d.members()[key])
	}
	return d
}

// with returns a copy that has the value under those keys.
func (d document) with(keys []string, value document) document {
	if len(keys) == 0 {
		return value
	}
	members := d.members()
	members[keys[0]] = json.RawMessage(d.at(keys[0]).with(keys[1:], value))
	encoded, err := json.Marshal(members)
	if err != nil {
		panic(fmt.Sprintf("%s is not JSON: %v", value, err)) // a typo in this package's tables
	}
	return document(encoded)
}

// text returns a string without its quotes, and any other value as it is.
func (d document) text() string {
	if s, err := strconv.Unquote(string(d)); err == nil {
		return s
	}
	return string(d)
}

// equals takes "1m0s" and "60s" for the same value.
func (d document) equals(other document) bool {
	a, errA := time.ParseDuration(d.text())
	b, errB := time.ParseDuration(other.text())
	return d == other || errA == nil && errB == nil && a == b
}
