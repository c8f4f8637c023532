package txn

import (
	"errors"
	"testing"
)

func TestGateAsksOnlyWhatKubeletDidBefore(t *testing.T) {
	worker := baseline{Posting: true, Ready: true}
	for _, tc := range []struct {
		name   string
		change func(*sighting)
		before baseline
		want   verdictKind
	}{
		{"all is well", func(*sighting) {}, worker, passed},
		{"waits for a dependency", func(s *sighting) { s.excused = true }, worker, paused},
		{"exited", func(s *sighting) { s.exited, s.excused = true, true }, worker, exited},
		{"has not settled", func(s *sighting) { s.steady = false }, worker, pending},
		{"unhealthy with no API", func(s *sighting) { s.healthz, s.reachable = errors.New("500"), false }, worker, pending},
		{"silent", func(s *sighting) { s.posted = false }, worker, pending},
		{"silent with no cluster", func(s *sighting) { s.posted, s.reachable = false, false }, baseline{}, passed},
		{"no longer Ready", func(s *sighting) { s.ready = false }, worker, pending},
		{"as little Ready as before", func(s *sighting) { s.ready = false }, baseline{Posting: true}, passed},
		{"no API", func(s *sighting) { s.reachable = false }, worker, offline},
	} {
		s := sighting{steady: true, reachable: true, posted: true, ready: true}
		tc.change(&s)
		if got, missing := judge(s, tc.before); got != tc.want || (missing == "") != (got == passed || got == paused) {
			t.Errorf("%s: got %d, %q", tc.name, got, missing)
		}
	}
}
