package pool_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubelet-agent/kubelet-agent/api"
)

func TestAPoolWithNoConfigHasTheEmptyRevision(t *testing.T) {
	r := newCluster(false, cr{name: "a", pools: "worker", fields: "maxPods: 100"}).Render("master")
	if r.Err() != nil || r.Name != api.EmptyRevisionName("master") {
		t.Errorf("got revision %q, error %v", r.Name, r.Err())
	}
}

func TestAPoolsOwnConfigBeatsAnInheritedOneWhateverItsNameAgeOrPriority(t *testing.T) {
	c := newCluster(false,
		cr{name: "own", pools: "custom, zone", fields: "systemReserved: {memory: 2Gi}, maxPods: 50", priority: -5},
		cr{name: "parent", pools: "worker", fields: "systemReserved: {cpu: 100m}, maxPods: 100", priority: 5},
	)
	wantFields(t, c.Render("worker"), "maxPods=100 systemReserved.cpu=100m")
	for _, heir := range []string{"custom", "zone", "gpu"} {
		wantFields(t, c.Render(heir), "maxPods=50 systemReserved.cpu=100m systemReserved.memory=2Gi")
	}
	parent := c.Review()[1]
	wantProblems(t, parent)
	if want := []string{"custom", "gpu", "worker", "zone"}; !slices.Equal(parent.Pools, want) {
		t.Errorf("it reaches pools %q, want %q", parent.Pools, want)
	}
	if o := parent.Overridden; len(o) != 3 || o[0].Path != "maxPods" || o[0].Pool != "custom" || o[0].By != "KubeletConfig/own" {
		t.Errorf("overridden: %+v", o)
	}
}

func TestAConfigThatSelectsAPoolAndItsParentCountsOnceAsThePoolsOwn(t *testing.T) {
	r := newCluster(false,
		cr{name: "both", pools: "worker, custom", fields: "maxPods: 50"},
		cr{name: "parent", pools: "worker", fields: "maxPods: 100"},
	).Render("custom")
	wantFields(t, r, "maxPods=50")
	if len(r.Layers) != 2 {
		t.Errorf("got %d layers, want 2", len(r.Layers))
	}
}

func TestPriorityThenAgeThenNameDecide(t *testing.T) {
	older, newer := cr{name: "z", pools: "master", fields: "maxPods: 100"}, cr{name: "a", pools: "master", fields: "maxPods: 200", live: true}

	c := newCluster(false, older, newer)
	wantFields(t, c.Render("master"), "maxPods=200")
	wantProblems(t, c.Review()[0], "warning spec.kubeletConfig.maxPods: 100 is overridden by 200 of LiveKubeletConfig/a only because that config is newer")
	wantProblems(t, c.Review()[1], "only because this config is newer; set the annotation kubelet-agent.io/priority")

	c.Configs[1].CreationTimestamp = c.Configs[0].CreationTimestamp
	wantFields(t, c.Render("master"), "maxPods=100")
	wantProblems(t, c.Review()[0], "sorts later by name")

	older.priority = 1
	c = newCluster(false, older, newer)
	wantFields(t, c.Render("master"), "maxPods=100")
	wantProblems(t, c.Review()[0])
	wantProblems(t, c.Review()[1])
}

func TestFilesComeAfterWhatExistsAndKeepTheirOrder(t *testing.T) {
	c := newCluster(false,
		cr{name: "z", pools: "master", fields: "maxPods: 100"},
		cr{name: "a", pools: "elsewhere", fields: "maxPods: 200"},
		cr{name: "existing", pools: "master", fields: "maxPods: 300"},
	)
	c.Configs[0].CreationTimestamp, c.Configs[1].CreationTimestamp = metav1.Time{}, metav1.Time{}
	wantFields(t, c.Render("master"), "maxPods=100")
	wantFields(t, c.RenderTogether("all"), "maxPods=200")
	wantProblems(t, c.ReviewTogether("all")[1], "order of the files")
}

func TestConfigsThatAgreeGetNoWarning(t *testing.T) {
	for _, v := range newCluster(false,
		cr{name: "a", pools: "worker", fields: "maxPods: 100"},
		cr{name: "b", pools: "worker", fields: "maxPods: 100"},
	).Review() {
		if v.Problems != nil || v.Overridden != nil {
			t.Errorf("got %+v", v)
		}
	}
}

func TestAnInvalidConfigFreezesItsPoolsAndThoseThatInheritOnly(t *testing.T) {
	c := newCluster(false,
		cr{name: "valid", pools: "worker", fields: "maxPods: 100"},
		cr{name: "slip", pools: "custom", fields: "systemReserved: {memory: 1Gb}"},
	)
	wantFields(t, c.Render("worker"), "maxPods=100")
	r := c.Render("gpu")
	if r.Name != "" || r.Err() == nil || !strings.Contains(r.Err().Error(), "KubeletConfig/slip: spec.kubeletConfig.systemReserved.memory") {
		t.Errorf("got revision %q, error %v", r.Name, r.Err())
	}
	if got := c.Review()[0].Frozen; !slices.Equal(got, []string{"custom", "gpu"}) {
		t.Errorf("frozen: %q", got)
	}
}

func TestARuleBrokenOnlyByTheMergeFreezesThePool(t *testing.T) {
	c := newCluster(false,
		cr{name: "high", pools: "worker", fields: "imageGCHighThresholdPercent: 82"},
		cr{name: "low", pools: "custom", fields: "imageGCLowThresholdPercent: 84"},
	)
	wantFields(t, c.Render("worker"), "imageGCHighThresholdPercent=82")
	if err := c.Render("custom").Err(); err == nil || !strings.Contains(err.Error(), "imageGCLowThresholdPercent") {
		t.Errorf("got error %v", err)
	}
}

func TestAnEditThatBreaksASelectorTakesNothingOffTheNodes(t *testing.T) {
	c := newCluster(false, cr{name: "a", pools: `"not a label"`, fields: "maxPods: 100"})
	if err := c.Render("worker").Err(); err != nil {
		t.Errorf("a config that never applied anywhere froze a pool: %v", err)
	}
	c.Configs[0].Generation = 2
	if r := c.Render("worker"); r.Err() == nil {
		t.Errorf("the pool went to revision %s", r.Name)
	}
}

func TestAConfigThatSelectsNoPoolIsShownThePoolsLabels(t *testing.T) {
	c := newCluster(false, cr{name: "a", pools: "wroker", fields: "imageGCLowThresholdPercent: 90, imageGCHighThresholdPercent: 80"})
	c.Pools[0].Labels = nil
	v := c.Review()[0]
	for _, phrase := range []string{`"pool in (wroker)" selects no pool`, "worker has the labels pool=worker", "master has no labels"} {
		if !strings.Contains(v.Unselected, phrase) {
			t.Errorf("%q lacks %q", v.Unselected, phrase)
		}
	}
	wantProblems(t, v, "error spec.kubeletConfig.imageGC")
}

func BenchmarkReview(b *testing.B) {
	for _, n := range []int{100, 1000} {
		configs := make([]cr, n)
		for i := range configs {
			configs[i] = cr{name: fmt.Sprint("c", i), pools: "worker", fields: fmt.Sprint("maxPods: ", 100+i)}
		}
		c := newCluster(false, configs...)
		b.Run(fmt.Sprint(n), func(b *testing.B) {
			for b.Loop() {
				c.Review()
			}
		})
	}
}
