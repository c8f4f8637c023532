package scale

import (
	"path/filepath"
	"syscall"
	"testing"

	"github.com/kubelet-agent/kubelet-agent/e2e/labtest"
	"github.com/kubelet-agent/kubelet-agent/internal/names"
)

// BenchmarkAgainstPreviousRelease has both controllers take turns at one fleet. From
// one run to the next, the API server's pace differs by more than they do.
func BenchmarkAgainstPreviousRelease(b *testing.B) {
	const size = 5000
	previous, current := filepath.Join(labtest.PreviousRelease(b), names.Controller), labtest.Program(b, names.Controller)
	c := newCluster(b, size)
	sums := map[string]map[string]float64{previous: {}, current: {}}
	for _, program := range []string{previous, current, current, previous} {
		c.controller.signal(syscall.SIGTERM)
		c.controller = startBuild(b, program)
		c.controller.metrics()
		sum := sums[program]
		sum["canary"] += c.toCanary().Seconds()
		sum["next-node"] += c.toNextNode().Seconds()

		before := c.controller.cpu()
		c.serve(size - samples - 1)
		c.waitUpdated(c.canary.revision)
		sum["cpu"] += (c.controller.cpu() - before).Seconds()
		sum["peak-memory"] += c.controller.peakMB()
	}
	for figure := range sums[current] {
		b.ReportMetric(sums[current][figure]/sums[previous][figure], figure+"/previous")
	}
	b.ReportMetric(0, "ns/op")
}
