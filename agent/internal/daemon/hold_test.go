package daemon

import (
	"os"
	"path/filepath"
	"testing"

	"go.uber.org/zap"
	corev1 "k8s.io/api/core/v1"

	"github.com/kubelet-agent/kubelet-agent/agent/internal/cluster"
	"github.com/kubelet-agent/kubelet-agent/agent/internal/host"
	"github.com/kubelet-agent/kubelet-agent/agent/internal/state"
	"github.com/kubelet-agent/kubelet-agent/api"
)

var (
	heldNode = cluster.View{Reachable: true, Node: new(corev1.Node), State: api.NodeState{Held: true}}
	freeNode = cluster.View{Reachable: true, Node: new(corev1.Node)}
	noAPI    = cluster.View{Configured: true}
)

func TestHoldIsRememberedForABootWithNoAPI(t *testing.T) {
	path := filepath.Join(t.TempDir(), "hold.json")
	restarted := func() *hold { return &hold{file: state.File{FS: host.OS{}, Path: path}, log: zap.NewNop()} }
	for _, view := range []cluster.View{heldNode, freeNode} {
		want := view.State.Held
		if now, later := restarted().check(view), restarted().check(noAPI); now != want || later != want {
			t.Errorf("annotated: %v; held now: %v; held after a restart: %v", want, now, later)
		}
	}
}

func TestHoldHoldsWhenTheDiskCannotBeWritten(t *testing.T) {
	notADirectory := filepath.Join(t.TempDir(), "file")
	if err := os.WriteFile(notADirectory, nil, 0o600); err != nil {
		t.Fatal(err)
	}
	h := hold{file: state.File{FS: host.OS{}, Path: filepath.Join(notADirectory, "hold.json")}, log: zap.NewNop()}
	if !h.check(heldNode) || !h.check(noAPI) || !h.check(noAPI) {
		t.Error("the hold was lost with the API server")
	}
}

func TestStoredHoldOpens(t *testing.T) {
	sample := state.File{FS: host.OS{}, Path: "testdata/hold-v1.json", ReadOnly: true}
	if format, err := state.Load[state.Format](sample, holdVersion); err != nil || format.Version != 1 {
		t.Errorf("the sample reads as %+v, %v", format, err)
	}
	if h := (hold{file: sample, log: zap.NewNop()}); !h.check(noAPI) {
		t.Error("the node is not held")
	}

	// What is written now is what the release wrote, so that it can be put back.
	file := state.File{FS: host.OS{}, Path: filepath.Join(t.TempDir(), "hold.json")}
	(&hold{file: file, log: zap.NewNop()}).check(heldNode)
	if r := (host.Reader{FS: file.FS}); r.Text(file.Path) == "" || r.Text(file.Path) != r.Text(sample.Path) {
		t.Errorf("a hold is stored as %q, and was as %q", r.Text(file.Path), r.Text(sample.Path))
	}
}
