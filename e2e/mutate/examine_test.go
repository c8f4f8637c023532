package mutate

import (
	"errors"
	"slices"
	"testing"
)

// finding is what became of a node that ran a config.
type finding struct {
	// Harm is the judge's complaint, if it has one.
	Harm string `json:"harm,omitempty"`
	// Exited says that the harm is that kubelet would not run.
	Exited bool `json:"exited,omitempty"`
	// Ignored says that kubelet reported the same for the field as without the value.
	Ignored bool `json:"ignored,omitempty"`
}

// examine judges a node that runs the batch, and returns a finding for each of its values.
func examine(t *testing.T, j judge, b batch, present document) []finding {
	switch err := j.harm(t.Context()); {
	case errors.Is(err, errLab):
		t.Fatal(err)
	case err != nil:
		return slices.Repeat([]finding{{Harm: err.Error(), Exited: errors.Is(err, errKubeletExited)}}, len(b))
	}
	// The API server knows kubelet's port, whatever the config has made it.
	running := document(j.lab.Kubectl("get", "--raw", "/api/v1/nodes/"+j.node.Name+"/proxy/configz")).at("kubeletconfig")
	findings := make([]finding, len(b))
	for i, m := range b {
		findings[i].Ignored = besideConfig[m.field] == nil && running.at(m.keys...).equals(present.at(m.keys...))
	}
	return findings
}
