package plugin

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/kubelet-agent/kubelet-agent/api"
	"github.com/kubelet-agent/kubelet-agent/internal/fleet"
	"github.com/kubelet-agent/kubelet-agent/internal/kubeletconfig"
	"github.com/kubelet-agent/kubelet-agent/internal/manifest"
	"github.com/kubelet-agent/kubelet-agent/internal/nodeplan"
	"github.com/kubelet-agent/kubelet-agent/internal/pool"
)

// answering has every node run inForce. Those that have no plan are silent.
func answering(inForce api.Revision, plans map[string]nodeplan.Answer) planSources {
	return planSources{
		revision: func(string) (api.Revision, error) { return inForce, nil },
		ask: func(all []assignment) planAnswers {
			answers := planAnswers{}
			for _, a := range all {
				for _, n := range a.nodes {
					answers[n.name] = fleet.Answer[nodeplan.Answer]{NoAnswer: "it was silent"}
					if plan, found := plans[n.name]; found {
						answers[n.name] = fleet.Answer[nodeplan.Answer]{Value: plan}
					}
				}
			}
			return answers
		},
	}
}

func loaded(text string, besideMCO bool) manifest.Set {
	return manifest.Load([]string{"-"}, strings.NewReader(text), manifest.Options{OpenShift: besideMCO})
}

func workers(names ...string) (nodes []node) {
	for _, name := range names {
		nodes = append(nodes, workerOf(name, 8))
	}
	return nodes
}

func TestDiffGroupsTheNodesOwnPlansAndForecastsOnlyForTheSilent(t *testing.T) {
	from := func(old kubeletconfig.Value) []kubeletconfig.Change {
		return []kubeletconfig.Change{{Path: "maxPods", Old: old, New: "20"}}
	}
	lost := map[string]string{"pods": "-230"}
	plans := map[string]nodeplan.Answer{
		"a": {Action: nodeplan.Restart, Changes: from("250"), Allocatable: lost},
		"b": {Action: nodeplan.Drain, Changes: from("250"), Allocatable: lost, Reasons: []string{"30 pods run"}, Evicts: []string{"shop/web"}},
		"c": {Action: nodeplan.Drain, Changes: from("250"), Allocatable: lost, Reasons: []string{"40 pods run"}, Evicts: []string{"shop/db"}},
		"d": {Action: nodeplan.Restart, Changes: from("10"), Allocatable: map[string]string{"pods": "10"}},
		"e": {Action: nodeplan.Refuse, Changes: from("250"), Reasons: []string{"the DaemonSets would not fit"}},
		"f": {Action: nodeplan.None},
		"g": {Action: nodeplan.Wait, Changes: from("250"), Reasons: []string{"kubelet would not survive"}},
		"h": {Action: "reboot"},
		"i": {},
	}
	change := propose(clusterWith("", false), loaded(forWorkers("x", "kubeletConfig: {maxPods: 20}"), false), false)
	v, err := change.preview(workers("a", "b", "c", "d", "e", "f", "g", "h", "i", "j"), answering(api.Revision{}, plans))
	if err != nil || !v.refused() {
		t.Errorf("refused is %t, and the error %v", v.refused(), err)
	}
	data, _ := json.Marshal(v)
	expectLines(t, string(data), `"disruption":"drain","because":["maxPods"],"reasons":["30 pods run","40 pods run"]`)
	expectLines(t, printed(v),
		"1 node: a ~ maxPods: 250 -> 20 (KubeletConfig/x) allocatable on each node: pods -230 disruption: kubelet restarts, and pods keep running",
		"2 nodes: b, c", "(30 pods run, 40 pods run) b evicts shop/web c evicts shop/db",
		"1 node: d ~ maxPods: 10 -> 20 (KubeletConfig/x) allocatable on each node: pods +10",
		"would refuse: the DaemonSets would not fit", "halts at the first node that refuses",
		"1 node: f disruption: none", "would wait: kubelet would not survive",
		`1 node: h no answer: the plugin does not know the agent's action "reboot"`, `1 node: i no answer`,
		"1 node: j no answer: it was silent so this is a forecast", "+ maxPods: the node's own -> 20",
	)
}

func TestPreviewsShowNoSecretAndNameANodeThatOnlyObserves(t *testing.T) {
	present, nodes := clusterWith(forWorkers("x", "kubeletConfig: {staticPodURL: 'https://u:secret@h/old'}"), false), workers("a")
	r := present.Render(pool.Worker)
	nodes[0].Reason.Code = api.CodeObserveOnly
	change := propose(present, loaded(forWorkers("x", "kubeletConfig: {staticPodURLHeader: {Authorization: [secret]}}"), false), false)
	v, err := change.preview(nodes, answering(r.Revision, nil))
	expectLines(t, fmt.Sprintln(printed(v), err), "- staticPodURL: (not shown)", "!secret", "with --observe-only, and so unchanged for now: a")
	e, err := explainRunning(r, nodes, "", `{"staticPodURL": "https://u:secret@h/base"}`)
	expectLines(t, fmt.Sprintln(printed(e), err), "staticPodURL (not shown) (not shown)", "!secret")
}

