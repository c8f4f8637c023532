// Package daemon is the running agent. One goroutine, the loop, makes every change to
// the node, so healing and the transaction never race. Everything else only wakes it.
//
// Each step of the loop observes the node once, lets heal and txn decide, arbitrates
// between them, has effects carry the decisions out, and reports.
//
// It may import any package of the agent's but install.
package daemon

import (
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"go.uber.org/zap"

	"github.com/kubelet-agent/kubelet-agent/agent/internal/cluster"
	"github.com/kubelet-agent/kubelet-agent/agent/internal/effects"
	"github.com/kubelet-agent/kubelet-agent/agent/internal/heal"
	"github.com/kubelet-agent/kubelet-agent/agent/internal/observe"
	"github.com/kubelet-agent/kubelet-agent/agent/internal/report"
	"github.com/kubelet-agent/kubelet-agent/agent/internal/state"
	"github.com/kubelet-agent/kubelet-agent/agent/internal/txn"
	"github.com/kubelet-agent/kubelet-agent/agent/internal/verdict"
	"github.com/kubelet-agent/kubelet-agent/internal/wake"
)

const (
	holdFile    = state.Dir + "/hold.json"
	targetFile  = state.Dir + "/cluster.json"
	historyFile = state.Dir + "/history.json"
	usageFile   = state.Dir + "/usage.json"
)

// Options are the admin's say in what the daemon does.
type Options struct {
	txn.Options
	heal.Policy
	MetricsAddress string
}

// parts are what a daemon works with. A test replaces them to run it without root.
type parts struct {
	log     *zap.Logger
	bootID  string
	sources observe.Sources
	systemd effects.Systemd
	cluster interface {
		observe.Cluster
		Follow(cluster.Target)
	}
	reporter interface {
		Publish(report.Node)
		Record(report.Event)
		History() []report.Entry
	}
	forecast forecaster
	usage    usageMonitor
	// woken asks for a step.
	woken wake.Signal
	// notify sends a message to systemd, as sd_notify does.
	notify func(string)
}

type daemon struct {
	parts
	options Options

	// Any goroutine may use these.
	events   *prometheus.CounterVec
	requests chan request
	latest   atomic.Pointer[outcome] // nil until systemd has first answered
	// busySince is when the present step began, and nil between steps.
	busySince atomic.Pointer[time.Time]

	// Only the loop uses these.
	observer   *observe.Observer
	node       effects.Node
	healer     heal.Healer
	txn        txn.State
	troubles   verdict.Watch
	hold       hold
	target     targetMemory
	answer     chan<- txn.Outcome // for the request that txn has
	ended      *txn.Outcome       // of that request, until the step is over
	blindSince time.Time          // zero while systemd answers
	loggedErr  string
}

func newDaemon(p parts, o Options) *daemon {
	d := &daemon{
		parts: p, options: o, events: newEventCounter(), requests: make(chan request),
		observer: observe.New(p.sources, p.cluster, p.log, p.woken.Send),
		node:     effects.Node{FS: p.sources.FS, Systemd: p.systemd, Log: p.log},
	}
	d.hold = hold{file: d.stored(holdFile), log: p.log}
	d.target = targetMemory{file: d.stored(targetFile), log: p.log}
	return d
}

func (d *daemon) stored(path string) state.File {
	return state.File{FS: d.sources.FS, Path: path, ReadOnly: d.options.ObserveOnly}
}

func (d *daemon) record(event report.Event) {
	d.reporter.Record(event)
	d.events.WithLabelValues(string(event.Code)).Inc()
}
