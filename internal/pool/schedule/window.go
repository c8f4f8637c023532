package schedule

import (
	"errors"
	"fmt"
	"strings"
	"time"
	_ "time/tzdata" // the controller's image has no zoneinfo

	"github.com/robfig/cron/v3"

	"github.com/kubelet-agent/kubelet-agent/api"
	"github.com/kubelet-agent/kubelet-agent/internal/kubeletconfig"
	"github.com/kubelet-agent/kubelet-agent/internal/resource"
)

// Window is a recurring period of time.
//
// The library would skip an opening in the hour that summer time leaves out, and repeat one in
// the hour that it has twice. So it sees only readings of the zone's wall clock, written as UTC.
type Window struct {
	openings *cron.SpecSchedule
	zone     *time.Location
	length   time.Duration
}

// ReadWindow returns a pool's window. That is nil if it has none, or if there are problems.
func ReadWindow(p resource.Pool) (w *Window, problems kubeletconfig.Problems) {
	const example = `write one such as "CRON_TZ=Europe/Berlin 0 22 * * mon-thu"`
	spec, length := strings.TrimSpace(p.Annotations[api.AnnotationWindow]), strings.TrimSpace(p.Annotations[api.AnnotationWindowDuration])
	switch {
	case spec == "" && length == "":
		return nil, nil
	case spec == "":
		return nil, refuse(p, api.AnnotationWindowDuration, "needs a schedule in the annotation "+api.AnnotationWindow, example)
	}
	w = new(Window)
	var err error
	if w.openings, w.zone, err = parseCron(spec); err != nil {
		problems = refuse(p, api.AnnotationWindow, fmt.Sprintf("%.64q is not a cron schedule: %.128v", spec, err), example)
	}
	if w.length, err = time.ParseDuration(length); length == "" {
		problems = append(problems, refuse(p, api.AnnotationWindow, "needs a length in the annotation "+api.AnnotationWindowDuration, `write one such as "4h"`)...)
	} else if err != nil || w.length <= 0 {
		problems = append(problems, refuse(p, api.AnnotationWindowDuration, fmt.Sprintf(`%.64q is not a duration such as "4h" or "90m"`, length), "")...)
	}
	if problems != nil {
		return nil, problems
	}
	return w, nil
}

// parseCron reads the zone itself. The library's default is the machine's, and it panics on a zone with no schedule.
func parseCron(spec string) (*cron.SpecSchedule, *time.Location, error) {
	zone, fields := time.UTC, strings.Fields(spec)
	if key, name, _ := strings.Cut(fields[0], "="); key == "CRON_TZ" || key == "TZ" {
		var err error
		if zone, err = time.LoadLocation(name); err != nil || name == "" || zone == time.Local {
			return nil, nil, fmt.Errorf("unknown time zone %q", name)
		}
		fields = fields[1:]
	}
	parsed, err := cron.ParseStandard("CRON_TZ=UTC " + strings.Join(fields, " "))
	if err != nil {
		return nil, nil, err
	}
	openings, ok := parsed.(*cron.SpecSchedule)
	if !ok {
		return nil, nil, errors.New("an interval has no fixed start")
	}
	// The search spans five years, and so a leap day.
	if openings.Next(time.Unix(0, 0)).IsZero() {
		return nil, nil, errors.New("it names no time that exists")
	}
	return openings, zone, nil
}

// At reports whether the window is open, and when that may next change, in the window's zone.
func (w *Window) At(now time.Time) (open bool, until time.Time) {
	opening := w.firstOpeningAfter(now.Add(-w.length))
	if opening.IsZero() || opening.After(now) {
		return false, opening
	}
	return true, opening.Add(w.length)
}

func (w *Window) firstOpeningAfter(t time.Time) time.Time {
	for reading := t.UTC().Add(w.offset(t)); ; {
		if reading = w.openings.Next(reading); reading.IsZero() {
			return reading
		}
		if opening := w.reaches(reading); opening.After(t) {
			return opening
		}
	}
}

// reaches returns when the zone's wall clock first shows a reading, or jumps over it.
func (w *Window) reaches(reading time.Time) time.Time {
	before := w.offset(reading.Add(-24 * time.Hour))
	t := reading.Add(-before).In(w.zone)
	after := w.offset(t)
	if after == before {
		return t
	}
	changed, _ := t.ZoneBounds()
	if t = t.Add(before - after); t.Before(changed) {
		return changed
	}
	return t
}

func (w *Window) offset(t time.Time) time.Duration {
	_, seconds := t.In(w.zone).Zone()
	return time.Duration(seconds) * time.Second
}
