// Package reserve works out how much a pool should reserve from what its nodes have
// measured. It is pure. Where it has a choice, it errs towards reserving more.
//
// Of this module it imports only api and phrase.
package reserve

import (
	"fmt"
	"slices"
	"time"

	"github.com/kubelet-agent/kubelet-agent/api"
)

// HeadroomPercent is added to a peak, for what the samples have missed.
const HeadroomPercent = 25

// Node is what one node of a pool has said.
type Node struct {
	Name        string
	CapacityMiB int64
	api.Usage
	// NoAnswer says why it has said nothing.
	NoAnswer string
	// Behind says that it lacks its pool's revision, which may take kubeReserved away or enforce a limit.
	Behind bool
}

// Advice is for one pool. It has figures only if Measured is above zero.
type Advice struct {
	Nodes int `json:"nodes"`
	// Measured counts the nodes that have any samples, and Sufficient those that have no gap.
	Measured   int `json:"measured"`
	Sufficient int `json:"sufficient"`
	// Gaps are the nodes for which the advice cannot be trusted. What they have measured counts all the same.
	Gaps []Gap `json:"gaps"`
	// Seconds is how long the measured nodes have been measured.
	Seconds Range `json:"seconds,omitzero"`

	// Memory is in mebibytes, and CPU in millicores.
	Memory Figures `json:"memoryMiB,omitzero"`
	CPU    Figures `json:"cpuMillicores,omitzero"`
	// PeakAt is when memory had its peak, by that node's clock, and Units were its largest users.
	PeakAt time.Time       `json:"peakAt,omitzero"`
	Units  []api.UnitUsage `json:"units,omitempty"`
	// History is the peak of memory in each [api.UsagePeriodLength], the latest last.
	History []int64 `json:"historyMiB,omitempty"`

	Notes []string `json:"notes,omitempty"`
	// Obstacle says why systemReserved alone cannot carry the advice.
	Obstacle string `json:"-"`
}

// Gap is a node whose use is not known well enough.
type Gap struct {
	Node   string  `json:"node"`
	Kind   GapKind `json:"kind"`
	Reason string  `json:"reason"`
}

// GapKind is for people and scripts alike.
type GapKind string

// The kinds of gap.
const (
	NoAnswer      GapKind = "no answer"
	NotMeasuring  GapKind = "not measuring"
	TooLittleData GapKind = "too little data"
)

// Range is the least and the most among a pool's nodes.
type Range struct {
	Least int64 `json:"least"`
	Most  int64 `json:"most"`
}

func rangeOf(values []int64) Range {
	if len(values) == 0 {
		return Range{}
	}
	return Range{slices.Min(values), slices.Max(values)}
}

// Figures are the evidence and the advice for one resource.
type Figures struct {
	// Reserved is what a node reserves now in all, and KubeReserved the part that the advice leaves as it is.
	Reserved     Range `json:"reserved"`
	KubeReserved Range `json:"kubeReserved"`
	// Median is that of the nodes' medians, and Peak the highest of their peaks.
	Median   int64  `json:"median"`
	Peak     int64  `json:"peak"`
	PeakNode string `json:"peakNode"`
	// Needed is Peak with the headroom.
	Needed int64 `json:"needed"`
	// SystemReserved is the least with which every node reserves its own peak and the
	// headroom. It is nil if every kubelet would ignore it.
	SystemReserved *int64 `json:"systemReserved,omitempty"`
	// Gained is what the pool's pods would gain in all. It is negative if they would give some up.
	Gained int64 `json:"gained"`
}

