package kubeletconfig

import (
	"encoding/json"
	"math"
	"strconv"
	"strings"
)

// readScalar converts a value to its field's type, and then checks it.
func (p *parser) readScalar(given any, s *shape, at location) any {
	v, f := convert(given, s)
	if !p.report(at, f) {
		return nil
	}
	if _, wasString := given.(string); p.AppliedByMCO && s.kind == stringKind && !wasString {
		p.report(at, warn(CodeUnsupportedByMCO, "the Machine Config Operator takes only a string here").withHint("write %q, in quotes", v))
	}
	if s.absent(v) && !at.inList() {
		return p.readZero(v, s, at)
	}
	if at.field == cipherField {
		return p.readCipher(text(v), at)
	}
	if check := checkFor(at.field, s); check != nil && !p.report(at, check(text(v))) {
		return nil
	}
	return v
}

// readZero handles a zero that kubelet cannot tell from an absent field. A Go
// program writes durations and logging's fields even when it never set them, so
// those set nothing. Any other zero is meant, and overrides the node's own value.
func (p *parser) readZero(v any, s *shape, at location) any {
	fallback := lookup(defaults(newestMinor), strings.Split(at.field, ".")...)
	if s.kind == durationKind || under(at.field, "logging") {
		if s.kind == durationKind && !p.generated {
			p.report(at, zeroDuration(fallback))
		}
		p.reportEmpty(text(v), at)
		return nil
	}
	if fallback != nil {
		p.report(at, warn(CodeNoEffect, "kubelet reads 0 as its default, %s", text(fallback)))
	}
	return v
}

func zeroDuration(fallback any) finding {
	f := warn(CodeNoEffect, "a duration of zero sets nothing, so an earlier layer's value or the node's own stays")
	if fallback == nil {
		return f
	}
	return f.withHint("kubelet would read it as its default, %s; for next to no time, write 1s", text(fallback))
}

func convert(v any, s *shape) (any, finding) {
	switch v.(type) {
	case object, []any:
		return nil, refuse(CodeWrongType, "%s stands where a single value belongs", describe(v))
	}
	if !printable(text(v)) {
		return nil, refuse(CodeInvalidValue, "%s holds a line break or another unprintable character", describe(v))
	}
	switch s.kind {
	case boolKind:
		return toBool(v)
	case intKind:
		return toInteger(v, s.bits)
	case floatKind:
		return toFloat(v)
	case nanosKind:
		if _, isNumber := v.(json.Number); isNumber {
			return toInteger(v, 64)
		}
		return toDuration(text(v))
	case durationKind:
		return toDuration(text(v))
	case quantityKind:
		_, f := parseQuantity(text(v), "Mi")
		return text(v), f
	}
	return text(v), finding{}
}

func toBool(v any) (any, finding) {
	if _, ok := v.(bool); ok {
		return v, finding{}
	}
	if word := strings.ToLower(text(v)); word == "true" || word == "false" {
		return word == "true", quoted(v)
	}
	return nil, refuse(CodeWrongType, "%s is not a boolean", describe(v)).withHint("give true or false")
}

func toInteger(v any, bits int) (any, finding) {
	if n, err := strconv.ParseInt(text(v), 10, bits); err == nil {
		return number(n), quoted(v)
	}
	f, err := strconv.ParseFloat(text(v), 64)
	switch {
	case err != nil || f != math.Trunc(f):
		problem := refuse(CodeWrongType, "%s is not a whole number", describe(v))
		if digits, isPercentage := strings.CutSuffix(text(v), "%"); isPercentage {
			problem = problem.withHint("write %s, without the %%", clip(digits))
		}
		return nil, problem
	case math.Abs(f) >= math.Ldexp(1, bits-1):
		return nil, refuse(CodeOutOfRange, "%s does not fit in %d bits", describe(v), bits)
	}
	return number(int64(f)), quoted(v)
}

func toFloat(v any) (any, finding) {
	f, err := strconv.ParseFloat(text(v), 64)
	if err != nil || math.IsNaN(f) || math.IsInf(f, 0) {
		return nil, refuse(CodeWrongType, "%s is not a number", describe(v))
	}
	return json.Number(strconv.FormatFloat(f, 'f', -1, 64)), quoted(v)
}

// quoted warns of a string where a number or boolean belongs.
func quoted(v any) finding {
	if _, isString := v.(string); !isString {
		return finding{}
	}
	return warn(CodeWrongType, "%s is a string, which kubelet and OpenShift refuse here", describe(v)).withHint("remove the quotes")
}

func toDuration(s string) (any, finding) {
	_, f := parseDuration(s)
	return s, f
}
