package heal

import (
	"bytes"
	"encoding/json"
	"os"
	"slices"

	"github.com/kubelet-agent/kubelet-agent/systemd"
)

// record stores what the agent sees on the node, for the table tests of its diagnosis.
func (n *node) record(name string) {
	n.t.Helper()
	if name == "" || os.Getenv("RECORD_SNAPSHOTS") == "" {
		return
	}
	data, err := shorten([]byte(n.Sh("kubelet-agent diagnose --snapshot")))
	if err == nil {
		err = os.WriteFile("../../agent/internal/heal/testdata/snapshots/"+name+".json", data, 0o644)
	}
	if err != nil {
		n.t.Fatal(err)
	}
}

// shorten drops the paths of unit files and the edges that lead out of the
// snapshot, which are most of its size, and puts each unit and job on a line.
func shorten(snapshot []byte) ([]byte, error) {
	var fields map[string]json.RawMessage
	var units systemd.Graph
	err := json.Unmarshal(snapshot, &fields)
	if err == nil {
		err = json.Unmarshal(fields["units"], &units)
	}
	if err != nil {
		return nil, err
	}
	for name, u := range units {
		u.FragmentPath, u.DropInPaths, u.Wants = "", nil, nil
		for _, edges := range []*[]string{&u.After, &u.RequiredBy, &u.WantedBy, &u.BoundBy, &u.ConsistsOf} {
			*edges = slices.DeleteFunc(*edges, func(other string) bool { return units[other].Name == "" })
		}
		units[name] = u
	}
	if fields["units"], err = json.Marshal(units); err != nil {
		return nil, err
	}
	data, err := json.Marshal(fields)
	return append(bytes.ReplaceAll(bytes.ReplaceAll(data, []byte(`},"`), []byte("},\n\"")), []byte(`},{"id"`), []byte("},\n{\"id\"")), '\n'), err
}
