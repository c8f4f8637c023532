package plugin

import (
	"errors"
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
		"has the target":          {"new", poolTarget{pools: worker, target: "new"}, true},
		"left behind":             {"old", poolTarget{pools: worker, target: "new"}, false},
		"never configured":        {"", poolTarget{pools: worker, target: "new"}, false},
		"nothing to configure":    {"", poolTarget{pools: worker, target: api.EmptyRevisionName("worker")}, true},
		"its configs are deleted": {"old", poolTarget{pools: worker, target: api.EmptyRevisionName("worker")}, false},
		"the pool cannot be read": {"old", poolTarget{unread: errors.New("timeout")}, false},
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
