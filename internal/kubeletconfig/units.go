package kubeletconfig

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/resource"
)

const (
	mebibyte = 1 << 20
	gibibyte = 1 << 30
)

var (
	numberAndUnit = regexp.MustCompile(`^\s*([0-9]+(?:[.,][0-9]+)?|\.[0-9]+)\s*([A-Za-z%]*)\s*$`)
	// A quantity such as 1e999999999 takes minutes and gigabytes to compare.
	hugeExponent = regexp.MustCompile(`[eE][+-]?[0-9]{3}`)
)

// splitUnit returns the digits and the unit of "1,5 GB" and the like, or nothing.
func splitUnit(s string) (digits, unit string) {
	m := numberAndUnit.FindStringSubmatch(s)
	if m == nil {
		return "", ""
	}
	return strings.Replace(m[1], ",", ".", 1), m[2]
}

func quantity(s string) (resource.Quantity, bool) {
	const longest = 40
	if len(s) > longest || hugeExponent.MatchString(s) {
		return resource.Quantity{}, false
	}
	q, err := resource.ParseQuantity(s)
	return q, err == nil
}

// parseQuantity reads a quantity that is not negative. Its hints use unit, which
// is "m" for CPUs, "Mi" for bytes and "" for a count.
func parseQuantity(s, unit string) (resource.Quantity, finding) {
	q, ok := quantity(s)
	switch {
	case !ok:
		return q, refuse(CodeInvalidValue, "%s is not a quantity", describe(s)).withHint("write it like 500%s", unit).withSuggestion(likelyQuantity(s, unit))
	case q.Sign() < 0:
		return q, refuse(CodeOutOfRange, "%s is negative", describe(s))
	}
	return q, finding{}
}

func likelyQuantity(s, wanted string) string {
	digits, unit := splitUnit(s)
	unit = strings.ToLower(unit)
	switch {
	case digits == "":
		return ""
	case unit == "" || unit == "b" || strings.HasPrefix(unit, "c"): // bytes, cores, cpus
		return digits
	case wanted == "m" && unit[0] == 'm':
		return digits + "m"
	case wanted == "Mi" && strings.ContainsAny(unit[:1], "kmgt"):
		return digits + strings.ToUpper(unit[:1]) + "i"
	}
	return ""
}

// checkCPU also warns of 500 or 500Mi, where 500m is meant.
func checkCPU(s string) finding {
	const moreThanAnyReservation = 100
	q, f := parseQuantity(s, "m")
	if digits, _ := splitUnit(s); f.severity == "" && digits != "" && q.CmpInt64(moreThanAnyReservation) >= 0 {
		return warn(CodeSuspectValue, "%s is %d whole CPUs", describe(s), q.Value()).withSuggestion(digits + "m")
	}
	return f
}

// checkBytes also warns of 500 or 500m, where 500Mi is meant.
func checkBytes(s string) finding {
	const (
		lessThanAnyUse = 64 << 10
		mostGibibytes  = 32 // a smaller bare number is likelier Gi than Mi
	)
	q, f := parseQuantity(s, "Mi")
	digits, unit := splitUnit(s)
	if f.severity != "" || q.IsZero() || digits == "" {
		return f
	}
	switch {
	case unit == "m":
		return warn(CodeSuspectValue, "%s is %s thousandths of a byte", describe(s), digits).withSuggestion(digits + "Mi")
	case unit == "" && q.CmpInt64(mostGibibytes) <= 0:
		return warn(CodeSuspectValue, "%s is a number of bytes", describe(s)).withSuggestion(digits + "Gi")
	case unit == "" && q.CmpInt64(lessThanAnyUse) < 0:
		return warn(CodeSuspectValue, "%s is a number of bytes", describe(s)).withSuggestion(digits + "Mi")
	}
	return f
}

func checkCount(s string) finding {
	_, f := parseQuantity(s, "")
	return f
}

// percentage reads "15%" as kubelet does, in single precision.
func percentage(s string) (fraction float64, ok bool) {
	n, err := strconv.ParseFloat(strings.TrimRight(s, "%"), 32)
	return float64(float32(n) / 100), err == nil && strings.HasSuffix(s, "%")
}

// parseDuration reads a duration, which may be negative.
func parseDuration(s string) (time.Duration, finding) {
	d, err := time.ParseDuration(s)
	if err != nil {
		return 0, refuse(CodeInvalidValue, "%s is not a duration", describe(s)).withHint("write it like 90s, 5m or 1h30m").withSuggestion(likelyDuration(s))
	}
	return d, finding{}
}

func likelyDuration(s string) string {
	digits, unit := splitUnit(s)
	n, err := strconv.ParseFloat(digits, 64)
	unit = strings.ToLower(unit)
	switch {
	case err != nil:
		return ""
	case unit == "":
		return digits + "s"
	case strings.HasPrefix(unit, "ms") || strings.HasPrefix(unit, "mil"):
		return digits + "ms"
	case strings.ContainsAny(unit[:1], "smh") && !strings.HasPrefix(unit, "mo"):
		return digits + unit[:1]
	case unit[0] == 'd':
		return fmt.Sprintf("%gh", n*24)
	case unit[0] == 'w':
		return fmt.Sprintf("%gh", n*24*7)
	}
	return ""
}

// showBytes is exact for whole mebibytes, and otherwise close enough to read.
func showBytes(n int64) string {
	if n >= 10*mebibyte {
		n -= n % mebibyte
	}
	return showExactBytes(n)
}

func showExactBytes(n int64) string { return resource.NewQuantity(n, resource.BinarySI).String() }
