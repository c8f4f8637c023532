package kubeletconfig

import (
	"math"
	"net"
	"net/url"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"

	"k8s.io/utils/cpuset"
)

// check judges one value, already of the right type, by itself.
type check func(value string) finding

func oneOf(allowed ...string) check {
	return func(s string) finding {
		if slices.Contains(allowed, s) {
			return finding{}
		}
		return refuse(CodeInvalidValue, "%s is not one of kubelet's choices", describe(s)).withHint("%s", choices(s, allowed))
	}
}

func forbid(why string) check {
	return func(string) finding { return refuse(CodeForbiddenField, "may not be set").withHint("%s", why) }
}

func validatedBy(validate func(string) []string) check {
	return func(s string) finding {
		if faults := validate(s); len(faults) > 0 {
			return refuse(CodeInvalidValue, "%s is not valid", describe(s)).withHint("%s", faults[0])
		}
		return finding{}
	}
}

func atLeast(least int64) check {
	return func(s string) finding {
		if n, _ := strconv.ParseInt(s, 10, 64); n < least {
			return refuse(CodeOutOfRange, "%d is too small", n).withHint("the least is %d", least)
		}
		return finding{}
	}
}

func between(least, most int64) check {
	return func(s string) finding {
		if n, _ := strconv.ParseInt(s, 10, 64); n < least || n > most {
			return refuse(CodeOutOfRange, "%d is out of range", n).withHint("give %d to %d", least, most)
		}
		return finding{}
	}
}

const forever = time.Duration(math.MaxInt64)

func durationBetween(least, most time.Duration) check {
	return func(s string) finding {
		d, f := parseDuration(s)
		switch {
		case f.severity != "":
			return f
		case d < 0:
			return refuse(CodeOutOfRange, "%s is negative", describe(s))
		case d < least:
			return refuse(CodeOutOfRange, "%s is too short", describe(s)).withHint("the least is %s", least)
		case d > most:
			return refuse(CodeOutOfRange, "%s is too long", describe(s)).withHint("the most is %s", most)
		}
		return f
	}
}

func checkFlushFrequency(s string) finding {
	nanos, err := strconv.ParseInt(s, 10, 64)
	switch {
	case err != nil:
		return durationBetween(0, forever)(s)
	case nanos < 0:
		return refuse(CodeOutOfRange, "%d is negative", nanos)
	case time.Duration(nanos) < time.Millisecond:
		return warn(CodeSuspectValue, "%d is a number of nanoseconds", nanos).withSuggestion(s + "s")
	}
	return finding{}
}

// checkAbsolute is stricter than kubelet, which reads a relative path against
// the directory of its config: the agent's files lie in different ones.
func checkAbsolute(s string) finding {
	if s != "" && (!path.IsAbs(s) || slices.Contains(strings.Split(s, "/"), "..")) {
		return refuse(CodeInvalidValue, "%s is not an absolute path", describe(s)).withHint(`begin it with "/", and use no ".."`)
	}
	return finding{}
}

func checkPodLogsDir(s string) finding {
	switch {
	case strings.ContainsFunc(s, func(r rune) bool { return r > unicode.MaxASCII }):
		return refuse(CodeInvalidValue, "%s is not ASCII", describe(s))
	case path.IsAbs(s) && s != path.Clean(s):
		return refuse(CodeInvalidValue, "%s is not in its shortest form", describe(s)).withSuggestion(path.Clean(s))
	}
	return checkAbsolute(s)
}

func checkIP(s string) finding {
	if net.ParseIP(s) == nil {
		return refuse(CodeInvalidValue, "%s is not an IP address", describe(s))
	}
	return finding{}
}

func checkLogSize(s string) finding {
	if q, ok := quantity(s); ok && q.Sign() < 0 {
		return warn(CodeSuspectValue, "a negative size turns log rotation off")
	}
	f := checkBytes(s)
	if digits, _ := splitUnit(s); f.severity == Warning {
		return f.withSuggestion(digits + "Mi") // nobody means logs of gibibytes
	}
	return f
}

