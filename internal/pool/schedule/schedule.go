// Package schedule reads when a pool may begin a change: in which windows of time, and
// after which other pools. Package plan acts on that. It also checks all of a pool's settings,
// for the webhook and the plugin.
//
// It holds a cron parser and the time zone database, so the agent must not import it,
// and neither may packages pool and plan.
package schedule

import (
	"slices"

	"github.com/kubelet-agent/kubelet-agent/internal/kubeletconfig"
	"github.com/kubelet-agent/kubelet-agent/internal/resource"
)

// Schedule is what a pool's annotations say. The zero Schedule allows a change at any time.
type Schedule struct {
	// Window is nil for a pool that has none.
	Window *Window
	// After lists the pools that go first: those that it names, and then those that they come after.
	After []string
	// Err says what is wrong with the annotations.
	Err error
}

// Of returns the schedule of one of the pools.
func Of(name string, pools []resource.Pool) Schedule {
	i := slices.IndexFunc(pools, func(p resource.Pool) bool { return p.Name == name })
	if i < 0 {
		return Schedule{}
	}
	window, windowProblems := ReadWindow(pools[i])
	after, orderProblems := NewOrder(pools).Before(pools[i])
	return Schedule{Window: window, After: after, Err: slices.Concat(windowProblems, orderProblems).Err()}
}

func refuse(p resource.Pool, annotation, message, hint string) kubeletconfig.Problems {
	return kubeletconfig.Problems{{
		Severity: kubeletconfig.Error, Code: kubeletconfig.CodeInvalidValue, Source: p.Source(),
		Path: "metadata.annotations." + annotation, Message: message, Hint: hint,
	}}
}
