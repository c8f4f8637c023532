package observe

import (
	"maps"
	"slices"
	"testing"

	"github.com/kubelet-agent/kubelet-agent/agent/internal/kubelet"
	"github.com/kubelet-agent/kubelet-agent/systemd"
)

func TestOnlyAUnitThatCannotHaveChangedIsNotReadAgain(t *testing.T) {
	const hostname, containerd = "hostname.service", "containerd.service"
	graph := systemd.Graph{hostname: {Name: hostname, ActiveState: systemd.Failed}}
	for _, name := range []string{kubelet.Unit, containerd, "basic.target", "not-followed.target"} {
		graph[name] = systemd.Unit{Name: name, ActiveState: systemd.Active}
	}
	followed := []string{kubelet.Unit, hostname, containerd, "basic.target"}
	for _, c := range []struct {
		name  string
		dirty map[string]bool
		loads int
		now   systemd.Instant
		want  []string
	}{
		{"when nothing has happened", nil, 0, second, []string{"basic.target", containerd}},
		{"after a signal", map[string]bool{containerd: true}, 0, second, []string{"basic.target"}},
		{"after a reload or a new connection", nil, 1, second, nil},
		{"after a while", nil, 0, 61 * second, nil},
	} {
		var cache unitCache
		cache.get(nil, 0, 0)
		cache.put(graph, followed)
		if got := slices.Sorted(maps.Keys(cache.get(c.dirty, c.loads, c.now))); !slices.Equal(got, c.want) {
			t.Errorf("%s: got %v, want %v", c.name, got, c.want)
		}
	}
}
