package lifecycle_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/kubelet-agent/kubelet-agent/e2e/fleet"
	"github.com/kubelet-agent/kubelet-agent/e2e/labtest"
	"github.com/kubelet-agent/kubelet-agent/internal/dev/lab"
	"github.com/kubelet-agent/kubelet-agent/internal/pool/record"
)

// BenchmarkCanary shows what the canary's checks cost a good change, against the previous
// release, which has none, and how soon they undo a harmful one. Every setting is the default.
func BenchmarkCanary(b *testing.B) {
	const rounds, soak = 3, 30 * time.Second
	labtest.Require(b)
	previousPrograms := labtest.PreviousRelease(b)
	options := lab.Options{Nodes: lab.Workers(3), Product: true, NoAudit: true}
	current := startLab(b, "current", options)
	b.Setenv("LAB_PROGRAMS", previousPrograms)
	previous := startLab(b, "previous", options)

	// until writes a config, and returns how long it then takes the pool to get to where done says.
	until := func(l *labtest.Lab, fields string, done func(*record.Record) bool) time.Duration {
		var before *record.Record
		labtest.Eventually(b, "the pool's record", func() (err error) { before, err = l.Record("worker"); return err })
		began := time.Now()
		l.Apply(fleet.KubeletConfig.Config("timed", fleet.Workers, fields))
		for ; ; time.Sleep(100 * time.Millisecond) {
			rec, err := l.Record("worker")
			check(b, err)
			if rec.Attempt > before.Attempt && done(rec) {
				return time.Since(began)
			} else if time.Since(began) > labtest.Patience {
				b.Fatalf("%s: %+v", fields, rec.Status)
			}
		}
	}
	var with, without []time.Duration
	for round := range rounds {
		fields := fmt.Sprint("maxPods: ", 100+round)
		updated := func(r *record.Record) bool { return r.Status.Phase == record.PhaseUpdated && r.Waived.Node == "" }
		without, with = append(without, until(previous, fields, updated)), append(with, until(current, fields, updated))
	}
	b.ReportMetric(labtest.Median(without).Seconds(), "previous-s")
	b.ReportMetric(labtest.Median(with).Seconds(), "current-s")
	b.ReportMetric(labtest.Median(with).Seconds()/labtest.Median(without).Seconds(), "current/previous")

	// The canary's slot is freed when its agent has committed the old revision again.
	back := func(r *record.Record) bool { return r.Halt != nil && len(r.Slots) == 0 }
	b.ReportMetric(until(current, "enableDebuggingHandlers: false", back).Seconds()/soak.Seconds(), "no-logs/soak")
	b.ReportMetric(until(current, "podPidsLimit: 1", back).Seconds()/soak.Seconds(), "no-new-pods/soak")
}