// socketPath returns the socket of a runtime's endpoint, or "" if it names none.
func socketPath(endpoint string) string {
	if socket := strings.TrimPrefix(endpoint, "unix://"); path.IsAbs(socket) {
		return socket
	}
	return ""
}

func checkEndpoint(s string) finding {
	if socketPath(s) == "" {
		return refuse(CodeInvalidValue, "%s is not a Unix socket", describe(s)).withHint("write it like unix:///run/crio/crio.sock")
	}
	return finding{}
}

func checkTracingEndpoint(s string) finding {
	address := s
	if !strings.Contains(s, "//") {
		address = "dns://" + s
	}
	if u, err := url.Parse(address); err != nil || !slices.Contains([]string{"dns", "unix", "unix-abstract"}, u.Scheme) {
		return refuse(CodeInvalidValue, "%s is not a gRPC address", describe(s)).withHint("write it like localhost:4317")
	}
	return finding{}
}

func checkFilePattern(s string) finding {
	if strings.ContainsAny(s, "=,") {
		return refuse(CodeInvalidValue, `%s holds "=" or ","`, describe(s))
	}
	return finding{}
}

func checkThrottlingFactor(s string) finding {
	if f, _ := strconv.ParseFloat(s, 64); f <= 0 || f > 1 {
		return refuse(CodeOutOfRange, "%s is out of range", clip(s)).withHint("give more than 0, and at most 1")
	}
	return finding{}
}

func checkWholePercentage(s string) finding {
	digits, isPercentage := strings.CutSuffix(s, "%")
	if n, err := strconv.Atoi(digits); !isPercentage || err != nil || n < 0 || n > 100 {
		return refuse(CodeInvalidValue, "%s is not a whole percentage", describe(s)).withHint("give 0%% to 100%%")
	}
	return finding{}
}

// checkSplitStream warns of a bug in kubelet: it resets the field when it
// defines the flag, just before it reads its command line a second time.
func checkSplitStream(string) finding {
	return warn(CodeNoEffect, "kubelet ignores this in a config file").withHint("only its flag has effect")
}

func checkIDsPerPod(s string) finding {
	const unit = 1 << 16
	if n, _ := strconv.ParseInt(s, 10, 64); n <= 0 || n%unit != 0 || n > math.MaxUint32 {
		return refuse(CodeInvalidValue, "%d is not a positive multiple of %d below 2^32", n, unit)
	}
	return finding{}
}

// hugeCPU matches a number beyond any kernel's CPUs. A range up to it would be
// spelt out in memory.
var hugeCPU = regexp.MustCompile(`[1-9][0-9]{4}`)

func cpuList(s string) (cpuset.CPUSet, bool) {
	const longest = 4096
	if len(s) > longest || hugeCPU.MatchString(s) {
		return cpuset.New(), false
	}
	set, err := cpuset.Parse(s)
	return set, err == nil
}

func checkCPUList(s string) finding {
	if _, ok := cpuList(s); ok {
		return finding{}
	}
	f := refuse(CodeInvalidValue, "%s is not a list of CPUs", describe(s))
	if tight := strings.Trim(strings.ReplaceAll(s, " ", ""), ","); tight != s {
		if _, ok := cpuList(tight); ok && tight != "" {
			return f.withSuggestion(tight)
		}
	}
	return f.withHint("give their numbers, like 0-3,8; an amount belongs in systemReserved.cpu")
}

func checkMemoryResource(name string) finding {
	if name != "memory" && !strings.HasPrefix(name, "hugepages-") {
		return refuse(CodeUnknownField, "is not a kind of memory").withHint("use memory, or hugepages-SIZE")
	}
	return finding{}
}

func checkReservedMemory(s string) finding {
	if q, _ := quantity(s); q.IsZero() {
		return refuse(CodeOutOfRange, "may not be zero").withHint("leave the entry out")
	}
	return checkBytes(s)
}
