package txn

import (
	"errors"
	"fmt"
	"strings"

	"github.com/kubelet-agent/kubelet-agent/agent/internal/kubelet"
	"github.com/kubelet-agent/kubelet-agent/internal/kubeletconfig"
	"github.com/kubelet-agent/kubelet-agent/internal/phrase"
)

// Plan is what a change will do. Without Restart it does nothing to kubelet.
type Plan struct {
	Changes []kubeletconfig.Change `json:"changes,omitempty"`
	// Files are written or removed.
	Files  []string `json:"files,omitempty"`
	Reload bool     `json:"reload,omitempty"`
	// Drain holds the reasons why pods must leave first.
	Drain       []string `json:"drain,omitempty"`
	Checkpoints []string `json:"checkpoints,omitempty"`
	Restart     bool     `json:"restart,omitempty"`
	Warnings    []string `json:"warnings,omitempty"`
}

// errNoFacts says that the plan has asked for facts which the snapshot lacks.
var errNoFacts = errors.New("the machine has yet to be read")

// plan plans c. An error is a refusal, unless it is [kubelet.ErrBaseConfig] or
// [errNoFacts]. With live, preflight looks at the machine's state too.
func (t *step) plan(c Change, live bool) (Plan, error) {
	base := t.Config.Base
	from, to, fits, err := t.overlays(c)
	if err != nil {
		return Plan{}, err
	}
	p := Plan{Changes: kubeletconfig.Diff(from.Effective, to.Effective)}
	otherLevel := c.Origin == settingLevel && t.Level.Outdated != ""
	if len(p.Changes) == 0 && fits && !otherLevel && !t.mayRunOtherwise(from, to) {
		return p, nil
	}

	var facts kubelet.Facts
	if live {
		if t.Query.Facts = &to; t.Facts == nil {
			return p, errNoFacts
		}
		facts = *t.Facts
	}
	if facts.Running = from.Effective; t.Cluster.Node != nil {
		facts.PodCIDRs = t.Cluster.Node.Spec.PodCIDRs
	}
	facts.NoNameserver = facts.NoNameserver && !t.goesBack(c)
	if p.Warnings, err = preflight(base, to, facts); err != nil {
		return p, err
	}
	if err := t.checkRoom(c, to.Effective, facts.Facts); err != nil {
		return p, err
	}

	impact := kubeletconfig.ImpactBetween(from.Effective, to.Effective)
	p.Restart, p.Reload = true, !t.k.Overridden() && to.DropIn != nil
	p.Checkpoints = base.InRootDir(impact.Checkpoints)
	p.Drain = t.reasonsToDrain(c, impact, to.Effective, facts.Facts)
	if p.Files, err = changedFiles(base, from, to); err == nil && p.Reload {
		p.Files = append(p.Files, kubelet.OverridePath)
		_, err = base.Override()
	}
	return p, err
}

// overlays returns both ends of c. If the running revision no longer fits the base config, the
// base config stands in for it.
func (t *step) overlays(c Change) (from, to kubelet.Overlay, fits bool, err error) {
	if to, err = t.Config.Overlay(t.destination(c).Revision, c.To.Kubelet); err != nil {
		return from, to, false, err
	}
	if from, err = t.Config.Overlay(t.Running().Revision, c.To.Kubelet); err != nil {
		from = kubelet.Overlay{Overlay: kubeletconfig.Overlay{Base: to.Base, Effective: to.Base}}
	}
	return from, to, err == nil, nil
}

// goesBack reports whether c leads to the base config, or to a revision that the node has run.
func (t *step) goesBack(c Change) bool {
	return c.To.Revision.IsEmpty() || c.To.name() == t.Previous.name() || c.To.name() == t.Current.name()
}

// mayRunOtherwise reports whether kubelet's files say too little about what it
// runs to call a change empty. A value that the base config has gained since kubelet
// started is not in force just because the revision agrees with it.
func (t *step) mayRunOtherwise(from, to kubelet.Overlay) bool {
	edited := t.k.MainPID != 0 && t.Config.EditedAt.After(t.timeOf(t.k.Main.Started))
	return t.stray() || edited && string(from.DropIn) != string(to.DropIn)
}

func preflight(base kubelet.Base, o kubelet.Overlay, facts kubelet.Facts) (warnings []string, err error) {
	if err := base.Obstacle(o); err != nil {
		return nil, err
	}
	problems := kubeletconfig.Preflight(o.Overlay, facts.Facts)
	for _, warning := range problems.Warnings() {
		warnings = append(warnings, warning.String())
	}
	if err := problems.Err(); err != nil {
		return warnings, err
	}
	return warnings, facts.CheckLimits(o)
}

func changedFiles(base kubelet.Base, from, to kubelet.Overlay) (paths []string, err error) {
	old, err := base.Render(from, nil)
	if err != nil {
		return nil, err
	}
	next, err := base.Render(to, nil)
	for _, f := range next.Files {
		if !f.Is(old.Content(f.Path)) {
			paths = append(paths, f.Path)
		}
	}
	return paths, err
}

// summary names the first few changes.
func (p Plan) summary() string {
	const named = 5
	var parts []string
	for _, c := range p.Changes[:min(named, len(p.Changes))] {
		parts = append(parts, c.Path+" "+phrase.Clip(Describe(c.Redacted().New), 60)) // many may read Events
	}
	if more := len(p.Changes) - named; more > 0 {
		parts = append(parts, fmt.Sprintf("and %d more", more))
	}
	if parts == nil {
		return "no field changes"
	}
	return strings.Join(parts, ", ")
}

// Describe spells one side of a change for people.
func Describe(v kubeletconfig.Value) string {
	if v == "" {
		return "(not set)"
	}
	return v.String()
}