func TestDiffPreviewsDeletions(t *testing.T) {
	base, busy := forWorkers("base", "kubeletConfig: {maxPods: 100}"), forWorkers("busy", "kubeletConfig: {registryBurst: 20}")
	low := forWorkers("low", "kubeletConfig: {imageGCLowThresholdPercent: 90}")
	high := forWorkers("high", "kubeletConfig: {imageGCHighThresholdPercent: 95}")
	for name, c := range map[string]struct {
		cluster, files   string
		prune, besideMCO bool
		want             []string
	}{
		"one of two":           {cluster: base + busy, files: busy, want: []string{"deleted: KubeletConfig/busy", "- registryBurst: 20 ->", "!maxPods"}},
		"by its name alone":    {cluster: base, files: forWorkers("base", "logLevel: 4"), want: []string{"- maxPods: 100 ->", "!verbosity"}},
		"one that is not here": {cluster: base, files: busy, want: []string{"the cluster has no KubeletConfig/busy", "Nothing would change"}},
		"one that is invalid":  {cluster: base + forWorkers("typo", "kubeletConfig: {maxPod: 1}"), files: forWorkers("typo", "logLevel: 4"), want: []string{"pool worker: rendered-", "!frozen"}},
		"one that is needed":   {cluster: low + high + forWorkers("cap", "kubeletConfig: {maxPod: 1}"), files: high, want: []string{"would be frozen"}},
		"a custom pool":        {cluster: base + poolFor("special", "", "b"), files: poolFor("special", "", "b"), want: []string{"pool worker:", "1 node: b"}},
		"a built-in pool":      {cluster: base, files: poolFor("worker", "", "a"), want: []string{"Nothing would change"}},
		"the operator's":       {besideMCO: true, cluster: base, files: base, want: []string{"Machine Config Operator applies", "- maxPods: 100 ->", "rebooted"}},
		"what the files lack":  {prune: true, cluster: base + busy, files: strings.Replace(base, "100", "90", 1), want: []string{"deleted: KubeletConfig/busy", "100 -> 90", "- registryBurst"}},
		"nothing to prune":     {prune: true, cluster: base, files: base, want: []string{"Nothing would change"}},
	} {
		t.Run(name, func(t *testing.T) {
			present, set := clusterWith(c.cluster, c.besideMCO), loaded(c.files, c.besideMCO)
			change := proposeDeletion(present, set)
			if c.prune {
				change = propose(present, set, true)
			}
			v, err := change.preview(workers("a", "b"), answering(present.Render(pool.Worker).Revision, nil))
			expectLines(t, fmt.Sprintln(change.findings(), printed(v), err), c.want...)
		})
	}
}

func TestUninstallPreviewNamesEveryNodeThatHasARevision(t *testing.T) {
	present := clusterWith(forWorkers("base", "kubeletConfig: {maxPods: 100}")+poolFor("one", "", "stray")+poolFor("two", "", "stray"), false)
	r := present.Render(pool.Worker)
	nodes := workers("a", "plain", "stray")
	nodes[0].Current, nodes[2].Current = r.Name, r.Name
	v, err := previewUninstall(present, nodes, answering(r.Revision, map[string]nodeplan.Answer{
		"a": {Action: nodeplan.Restart, Changes: []kubeletconfig.Change{{Path: "maxPods", Old: "100", New: "250"}}},
	}))
	expectLines(t, fmt.Sprintln(printed(v), err), "pool worker: "+api.EmptyRevisionName(pool.Worker), "1 node: a ~ maxPods: 100 -> 250 disruption",
		"!plain", "node stray is in the custom pools one and two, and so a member of none; only --force", "removed from 3 nodes")
}

func TestExplainGroupsAPoolsNodesByWhatTheyRun(t *testing.T) {
	r := clusterWith(forWorkers("base", "kubeletConfig: {maxPods: 100}"), false).Render(pool.Worker)
	nodes := workers("a", "b", "c", "d", "e")
	for i := range 4 {
		nodes[i].Current = r.Name
	}
	const usual = `{"maxPods": 100, "registryBurst": 10}`
	for field, want := range map[string][]string{
		"maxPods": {
			"maxPods 100 100 b, c KubeletConfig/base maxPods 100 - d, e KubeletConfig/base maxPods 100 250 a", "can break",
			"d: no answer: it was silent", "e: no answer: its configz cannot be read", "not in force on e",
		},
		"":              {"maxPods 100 250 a", "!registryBurst", "!can break"},
		"registryBurst": {"registryBurst - 10 b, c the node's base config", "registryBurst - - a the", "!maxPods"},
		"newField":      {"newField - 1 a", "!no field"},
		"registryBurs":  {`did you mean "registryBurst"?`},
		"maxPod":        {`no field "maxPod"; did you mean "maxPods"?`},
	} {
		e, err := explainRunning(r, nodes, field, `{"maxPods": 250, "newField": 1}`, usual, usual, "", "[]")
		expectLines(t, fmt.Sprintln(printed(e), err), want...)
	}
	e, err := explainPool(r, nil, "maxPods", nil)
	expectLines(t, fmt.Sprintln(printed(e), err), "the pool has no nodes", "maxPods 100 - - KubeletConfig/base", "!no answer")
}

// explainRunning explains a pool whose kubelets run these configs. One with "" is silent.
func explainRunning(r pool.Rendering, nodes []node, field string, configs ...string) (poolExplanation, error) {
	read := readExplained(r, nodes, field)
	answers := make([]fleet.Answer[kubeletconfig.Running], len(configs))
	for i, config := range configs {
		var err error
		if config == "" {
			answers[i].NoAnswer = "it was silent"
		} else if answers[i].Value, err = read([]byte(`{"kubeletconfig": ` + config + `}`)); err != nil {
			answers[i].NoAnswer = err.Error()
		}
	}
	return explainPool(r, nodes, field, answers)
}
