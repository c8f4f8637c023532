package plugin

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	"github.com/kubelet-agent/kubelet-agent/api"
	"github.com/kubelet-agent/kubelet-agent/internal/fleet"
	"github.com/kubelet-agent/kubelet-agent/internal/kubeletconfig"
	"github.com/kubelet-agent/kubelet-agent/internal/nodeplan"
	"github.com/kubelet-agent/kubelet-agent/internal/pool"
	"github.com/kubelet-agent/kubelet-agent/internal/pool/plan"
	"github.com/kubelet-agent/kubelet-agent/internal/resource"
)

// assignment is a revision that a pool would give to some of its nodes.
type assignment struct {
	pool  resource.Pool
	next  pool.Rendering
	nodes []node
}

func (a assignment) disruption() api.Disruption {
	return plan.ReadSettings(a.pool.Annotations, nil).Disruption
}

// group is the nodes of a pool that would go through the same change.
type group struct {
	Nodes      []string      `json:"nodes"`
	Changes    []fieldChange `json:"changes"`
	Disruption disruption    `json:"disruption"`
	// Because names the fields, or the annotation, that call for a drain.
	Because []string `json:"because,omitempty"`
	// Reasons are the nodes' own, for a drain of any of them, a refusal or a wait.
	Reasons []string `json:"reasons,omitempty"`
	// Evicts names the pods that a drain would move, by node.
	Evicts map[string][]string `json:"evicts,omitempty"`
	// Allocatable is what each node's pods would gain, by resource. A loss is negative.
	Allocatable map[string]string `json:"allocatable,omitempty"`
	Warnings    []string          `json:"warnings,omitempty"`
	// NoAnswer says why the nodes have not planned the change themselves. The rest is then
	// a forecast from their revisions, in which an empty side of a change is the node's own value.
	NoAnswer string `json:"noAnswer,omitempty"`
}

type disruption string

const (
	disruptionNone    = disruption(nodeplan.None)
	disruptionRestart = disruption(nodeplan.Restart)
	disruptionDrain   = disruption(nodeplan.Drain)
	disruptionRefuse  = disruption(nodeplan.Refuse)
	disruptionWait    = disruption(nodeplan.Wait)
	// disruptionMayDrain is only ever forecast.
	disruptionMayDrain disruption = "mayDrain"
)

const (
	readinessNote = "before Kubernetes 1.35, a restart of kubelet makes pods with readiness probes unready for a moment"
	refusalNote   = "the pool halts at the first node that refuses, and that node keeps what it has"
)

type planAnswers map[string]fleet.Answer[nodeplan.Answer]

// planSources are where a preview learns about nodes.
type planSources struct {
	// ask returns an answer for each node, by its name.
	ask      func([]assignment) planAnswers
	revision func(name string) (api.Revision, error)
}

func (c *clients) planSources(ctx context.Context, asker fleet.Client) planSources {
	known := map[string]api.Revision{}
	return planSources{
		ask: func(all []assignment) planAnswers { return askForPlans(ctx, asker, all) },
		revision: func(name string) (revision api.Revision, err error) {
			revision, found := known[name]
			if !found {
				revision, err = c.revision(ctx, name)
				known[name] = revision
			}
			return revision, err
		},
	}
}

// askForPlans asks the nodes of all the pools at once, so that silent ones cost one timeout.
func askForPlans(ctx context.Context, asker fleet.Client, all []assignment) planAnswers {
	var nodes []fleet.Node
	questions, answers := map[string][]byte{}, planAnswers{}
	for _, a := range all {
		question, _ := json.Marshal(nodeplan.Question{Name: a.next.Name, Content: a.next.Content, Disruption: a.disruption()}) // it has only strings
		for _, n := range a.nodes {
			nodes, questions[n.name] = append(nodes, n.toAsk), question
		}
	}
	if len(nodes) == 0 {
		return answers
	}
	for _, answer := range fleet.AskAgentsAbout[nodeplan.Answer](ctx, asker, nodes, questions, nodeplan.Command) {
		answers[answer.Node] = answer
	}
	return answers
}

func changePools(all []assignment, from planSources) ([]poolChange, error) {
	answers, changes := from.ask(all), []poolChange{}
	for _, a := range all {
		groups, err := a.groups(answers, from)
		if err != nil {
			return nil, err
		}
		change := poolChange{Name: a.pool.Name, Revision: a.next.Name, Groups: groups, Notes: obstacles(a.pool, a.nodes)}
		change.Notes = append(change.Notes, karpenterNotes(a.nodes, groups)...)
		if change.refused() {
			change.Notes = append(change.Notes, refusalNote)
		}
		if slices.ContainsFunc(groups, func(g group) bool { return g.Disruption != disruptionNone && g.Disruption != disruptionRefuse }) {
			change.Notes = append(change.Notes, readinessNote)
		}
		changes = append(changes, change)
	}
	return changes, nil
}

