package controller

import (
	"slices"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubelet-agent/kubelet-agent/internal/mco"
	"github.com/kubelet-agent/kubelet-agent/internal/pool"
	"github.com/kubelet-agent/kubelet-agent/internal/resource"
)

func TestAnInheritingPoolsSourcesNameTheMachineConfigsAsItsParentNumbersThem(t *testing.T) {
	in := func(key string, values ...string) *metav1.LabelSelector {
		return &metav1.LabelSelector{MatchExpressions: []metav1.LabelSelectorRequirement{
			{Key: key, Operator: metav1.LabelSelectorOpIn, Values: values},
		}}
	}
	var c pool.Cluster
	for _, name := range []string{"worker", "custom"} {
		c.Pools = append(c.Pools, resource.Pool{
			ObjectMeta:            metav1.ObjectMeta{Name: name, Labels: map[string]string{"pool": name}},
			MachineConfigSelector: in(mco.LabelRole, "worker", name),
		})
	}
	add := func(kind, name string, pools ...string) {
		c.Configs = append(c.Configs, resource.Config{Kind: kind, ObjectMeta: metav1.ObjectMeta{Name: name}, Selector: in("pool", pools...)})
	}
	add(resource.KindKubeletConfig, "both", "worker", "custom")
	add(resource.KindLiveKubeletConfig, "live", "worker")
	add(resource.KindKubeletConfig, "parent", "worker")

	var got []string
	for _, source := range sources(c, c.Render("custom")) {
		got = append(got, source.Name)
	}
	if want := []string{"live", "99-worker-generated-kubelet-1", "99-custom-generated-kubelet"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}
