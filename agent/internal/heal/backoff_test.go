package heal

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/kubelet-agent/kubelet-agent/agent/internal/observe"
)

// failingFor makes tries that each fail at once, and returns the seconds at which they were made.
func failingFor(seconds int, action Action, facts func(second, tries int) []string) (at []int) {
	var b backoff
	for second := range seconds {
		for {
			if left, _ := b.wait(time.Unix(int64(second), 0), "cause", action, parsed(facts(second, len(at)))); left != 0 {
				break
			}
			at = append(at, second)
		}
	}
	return at
}

func TestWhenTriesAreMade(t *testing.T) {
	none := func(int, int) []string { return nil }
	for _, c := range []struct {
		name    string
		seconds int
		action  Action
		facts   func(second, tries int) []string
		want    []int
	}{
		{"doubles from a second to a minute", 250, Action{}, none, []int{0, 1, 3, 7, 15, 31, 63, 123, 183, 243}},
		{"is cut short by a new address, once", 30, Action{}, func(second, _ int) []string {
			return []string{"network link", "network address"}[:min(2, 1+second/10)]
		}, []int{0, 1, 3, 7, 10, 26}},
		{"is not cut short by a link that goes and comes back", 20, Action{}, func(second, _ int) []string {
			return []string{"network link"}[:min(1, (second+5)%9)]
		}, []int{0, 1, 3, 7, 15}},
		{"stays bounded when each try makes a change", 50, Action{}, func(_, tries int) []string {
			return []string{fmt.Sprint("network link", tries)}
		}, []int{0, 0, 0, 0, 0, 16, 48}},
		{"stays bounded when the fault only seems to be gone", 50, Action{RetryNow: true}, none, []int{0, 0, 0, 0, 0, 16, 48}},
		{"is systemd's own until a file changes", 200, Action{OnChange: true}, func(second, _ int) []string {
			return []string{fmt.Sprint("file ", second >= 100)}
		}, []int{100}},
	} {
		if got := failingFor(c.seconds, c.action, c.facts); !slices.Equal(got, c.want) {
			t.Errorf("%s: tries at %v, want %v", c.name, got, c.want)
		}
	}
}

func TestEachCauseHasItsOwnBackoffWhichOutlastsAShortRecovery(t *testing.T) {
	var b backoff
	var waits []time.Duration
	for _, cause := range []string{"a", "b", "a", "b"} {
		left, _ := b.wait(time.Time{}, cause, Action{}, nil)
		waits = append(waits, left)
		b.recovered()
	}
	if want := []time.Duration{0, 0, time.Second, time.Second}; !slices.Equal(waits, want) {
		t.Errorf("the waits are %v, want %v", waits, want)
	}
}

func TestTheBackoffNeverOverflows(t *testing.T) {
	if got := delay(1 << 20); got != longestBackoff {
		t.Errorf("after two years of tries it is %v", got)
	}
}

func TestABackoffDoesNotRunWhileSystemdIsStillTrying(t *testing.T) {
	var b backoff
	b.wait(time.Unix(0, 0), "cause", Action{}, nil)
	b.wait(time.Unix(1, 0), "cause", Action{OnChange: true}, nil)
	if left, _ := b.wait(time.Unix(5, 0), "cause", Action{}, nil); left != firstBackoff {
		t.Errorf("when systemd gives up, %v is left", left)
	}
}

func TestATryThatIsRetractedIsDueAgainAndDoesNotCount(t *testing.T) {
	var b backoff
	now := time.Unix(0, 0)
	b.wait(now, "cause", Action{}, nil)
	b.retract(now, "cause")
	again, _ := b.wait(now, "cause", Action{}, nil)
	if next, _ := b.wait(now, "cause", Action{}, nil); again != 0 || next != firstBackoff {
		t.Errorf("it is made again after %v, and the next after %v", again, next)
	}
}

// parsed reads facts of the form "KIND VALUE".
func parsed(facts []string) (fingerprints []observe.Fingerprint) {
	for _, fact := range facts {
		kind, value, _ := strings.Cut(fact, " ")
		fingerprints = append(fingerprints, observe.Fingerprint{Kind: kind, Value: value})
	}
	return fingerprints
}
