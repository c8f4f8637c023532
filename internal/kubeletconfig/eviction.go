package kubeletconfig

import (
	"math"
	"strings"
)

var evictionSignals = []string{
	"memory.available", "allocatableMemory.available", "pid.available",
	"nodefs.available", "nodefs.inodesFree",
	"imagefs.available", "imagefs.inodesFree",
	"containerfs.available", "containerfs.inodesFree",
}

// thresholdOff reports the two spellings with which kubelet ignores a signal.
func thresholdOff(s string) bool { return s == "0%" || s == "100%" }

// threshold returns an eviction threshold as an amount, out of capacity.
func threshold(s string, capacity int64) int64 {
	if thresholdOff(s) {
		return 0
	}
	if fraction, ok := percentage(s); ok {
		return int64(float64(capacity) * fraction)
	}
	return amount(s)
}

// amount returns a quantity's value, 0 for anything else, and is capped so that a
// sum of several cannot overflow.
func amount(s string) int64 {
	const most = math.MaxInt64 >> 12
	q, _ := quantity(s)
	if q.CmpInt64(most) > 0 {
		return most
	}
	return q.Value()
}

func checkThreshold(signal string) check {
	return func(s string) finding {
		if strings.HasSuffix(s, "%") {
			if fraction, ok := percentage(s); !ok || !(fraction >= 0 && fraction <= 1) {
				return refuse(CodeInvalidValue, "%s is not a percentage from 0%% to 100%%", describe(s))
			}
			return finding{}
		}
		if q, ok := quantity(s); ok && q.IsZero() {
			return refuse(CodeOutOfRange, "a threshold may not be zero").withHint(`"0%%" turns this signal off`)
		}
		return checkSignalAmount(signal, s)
	}
}

func checkMinimumReclaim(signal string) check {
	return func(s string) finding {
		if !strings.HasSuffix(s, "%") {
			return checkSignalAmount(signal, s)
		}
		if fraction, _ := percentage(s); !(fraction > 0) {
			return refuse(CodeInvalidValue, "%s is not a percentage above 0%%", describe(s))
		}
		return finding{}
	}
}

func checkSignalAmount(signal, s string) finding {
	if bare, compares := strings.CutPrefix(s, "<"); compares {
		return refuse(CodeInvalidValue, `%s has the "<" of kubelet's flag`, describe(s)).withSuggestion(clip(bare))
	}
	counted := signal == "pid.available" || strings.HasSuffix(signal, ".inodesFree")
	f := checkBytes(s)
	if counted {
		f = checkCount(s)
	}
	// Disk signals are nearly always given in percent.
	const mostPercent = 50
	digits, unit := splitUnit(s)
	if n := amount(s); f.severity != Error && unit == "" && n > 0 && n <= mostPercent && strings.Contains(signal, "fs.") {
		return warn(CodeSuspectValue, "%s is an amount, not a percentage", describe(s)).withSuggestion(digits + "%")
	}
	return f
}
