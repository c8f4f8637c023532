package resource

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/kubelet-agent/kubelet-agent/internal/kubeletconfig"
)

const goldSelector = `"machineConfigPoolSelector": {"matchLabels": {"tier": "gold"}}`

func parseSpec(members string) Config {
	const object = `{"apiVersion": "kubelet-agent.io/v1", "kind": "LiveKubeletConfig", "metadata": {"name": "a"}, "spec": {%s}}`
	return ParseConfig(fmt.Appendf(nil, object, members), Options{})
}

func TestEachMistakeHasItsCode(t *testing.T) {
	for members, want := range map[string]kubeletconfig.Code{
		`"logLevels": 1`:                                      kubeletconfig.CodeUnknownField,
		`"maxPods": 1`:                                        kubeletconfig.CodeMisplacedField,
		`"kubeletConfig": {}`:                                 kubeletconfig.CodeNoEffect,
		`"kubeletConfig": []`:                                 kubeletconfig.CodeNotAMap,
		`"kubeletConfig": {"MaxPods": 1}`:                     kubeletconfig.CodeWrongCase,
		`"kubeletConfig": {"maxPods": -1}`:                    kubeletconfig.CodeOutOfRange,
		`"kubeletConfig": {"maxPods": "${PODS}"}`:             kubeletconfig.CodeWrongType,
		`"kubeletConfig": {"clusterDomain": "a"}`:             kubeletconfig.CodeForbiddenField,
		`"kubeletConfig": {"allowedUnsafeSysctls": "net.*"}`:  kubeletconfig.CodeNotAList,
		`"kubeletConfig": {"kubeReserved": {"memory": "1g"}}`: kubeletconfig.CodeInvalidValue,
		`"kubeletConfig": {"kubeReserved": {"memory": "1m"}}`: kubeletconfig.CodeSuspectValue,
		`]`: kubeletconfig.CodeInvalidSyntax,
	} {
		if got := parseSpec(goldSelector + ", " + members).Problems; len(got) != 1 || got[0].Code != want {
			t.Errorf("%s: got %#v, want only %s", members, got, want)
		}
	}
}

func TestABrokenSelectorIsToldFromAMissingOne(t *testing.T) {
	for members, want := range map[string]bool{
		`"logLevel": 1`:                   false,
		`"logLevels": 1`:                  false,
		`"maxPods": 1`:                    false,
		`"machineConfigPoolSelector": {}`: false,
		goldSelector + `, "selector": {}`: false,
		`"kubeletConfig": {"maxPods": "machineConfigPoolSelector%"}`: false, // the hint repeats this text
		`"selector": {}`:                                true,
		`"machineConfigPoolSelectr": {}`:                true,
		`"machineConfigPoolSelector": {"tier": "gold"}`: true,
		`"kubeletConfig": {` + goldSelector + `}`:       true,
	} {
		if got := parseSpec(members).SelectorBroken; got != want {
			t.Errorf("%s: got %t", members, got)
		}
	}
}

func TestProblemsPastTheLimitStillCount(t *testing.T) {
	var flood strings.Builder
	for i := range 150 {
		fmt.Fprintf(&flood, `"unknown%d": 1, `, i)
	}
	config := parseSpec(flood.String() + `"machineConfigPoolSelector": {"matchLabels": {"a": "b"}, "matchExpression": []}`)
	omitted := func(p kubeletconfig.Problem) bool { return p.Code == kubeletconfig.CodeProblemsOmitted }
	if len(config.Problems) != 101 || !slices.ContainsFunc(config.Problems, omitted) || config.Selector != nil {
		t.Errorf("got %d problems and the selector %v", len(config.Problems), config.Selector)
	}
}
