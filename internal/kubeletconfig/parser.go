package kubeletconfig

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/kubelet-agent/kubelet-agent/api"
)

// parser walks one spec beside kubelet's schema.
type parser struct {
	Options
	// generated says that a Go program wrote the spec, so its zeros surprise nobody.
	generated bool
	layer     Layer
	problems  Problems
}

// location is the parser's position in the spec.
type location struct {
	// path is for people: spec.kubeletConfig.reservedMemory[0].limits.memory.
	path string
	// field is for the tables of checks: reservedMemory[].limits.memory.
	field string
}

func (at location) key(name string) location {
	shown := clip(name)
	if !printable(name) {
		shown = strconv.Quote(shown)
	}
	return location{path: at.path + "." + shown, field: strings.TrimPrefix(at.field+"."+name, ".")}
}

func (at location) index(i int) location {
	return location{path: fmt.Sprintf("%s[%d]", at.path, i), field: at.field + "[]"}
}

func (at location) inList() bool { return strings.Contains(at.field, "[]") }

func printable(s string) bool {
	return !strings.ContainsFunc(s, func(r rune) bool { return !unicode.IsPrint(r) })
}

// report records a finding, and reports whether the value may be kept.
func (p *parser) report(at location, f finding) bool {
	if f.severity != "" {
		p.problems = append(p.problems, f.at(p.Source, at.path))
	}
	if field, _, _ := strings.Cut(at.field, "[]"); f.severity == Error && field != "" {
		p.layer.refused = append(p.layer.refused, field)
	}
	return f.severity != Error
}

// read returns v in the form that kubelet wants, or nil if it sets nothing or is refused.
func (p *parser) read(v any, s *shape, at location) any {
	switch {
	case v == nil:
		p.report(at, nullValue())
		return nil
	case v == "" && !emptyIsValue(at):
		p.reportEmpty(`""`, at)
		return nil
	case s == nil:
		return p.readUnknown(v, at)
	case s.kind == structKind || s.kind == mapKind:
		return p.readMap(v, s, at)
	case s.kind == listKind:
		return p.readList(v, s, at)
	}
	return p.readScalar(v, s, at)
}

func nullValue() finding {
	return warn(CodeNoEffect, "null sets nothing, and kubectl apply drops it").withHint("remove the field, or give it a value")
}

// emptyIsValue picks the one field where "" says something that its absence
// does not: an empty resolvConf gives pods no resolver of the node's.
func emptyIsValue(at location) bool { return at.field == "resolvConf" }

func (p *parser) readMap(v any, s *shape, at location) any {
	given, ok := v.(object)
	if !ok {
		p.report(at, refuse(CodeNotAMap, "%s stands where a map belongs", describe(v)))
		return nil
	}
	if len(given) == 0 {
		p.reportEmpty("{}", at)
	}
	fields, spelling := object{}, map[string]string{}
	for _, key := range sortedKeys(given) {
		name, ok := p.name(key, s, at)
		if !ok {
			continue
		}
		if first, twice := spelling[name]; twice {
			p.report(at.key(name), refuse(CodeDuplicateKey, "is given twice, as %s and as %s", first, key).withHint("remove one of the two"))
			continue
		}
		spelling[name] = key
		if value := p.read(given[key], s.at(name), at.key(name)); value != nil {
			fields[name] = value
		}
	}
	if len(fields) == 0 {
		return nil
	}
	return fields
}