// Advise takes all the nodes of a pool. Each should have been measured for minData.
func Advise(nodes []Node, minData time.Duration) Advice {
	a := Advice{Nodes: len(nodes), Gaps: []Gap{}}
	var (
		measured []Node
		seconds  []int64
	)
	for _, n := range nodes {
		if err := n.Periods.Check(); err != nil {
			n = Node{Name: n.Name, NoAnswer: "its answer cannot be used: " + err.Error()}
		}
		if gap, found := n.gap(minData); found {
			a.Gaps = append(a.Gaps, gap)
		}
		if len(n.Periods) > 0 {
			measured, seconds = append(measured, n), append(seconds, int64(n.Periods.Measured().Seconds()))
		}
	}
	a.Measured, a.Sufficient, a.Seconds = len(measured), len(nodes)-len(a.Gaps), rangeOf(seconds)
	if len(measured) == 0 {
		return a
	}
	a.Memory, a.CPU, a.History = memory.figures(measured), cpu.figures(measured), history(measured)
	peak := measured[slices.IndexFunc(measured, func(n Node) bool { return n.Name == a.Memory.PeakNode })].Periods.Peak()
	a.PeakAt, a.Units = peak.PeakAt, peak.Units
	a.Notes, a.Obstacle = notes(measured, a), obstacle(measured, a)
	return a
}

func (n Node) gap(minData time.Duration) (Gap, bool) {
	switch measured := n.Periods.Measured(); {
	case n.NoAnswer != "":
		return Gap{n.Name, NoAnswer, n.NoAnswer}, true
	case n.Failure != "":
		return Gap{n.Name, NotMeasuring, n.Failure}, true
	case measured == 0 || measured < minData:
		return Gap{n.Name, TooLittleData, fmt.Sprintf("it has been measured for %s, and --min-data is %s", Span(measured), Span(minData))}, true
	case n.Reserved == nil:
		return Gap{n.Name, NotMeasuring, "its reservation is not known"}, true
	}
	return Gap{}, false
}

// reserved takes a reservation that is not known for none, so that nothing is counted on.
func (n Node) reserved() api.Reservation {
	if n.Reserved == nil {
		return api.Reservation{}
	}
	return *n.Reserved
}

// resource is how the advice treats memory, or CPU.
type resource struct {
	of func(api.Resources) int64
	// step is what the advice is a multiple of.
	step int64
	// ignored says that kubelet does not use the amount in systemReserved.
	ignored func(api.Reservation) bool
	// alone says that this amount must cover the use without kubeReserved.
	alone func(api.Reservation) bool
}

var (
	memory = resource{
		of: func(r api.Resources) int64 { return r.MiB }, step: 1,
		ignored: func(api.Reservation) bool { return false },
		// The kernel kills at an enforced limit, whatever else is reserved.
		alone: func(r api.Reservation) bool { return r.Enforced },
	}
	cpu = resource{
		of: func(r api.Resources) int64 { return r.Millicores }, step: 10,
		ignored: func(r api.Reservation) bool { return r.CPUs > 0 },
		// An enforced amount is the daemons' weight against busy pods.
		alone: func(r api.Reservation) bool { return r.Enforced || r.EnforcedCPU },
	}
)

// needed is never zero, which the static CPU policy would refuse.
func (r resource) needed(peak int64) int64 {
	hundredths := max(1, peak*(100+HeadroomPercent))
	return (hundredths + 100*r.step - 1) / (100 * r.step) * r.step
}

func (r resource) figures(nodes []Node) (f Figures) {
	var medians, reserved, kube, wanted, system []int64
	for _, n := range nodes {
		peak, has := r.of(Peak(n.Periods)), n.reserved()
		if peak > f.Peak || f.PeakNode == "" {
			f.Peak, f.PeakNode = peak, n.Name
		}
		medians = append(medians, r.of(Median(n.Periods)))
		if n.Reserved != nil {
			reserved = append(reserved, r.of(has.Total()))
		}
		if r.ignored(has) {
			continue
		}
		if n.Reserved != nil {
			kube, system = append(kube, r.of(has.Kube)), append(system, r.of(has.System))
		}
		if r.alone(has) || n.Behind {
			has.Kube = api.Resources{}
		}
		wanted = append(wanted, max(0, r.needed(peak)-max(0, r.of(has.Kube))))
	}
	slices.Sort(medians)
	f.Reserved, f.KubeReserved, f.Median, f.Needed = rangeOf(reserved), rangeOf(kube), medians[len(medians)/2], r.needed(f.Peak)
	if wanted != nil {
		f.SystemReserved = new(slices.Max(wanted))
	}
	for _, now := range system {
		f.Gained += now - *f.SystemReserved
	}
	return f
}
