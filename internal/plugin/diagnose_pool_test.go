package plugin

import (
	"testing"

	"github.com/kubelet-agent/kubelet-agent/api"
	"github.com/kubelet-agent/kubelet-agent/internal/nodeview"
)

func TestANodeThatARolloutHasNotReachedIsNotWell(t *testing.T) {
	worker := []string{"worker"}
	for name, c := range map[string]struct {
		current    string
		poolTarget poolTarget
		well       bool
	}{
		"in no pool":              {"", poolTarget{}, true},
		"has the target":          {"new", poolTarget{worker, "new"}, true},
		"left behind":             {"old", poolTarget{worker, "new"}, false},
		"never configured":        {"", poolTarget{worker, "new"}, false},
		"nothing to configure":    {"", poolTarget{worker, api.EmptyRevisionName("worker")}, true},
		"its configs are deleted": {"old", poolTarget{worker, api.EmptyRevisionName("worker")}, false},
		"contested":               {"old", poolTarget{pools: []string{"a", "b"}}, false},
	} {
		if got := (diagnosis{Healthy: true, Current: c.current}).against(c.poolTarget); got.Healthy != c.well || (got.Next == "") != c.well {
			t.Errorf("%s: got %+v", name, got)
		}
	}
}

func TestANodeThatItsPoolHasNotLetInIsNotWell(t *testing.T) {
	for _, joining := range []bool{false, true} {
		n := node{View: nodeview.View{NodeState: api.NodeState{BootID: "boot"}, Boot: "boot", Ready: true, Joining: joining}}
		if got := diagnose(n); got.Healthy == joining {
			t.Errorf("joining is %t: got %+v", joining, got)
		}
	}
}