// name returns the proper spelling of a key, and whether to read its value.
func (p *parser) name(key string, s *shape, parent location) (string, bool) {
	at := parent.key(key)
	if key == "" || !printable(key) {
		return "", p.report(at, refuse(CodeUnknownField, "a key must be printable text"))
	}
	if s == unknownMap {
		return key, true
	}
	known := s.names
	if s.kind == mapKind {
		known = mapKeys[parent.field]
	}
	if slices.Contains(known, key) {
		return key, true
	}
	if i := slices.IndexFunc(known, func(name string) bool { return strings.EqualFold(name, key) }); i >= 0 {
		return known[i], p.report(at, warn(CodeWrongCase, "is read as %s", known[i]).withHint("kubelet itself minds the letter case"))
	}
	if hint := misplaced(key, parent); hint != "" {
		return "", p.report(at, refuse(CodeMisplacedField, "does nothing here").withHint("%s", hint))
	}
	if s.kind == structKind {
		return key, p.report(at, p.unknownField(key, known, parent))
	}
	if known != nil {
		return "", p.report(at, refuse(CodeUnknownField, "kubelet knows no such key").withHint("%s", choices(key, known)))
	}
	if check := keyChecks[parent.field]; check != nil {
		return key, p.report(at, check(key))
	}
	return key, true
}

// misplaced says where a key belongs that is nested at the wrong level, or returns "".
func misplaced(key string, parent location) string {
	for _, name := range []string{keyLogLevel, keyAutoSizing, keyTLSProfile, "machineConfigPoolSelector", keyKubeletConfig} {
		if strings.EqualFold(key, name) {
			return "it belongs at spec." + name
		}
	}
	switch {
	case parent.field != "" && IsField(key):
		return "it belongs at " + configPath + "." + key
	case parent.field != "":
		return ""
	case slices.Contains(reservable, key):
		return "it belongs inside systemReserved or kubeReserved"
	case slices.Contains(evictionSignals, key):
		return "it belongs inside evictionHard or evictionSoft"
	}
	return ""
}

func (p *parser) unknownField(key string, known []string, parent location) finding {
	likely := Nearest(key, known)
	if parent.field == "" {
		if field := aliasedField(key); field != "" {
			likely = field
		}
	}
	switch {
	case p.AllowUnknownFields && likely == "":
		return finding{}
	case p.AllowUnknownFields:
		return warn(CodeUnknownField, "unknown field, passed on unchecked").withSuggestion(likely)
	case strings.Contains(likely, "."):
		return refuse(CodeUnknownField, "unknown field").withHint("did you mean %s, as nested maps?", likely)
	case likely != "":
		return refuse(CodeUnknownField, "unknown field").withSuggestion(likely)
	}
	return refuse(CodeUnknownField, "unknown field").withHint(`if a newer kubelet has it, set the annotation %s: "true"`, api.AnnotationAllowUnknownFields)
}

// aliasedField returns the field that a flag's name, a dotted path or a nested field's name stands for.
func aliasedField(key string) string {
	if field, isFlag := flagFields[strings.TrimLeft(key, "-")]; isFlag {
		return field
	}
	if schema().at(strings.Split(key, ".")...) != nil {
		return key
	}
	return schema().find(key)
}

// choices is the hint for a word that is not among those allowed.
func choices(word string, allowed []string) string {
	if likely := Nearest(word, allowed); likely != "" {
		return fmt.Sprintf("did you mean %q?", likely)
	}
	return "use one of " + strings.Join(allowed, ", ")
}

// readList returns nil if any item is refused: a list replaces as a whole.
func (p *parser) readList(v any, s *shape, at location) any {
	given, ok := v.([]any)
	if !ok {
		p.report(at, refuse(CodeNotAList, "%s stands where a list belongs", describe(v)))
		return nil
	}
	before := len(p.problems)
	items := []any{}
	for i, item := range given {
		itemBefore := len(p.problems)
		value := item
		if item != nil {
			value = p.read(item, s.element, at.index(i))
		}
		if value == nil && !p.problems[itemBefore:].HasErrors() {
			p.report(at.index(i), refuse(CodeMissingField, "the item is empty").withHint("remove it"))
		}
		items = append(items, value)
	}
	if p.problems[before:].HasErrors() {
		return nil
	}
	return items
}

// unknownMap takes any key, with any value.
var unknownMap = &shape{kind: mapKind}

// readUnknown keeps a newer kubelet's field as it is written.
func (p *parser) readUnknown(v any, at location) any {
	if _, isMap := v.(object); isMap {
		return p.readMap(v, unknownMap, at)
	}
	return v
}
