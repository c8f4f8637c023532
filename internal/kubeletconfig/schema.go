package kubeletconfig

import (
	"encoding/json"
	"reflect"
	"strings"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	logsv1 "k8s.io/component-base/logs/api/v1"
	kubeletv1beta1 "k8s.io/kubelet/config/v1beta1"
)

const (
	configAPIVersion = "kubelet.config.k8s.io/v1beta1"
	configKind       = "KubeletConfiguration"
)

type kind int

const (
	structKind kind = iota
	mapKind
	listKind
	stringKind
	boolKind
	intKind
	floatKind
	durationKind
	nanosKind // a duration, or a number of nanoseconds
	quantityKind
)

// shape is what a field may hold. The nil shape is that of an unknown field.
type shape struct {
	kind kind
	// pointer says that kubelet tells this field's zero from its absence.
	pointer bool
	bits    int               // of an integer
	fields  map[string]*shape // of a struct
	names   []string          // of fields, sorted
	element *shape            // of a map or list
}

// schema is the shape of kubelet's config, read from kubelet's own type.
var schema = sync.OnceValue(func() *shape {
	return shapeOf(reflect.TypeFor[kubeletv1beta1.KubeletConfiguration]())
})

// IsField reports whether kubelet's config has a top-level field of that name.
func IsField(name string) bool {
	return schema().fields[name] != nil && name != "apiVersion" && name != "kind"
}

func shapeOf(t reflect.Type) *shape {
	switch t {
	case reflect.TypeFor[metav1.Duration]():
		return &shape{kind: durationKind}
	case reflect.TypeFor[logsv1.TimeOrMetaDuration]():
		return &shape{kind: nanosKind}
	case reflect.TypeFor[resource.Quantity](), reflect.TypeFor[resource.QuantityValue]():
		return &shape{kind: quantityKind}
	case reflect.TypeFor[metav1.Time]():
		return &shape{kind: stringKind}
	}
	switch t.Kind() {
	case reflect.Pointer:
		s := shapeOf(t.Elem())
		s.pointer = true
		return s
	case reflect.Struct:
		s := &shape{kind: structKind, fields: map[string]*shape{}}
		for _, field := range reflect.VisibleFields(t) {
			if name, _, _ := strings.Cut(field.Tag.Get("json"), ","); name != "" {
				s.fields[name] = shapeOf(field.Type)
			}
		}
		s.names = sortedKeys(s.fields)
		return s
	case reflect.Map:
		element := shapeOf(t.Elem())
		element.pointer = true // an entry that is zero is still an entry
		return &shape{kind: mapKind, element: element}
	case reflect.Slice:
		return &shape{kind: listKind, element: shapeOf(t.Elem())}
	case reflect.String:
		return &shape{kind: stringKind}
	case reflect.Bool:
		return &shape{kind: boolKind}
	case reflect.Int32, reflect.Int64, reflect.Uint32:
		return &shape{kind: intKind, bits: t.Bits()}
	case reflect.Float64:
		return &shape{kind: floatKind}
	}
	panic("kubeletconfig: no shape for " + t.String())
}

// at descends through structs and maps.
func (s *shape) at(keys ...string) *shape {
	for _, key := range keys {
		switch {
		case s == nil:
			return nil
		case s.kind == mapKind:
			s = s.element
		default:
			s = s.fields[key]
		}
	}
	return s
}

// find returns the path of the first nested field of that name, or "".
func (s *shape) find(name string) string {
	for _, parent := range s.names {
		inner := s.fields[parent]
		if inner.fields[name] != nil {
			return parent + "." + name
		}
		if path := inner.find(name); path != "" {
			return parent + "." + path
		}
	}
	return ""
}

// absent reports whether kubelet reads the scalar v as if it were not there.
func (s *shape) absent(v any) bool {
	return s != nil && !s.pointer && s.zero(v)
}

func (s *shape) zero(v any) bool {
	if s.kind == durationKind || s.kind == nanosKind {
		d, ok := duration(v)
		return ok && d == 0
	}
	return v == false || v == "" || v == json.Number("0") || (s.kind == quantityKind && v == "0")
}

// duration reads either form in which kubelet's config holds one.
func duration(v any) (time.Duration, bool) {
	if n, ok := v.(json.Number); ok {
		nanos, err := n.Int64()
		return time.Duration(nanos), err == nil
	}
	s, _ := v.(string)
	d, err := time.ParseDuration(s)
	return d, err == nil
}
