package kubeletconfig

import (
	"encoding/json"
	"strings"
)

// Value is a field's value as compact JSON. The empty Value means "not set".
type Value string

func valueOf(v any) Value {
	if v == nil {
		return ""
	}
	var b strings.Builder
	encoder := json.NewEncoder(&b)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(v); err != nil {
		panic("kubeletconfig: decoded JSON does not encode: " + err.Error())
	}
	return Value(strings.TrimSuffix(b.String(), "\n"))
}

func (v Value) decode() any {
	// Most values are strings with no escapes or numbers, which need no decoder.
	switch s := string(v); {
	case len(s) > 1 && s[0] == '"' && !strings.Contains(s, `\`):
		return s[1 : len(s)-1]
	case s != "" && s[0] >= '0' && s[0] <= '9':
		return json.Number(s)
	}
	decoded, _ := decodeJSON([]byte(v)) // only the empty Value fails, and is nil
	return decoded
}

// String returns a string without its quotes, and anything else as JSON.
func (v Value) String() string {
	if s, ok := v.decode().(string); ok {
		return s
	}
	return string(v)
}

// MarshalJSON returns the value itself.
func (v Value) MarshalJSON() ([]byte, error) {
	if v == "" {
		return []byte("null"), nil
	}
	return []byte(v), nil
}

// UnmarshalJSON reads what MarshalJSON wrote.
func (v *Value) UnmarshalJSON(data []byte) error {
	decoded, err := decodeJSON(data)
	*v = valueOf(decoded)
	return err
}