// groups are in the order of their first nodes.
func (a assignment) groups(answers planAnswers, from planSources) ([]group, error) {
	type kind struct {
		revision string
		size     kubeletconfig.Size
	}
	groups, forecasts := []group{}, map[kind]nodeplan.Answer{}
	for _, n := range a.nodes {
		answer := answers[n.name]
		if answer.NoAnswer == "" && !understood(answer.Value.Action) {
			answer.NoAnswer = fmt.Sprintf("the plugin does not know the agent's action %q", answer.Value.Action)
		}
		if k := (kind{n.Current, n.size}); answer.NoAnswer != "" {
			if _, known := forecasts[k]; !known {
				current, err := from.revision(n.Current)
				if err == nil {
					forecasts[k], err = a.forecast(current, n.size)
				}
				if err != nil {
					return nil, fmt.Errorf("node %s: %w", n.name, err)
				}
			}
			answer.Value = forecasts[k]
		}
		i := slices.IndexFunc(groups, func(g group) bool { return g.takes(answer) })
		if i < 0 {
			i, groups = len(groups), append(groups, a.newGroup(answer))
		}
		groups[i].add(n.name, answer.Value)
	}
	return groups, nil
}

func understood(a nodeplan.Action) bool {
	return slices.Contains([]nodeplan.Action{nodeplan.None, nodeplan.Restart, nodeplan.Drain, nodeplan.Refuse, nodeplan.Wait}, a)
}

// forecast stands in for a node's answer. It knows neither the base config nor the pods.
func (a assignment) forecast(current api.Revision, size kubeletconfig.Size) (nodeplan.Answer, error) {
	changes, err := kubeletconfig.DiffRevisions(current, a.next.Revision, size)
	d, _ := a.disruptionOf(changes)
	return nodeplan.Answer{Action: nodeplan.Action(d), Changes: changes}, err
}

// disruptionOf judges changes by their fields alone, and names what calls for a drain.
func (a assignment) disruptionOf(changes []kubeletconfig.Change) (d disruption, because []string) {
	switch impact := kubeletconfig.ImpactOf(changes); {
	case len(changes) == 0:
		return disruptionNone, nil
	case len(impact.Drain) > 0:
		return disruptionDrain, impact.Drain
	case a.disruption() == api.DisruptionDrain:
		return disruptionDrain, []string{api.AnnotationDisruption}
	case len(impact.MayDrain) > 0:
		return disruptionMayDrain, impact.MayDrain
	}
	return disruptionRestart, nil
}

func (a assignment) newGroup(answer fleet.Answer[nodeplan.Answer]) group {
	p := answer.Value
	g := group{
		Changes: withSources(p.Changes, a.next.Merged), Disruption: disruption(p.Action),
		Allocatable: p.Allocatable, Warnings: p.Warnings, NoAnswer: answer.NoAnswer,
	}
	if g.Disruption == disruptionDrain || g.Disruption == disruptionMayDrain {
		_, g.Because = a.disruptionOf(p.Changes)
	}
	factsOf := factsIn(a.next)
	for i := range g.Changes {
		g.Changes[i].fieldFacts = factsOf(g.Changes[i].Path)
	}
	return g
}

// takes lets the reasons for a drain differ, since they count each node's pods.
func (g *group) takes(answer fleet.Answer[nodeplan.Answer]) bool {
	p := answer.Value
	return g.Disruption == disruption(p.Action) && g.NoAnswer == answer.NoAnswer &&
		(p.Action == nodeplan.Drain || slices.Equal(g.Reasons, p.Reasons)) &&
		slices.EqualFunc(g.Changes, p.Changes, func(a fieldChange, b kubeletconfig.Change) bool { return a.Change == b.Redacted() }) &&
		maps.Equal(g.Allocatable, p.Allocatable) && slices.Equal(g.Warnings, p.Warnings)
}

func (g *group) add(node string, p nodeplan.Answer) {
	g.Nodes = append(g.Nodes, node)
	for _, reason := range p.Reasons {
		if !slices.Contains(g.Reasons, reason) {
			g.Reasons = append(g.Reasons, reason)
		}
	}
	if len(p.Evicts) > 0 {
		if g.Evicts == nil {
			g.Evicts = map[string][]string{}
		}
		g.Evicts[node] = p.Evicts
	}
}
