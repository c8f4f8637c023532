// Package mutate is a campaign over every field of kubelet's config. It gives the product the
// values that people slip into, and has a judge of its own say whether each did harm.
// docs/mutation.md has the method and the counts.
package mutate

import (
	"flag"
	"path/filepath"
	"regexp"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/kubelet-agent/kubelet-agent/e2e/labtest"
	"github.com/kubelet-agent/kubelet-agent/internal/dev/lab"
)

var (
	everything = flag.Bool("all", false, "try every value, not only the sample, and keep the results in bin/mutate.json")
	resume     = flag.Bool("resume", false, "with -all, keep the results of earlier runs")
	again      = flag.String("again", "", "with -resume, forget the results of the values whose names match this `regexp`")
	limit      = flag.Duration("for", 0, "with -all, begin no trial after this long")
	pools      = flag.Int("pools", 2, "with -all, how many pools of two nodes work side by side")
	benches    = flag.Int("benches", 2, "with -all, how many nodes try stopped values by hand")
)

// sample has a value that the webhook refuses, one that the agent does, and a harmless batch.
var sample = []string{
	`imageGCHighThresholdPercent=85000`, `tlsPrivateKeyFile="/etc/hosts"`,
	`containerLogMaxFiles=5000`, `configMapAndSecretChangeDetectionStrategy="Get"`, `podPidsLimit=1000`, `seccompDefault=true`,
}

func TestMain(m *testing.M) {
	// The master runs the controller, and shows the present values. It has the layout of every other node.
	labtest.Main(m, lab.Options{Nodes: []lab.NodeSpec{{ControlPlane: true, Layout: lab.Kubeadm}}, Product: true, NoAudit: true})
}

// campaign takes each batch through a pool, and each value that was stopped to a bench.
type campaign struct {
	// present is the config that a fresh node runs.
	present document
	ledger  *ledger
	batches *queue[batch]
	stopped *queue[stoppedValue]
}

type stoppedValue struct {
	mutation
	rollout rollout
}

func TestNoHarmfulValuePassesAndNoHarmlessOneIsStopped(t *testing.T) {
	l := labtest.Get(t)
	keepAgentsOffBenches(l)
	master := l.Node("master-0")
	present, err := master.RawConfigz()
	must(t, err)
	c := &campaign{present: document(present), ledger: chooseLedger(t)}
	values := mutations(c.present)
	if !*everything {
		values = slices.DeleteFunc(values, func(m mutation) bool { return !slices.Contains(sample, m.String()) })
		if len(values) != len(sample) {
			t.Fatalf("of the sample %s, only %s are values of the campaign", sample, values)
		}
	}
	c.enqueue(values, master.Sh("kubelet --version"))

	if *everything {
		c.stopped.hold()
		var benchWork sync.WaitGroup
		benchWork.Go(func() { work(t, "bench", *benches, c.stopped, newBench, c.tryByHand) })
		work(t, "pool", *pools, c.batches, newPool, c.tryInPool)
		c.stopped.release()
		benchWork.Wait()
	} else { // one after the other, so that three nodes are enough
		work(t, "pool", 1, c.batches, newPool, c.tryInPool)
		work(t, "bench", 1, c.stopped, newBench, c.tryByHand)
	}
	report(t, values, c.ledger)
}

func chooseLedger(t *testing.T) *ledger {
	dir := t.TempDir()
	if *everything {
		checkout, err := lab.Checkout()
		must(t, err)
		dir = filepath.Join(checkout, "bin")
	}
	l, err := openLedger(filepath.Join(dir, "mutate.json"), *resume)
	must(t, err)
	if *again != "" {
		pattern, err := regexp.Compile(*again)
		must(t, err)
		l.forget(pattern.MatchString)
	}
	return l
}

// enqueue puts each value where the ledger says it has got to.
func (c *campaign) enqueue(values []mutation, kubeletVersion string) {
	var untried []mutation
	var stopped []stoppedValue
	for _, m := range values {
		switch verdictOn(m, c.ledger.Results) {
		case notRun:
			untried = append(untried, m)
		case notJudged:
			stopped = append(stopped, stoppedValue{m, c.ledger.Results[m.String()].Rollout})
		}
	}
	var deadline time.Time
	if *limit > 0 {
		deadline = time.Now().Add(*limit)
	}
	c.batches, c.stopped = newQueue(plan(untried, baseOf(c.present, kubeletVersion)), deadline), newQueue(stopped, deadline)
}

func (c *campaign) tryInPool(t *testing.T, p *pool, b batch) {
	began := time.Now()
	r, second := p.try(b)
	var findings []finding
	if second != nil {
		findings = examine(t, judge{p.lab, second}, b, c.present)
	}
	t.Logf("%s took %v", b, time.Since(began).Round(time.Second))
	switch {
	case second == nil && len(b) == 1:
		c.keep(t, b[0], result{Rollout: r, Among: 1})
		c.stopped.add(stoppedValue{b[0], r})
	case second == nil:
		t.Logf("splitting %s, which was stopped: %s", b, r.Message)
		c.batches.add(b.split(r.Message)...)
	case findings[0].Harm != "" && len(b) > 1:
		t.Logf("splitting %s, with which %s", b, findings[0].Harm)
		harmful := harmfulBatch{Harm: findings[0].Harm}
		for _, m := range b {
			harmful.Values = append(harmful.Values, m.String())
		}
		must(t, c.ledger.update(func() { c.ledger.HarmfulBatches = append(c.ledger.HarmfulBatches, harmful) }))
		c.batches.add(b.split(harmful.Harm)...)
	default:
		for i, m := range b {
			c.keep(t, m, result{Rollout: r, Finding: &findings[i], Among: len(b)})
		}
	}
}

func (c *campaign) tryByHand(t *testing.T, b *bench, v stoppedValue) {
	c.keep(t, v.mutation, result{Rollout: v.rollout, Finding: new(b.try(v.mutation, c.present)), Among: 1})
}

func (c *campaign) keep(t *testing.T, m mutation, r result) {
	must(t, c.ledger.update(func() { c.ledger.Results[m.String()] = r }))
	t.Log(summary(m, r))
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
