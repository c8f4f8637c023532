package controller

import (
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubelet-agent/kubelet-agent/internal/pool"
	"github.com/kubelet-agent/kubelet-agent/internal/resource"
)

func TestTheIndexFollowsNodesAndPools(t *testing.T) {
	node := func(name string, labels ...string) *corev1.Node {
		n := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{}}}
		for _, key := range labels {
			n.Labels[key] = ""
		}
		return n
	}
	custom := func(name, label string, generation int64) resource.Pool {
		return resource.Pool{
			ObjectMeta:   metav1.ObjectMeta{Name: name, Generation: generation},
			NodeSelector: &metav1.LabelSelector{MatchLabels: map[string]string{label: ""}},
		}
	}
	m := newMembers()
	use := func(pools ...resource.Pool) { m.use(pool.Cluster{Pools: append(pool.Builtin(), pools...)}) }
	want := func(name, want string) {
		t.Helper()
		var got []string
		nodes, contested := m.of(name)
		for _, n := range nodes {
			got = append(got, n.Name+n.ResourceVersion)
		}
		for _, n := range contested {
			got = append(got, n.Name+"?")
		}
		if slices.Sort(got); strings.Join(got, " ") != want {
			t.Errorf("pool %s has %q, want %q", name, got, want)
		}
	}

	m.set(node("a"))
	m.set(node("b", "gpu", "infra"))
	use(custom("gpu", "gpu", 1))
	want("worker", "a")
	want("gpu", "b")

	if woken := m.set(node("a", "gpu")); !slices.Equal(woken, []string{"worker", "gpu"}) {
		t.Errorf("a move woke %q", woken)
	}
	use(custom("gpu", "gpu", 1), custom("infra", "infra", 1))
	want("worker", "")
	want("gpu", "a b?")
	want("infra", "b?")

	newer := node("a", "gpu")
	newer.ResourceVersion = "2"
	m.set(newer)
	use(custom("gpu", "gpu", 1), custom("infra", "other", 2))
	want("gpu", "a2 b")

	if woken := m.remove("b"); !slices.Equal(woken, []string{"gpu"}) {
		t.Errorf("a deletion woke %q", woken)
	}
	want("gpu", "a2")
}
