package mutate

import (
	"cmp"
	"fmt"
	"maps"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	logsv1 "k8s.io/component-base/logs/api/v1"
	kubeletv1beta1 "k8s.io/kubelet/config/v1beta1"

	"github.com/kubelet-agent/kubelet-agent/internal/kubeletconfig"
)

// setting is a value at a path in kubelet's config, or at one of [besideConfig].
type setting struct {
	keys  []string
	value document
}

func (s setting) path() string { return strings.Join(s.keys, ".") }

// String is the name under which a value is recorded, and which -again matches.
func (s setting) String() string { return s.path() + "=" + string(s.value) }

// mutation is one value on trial.
type mutation struct {
	setting
	// field is the row of the table.
	field string
	// inForce says that the node has this value already.
	inForce bool
}

// settings adds what the field needs in order to mean anything.
func (m mutation) settings() []setting { return append([]setting{m.setting}, companions[m.field]...) }

// besideConfig has the types of a spec's fields that are not kubelet's.
var besideConfig = map[string]reflect.Type{
	"autoSizingReserved": reflect.TypeFor[bool](),
	"logLevel":           reflect.TypeFor[int32](),
	"tlsSecurityProfile": reflect.TypeFor[struct{}](),
}

// mutations returns the values for every row of the table, given the config that a node runs.
func mutations(present document) []mutation {
	var all []mutation
	for _, row := range kubeletconfig.Rows() {
		add := func(keys []string, values []document) {
			for _, value := range values {
				m := mutation{setting: setting{keys, value}, field: row.Field}
				m.inForce = value.equals(cmp.Or(present.at(keys...), zeroOf(typeOf(keys))))
				if !slices.ContainsFunc(all, func(o mutation) bool { return o.path() == m.path() && o.value.equals(value) }) {
					all = append(all, m)
				}
			}
		}
		keys := strings.Split(row.Field, ".")
		add(keys, slips(typeOf(keys), present.at(keys...)))
		add(keys, choices[row.Field])
		for _, key := range slices.Sorted(maps.Keys(usualEntries[row.Field])) {
			entry := append(slices.Clone(keys), key)
			usual := cmp.Or(present.at(entry...), usualEntries[row.Field][key])
			add(entry, append(scaled(usual.text()), usual))
		}
	}
	return all
}

// typeOf reads a field's type from kubelet's own struct. An entry of a map has none.
func typeOf(keys []string) reflect.Type {
	if t := besideConfig[keys[0]]; t != nil {
		return t
	}
	t := reflect.TypeFor[kubeletv1beta1.KubeletConfiguration]()
	for _, key := range keys {
		if t = pointee(t); t.Kind() != reflect.Struct {
			return nil
		}
		fields := reflect.VisibleFields(t)
		t = fields[slices.IndexFunc(fields, func(f reflect.StructField) bool {
			name, _, _ := strings.Cut(f.Tag.Get("json"), ",")
			return name == key
		})].Type
	}
	return t
}

func pointee(t reflect.Type) reflect.Type {
	if t.Kind() == reflect.Pointer {
		return t.Elem()
	}
	return t
}

// zeroOf returns the value that kubelet leaves out when it prints its config. A pointer has none.
func zeroOf(t reflect.Type) document {
	if t == nil {
		return ""
	}
	switch t.Kind() {
	case reflect.Bool:
		return "false"
	case reflect.Int32, reflect.Int64, reflect.Uint32:
		return "0"
	case reflect.String:
		return `""`
	case reflect.Slice:
		return "[]"
	default:
		return ""
	}
}

// slips returns what follows from a type and the present value. A thousandfold
// of nothing is a thousand.
func slips(t reflect.Type, present document) []document {
	t = pointee(t)
	if t == reflect.TypeFor[metav1.Duration]() || t == reflect.TypeFor[logsv1.TimeOrMetaDuration]() {
		period, _ := time.ParseDuration(present.text()) // one that is absent is zero
		return []document{`"0s"`, `"1s"`, quoted((1000 * cmp.Or(period, time.Second)).String())}
	}
	switch t.Kind() {
	case reflect.Bool:
		return []document{document(strconv.FormatBool(present != "true"))}
	case reflect.Int32, reflect.Int64, reflect.Uint32, reflect.Float64:
		number, _ := strconv.ParseFloat(string(present), 64) // one that is absent is zero
		if number == -1 {                                    // it stands for no limit
			number = 0
		}
		return []document{"0", "1", document(strconv.FormatFloat(1000*cmp.Or(number, 1), 'f', -1, 64))}
	case reflect.String:
		if amount.MatchString(present.text()) {
			return scaled(present.text())
		}
		return []document{`""`}
	case reflect.Slice:
		return []document{"[]"}
	default:
		return nil
	}
}

// amount matches a quantity, a percentage or a simple duration.
var amount = regexp.MustCompile(`^(\d+)([a-zA-Z]*|%)$`)

// scaled returns zero, one and a thousandfold of an amount. A quantity loses its
// unit, as it does when somebody forgets it.
func scaled(usual string) []document {
	parts := amount.FindStringSubmatch(usual)
	number, unit, kept := parts[1], parts[2], ""
	if unit == "%" || unit == "s" {
		kept = unit
	}
	return []document{quoted("0" + kept), quoted("1" + kept), quoted(number + "000" + unit)}
}

func TestEveryRowOfTheTableGetsAValueThatChangesIt(t *testing.T) {
	defaults, err := kubeletconfig.LoadBase(baseOf("{}", "Kubernetes v1.34.0"))
	if err != nil {
		t.Fatal(err)
	}
	present, err := defaults.MarshalJSON()
	if err != nil {
		t.Fatal(err)
	}
	all := mutations(document(present))
	for _, row := range kubeletconfig.Rows() {
		if !slices.ContainsFunc(all, func(m mutation) bool { return m.field == row.Field && !m.inForce }) {
			t.Errorf("%s gets no value from its type; add one to choices", row.Field)
		}
	}
}

func TestValuesFollowFromTheTypeAndThePresentValue(t *testing.T) {
	all := mutations(`{"maxPods":110,"podPidsLimit":-1,"failSwapOn":true,"syncFrequency":"1m0s","containerLogMaxSize":"10Mi"}`)
	for field, want := range map[string]string{
		"maxPods":             `[0 1 110000]`,
		"podPidsLimit":        `[0 1 1000]`,
		"podsPerCore":         `[1 1000]`,
		"failSwapOn":          `[false]`,
		"syncFrequency":       `["0s" "1s" "16h40m0s"]`,
		"containerLogMaxSize": `["0" "1" "10000Mi"]`,
	} {
		var got []document
		for _, m := range all {
			if m.field == field && !m.inForce {
				got = append(got, m.value)
			}
		}
		if fmt.Sprint(got) != want {
			t.Errorf("%s gets %v, want %s", field, got, want)
		}
	}
}
