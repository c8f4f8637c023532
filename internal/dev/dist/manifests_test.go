package main

import (
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	"github.com/kubelet-agent/kubelet-agent/internal/dev/testtool"
)

type object struct {
	Kind     string
	Metadata struct{ Name string }
	Spec     json.RawMessage
	Rules    []struct{ Resources, Verbs []string }
}

func objectsIn(t *testing.T, dir string) []object {
	t.Helper()
	var objects []object
	for document := range strings.SplitSeq(string(must(kustomize(dir))), "\n---\n") {
		var o object
		if err := yaml.Unmarshal([]byte(document), &o); err != nil {
			t.Fatal(err)
		}
		objects = append(objects, o)
	}
	return objects
}

func TestOpenShiftOverlayCannotChangeWhatTheMCOOwns(t *testing.T) {
	writes := func(verb string) bool { return verb != "get" && verb != "list" && verb != "watch" }
	owned := func(resource string) bool {
		return slices.Contains([]string{"*", "kubeletconfigs", "kubeletconfigs/status", "machineconfigs", "machineconfigpools"}, resource)
	}
	var definitions []string
	for _, o := range objectsIn(t, "../../../deploy/openshift") {
		if o.Kind == "CustomResourceDefinition" {
			definitions = append(definitions, o.Metadata.Name)
		}
		for _, rule := range o.Rules {
			if slices.ContainsFunc(rule.Resources, owned) && slices.ContainsFunc(rule.Verbs, writes) {
				t.Errorf("%s %s allows %v on %v", o.Kind, o.Metadata.Name, rule.Verbs, rule.Resources)
			}
		}
	}
	if !slices.Equal(definitions, []string{"livekubeletconfigs.kubelet-agent.io"}) {
		t.Errorf("the overlay brings the CRDs %v", definitions)
	}
}

func TestAlertsFireWhenTheyShould(t *testing.T) {
	testtool.Require(t, "promtool")
	objects := objectsIn(t, "../../../deploy/openshift")
	rule := objects[slices.IndexFunc(objects, func(o object) bool { return o.Kind == "PrometheusRule" })]
	dir := t.TempDir()
	if err := os.WriteFile(filepath.Join(dir, "rules.yaml"), rule.Spec, 0o644); err != nil {
		t.Fatal(err)
	}
	run(t, ".", "cp", "testdata/alerts_test.yaml", dir)
	run(t, dir, "promtool", "check", "rules", "rules.yaml")
	run(t, dir, "promtool", "test", "rules", "alerts_test.yaml")
}
