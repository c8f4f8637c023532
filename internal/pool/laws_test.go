package pool_test

import (
	"flag"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"pgregory.net/rapid"

	"github.com/kubelet-agent/kubelet-agent/internal/pool"
	"github.com/kubelet-agent/kubelet-agent/internal/resource"
)

// check is rapid.Check with a fixed seed, unless -rapid.seed sets another.
func check(t *testing.T, law func(*rapid.T)) {
	t.Helper()
	if seed := flag.Lookup("rapid.seed").Value; seed.String() == "0" {
		if err := seed.Set("1"); err != nil {
			t.Fatal(err)
		}
	}
	rapid.Check(t, law)
}

// Few values, so that configs often collide; no mix of them breaks one of kubelet's rules.
var fieldValues = map[string][]string{
	"maxPods":              {"100", "200"},
	"serializeImagePulls":  {"true", "false"},
	"registryPullQPS":      {"0", "10"},
	"allowedUnsafeSysctls": {"[kernel.msgmax]", "[net.core.somaxconn, kernel.shmmax]"},
	"systemReserved":       {"{cpu: 100m}", "{memory: 2Gi}", "{cpu: 200m, memory: 1Gi}"},
	"evictionHard":         {"{memory.available: 200Mi}", "{nodefs.available: 5%}"},
}

var poolNames = rapid.SampledFrom([]string{"master", "worker", "custom", "zone", "gpu"})

func drawConfig(t *rapid.T, name string) cr {
	var fields []string
	for _, field := range slices.Sorted(maps.Keys(fieldValues)) {
		if rapid.Bool().Draw(t, "sets "+field) {
			fields = append(fields, field+": "+rapid.SampledFrom(fieldValues[field]).Draw(t, field))
		}
	}
	return cr{
		name:     name,
		pools:    strings.Join(rapid.SliceOfN(poolNames, 1, 3).Draw(t, "pools"), ", "),
		fields:   strings.Join(fields, ", "),
		spec:     rapid.SampledFrom([]string{"", "logLevel: 4", "autoSizingReserved: true", "autoSizingReserved: false"}).Draw(t, "spec"),
		priority: rapid.IntRange(-1, 1).Draw(t, "priority"),
		live:     rapid.Bool().Draw(t, "live"),
	}
}

func drawCluster(t *rapid.T, besideMCO bool) pool.Cluster {
	configs := make([]cr, rapid.IntRange(1, 8).Draw(t, "configs"))
	for i := range configs {
		configs[i] = drawConfig(t, fmt.Sprint("config-", i))
	}
	c := newCluster(besideMCO, configs...)
	for i := range c.Configs {
		c.Configs[i].CreationTimestamp = metav1.NewTime(time.Unix(rapid.Int64Range(1, 3).Draw(t, "created"), 0))
	}
	return c
}

func render(t *rapid.T, c pool.Cluster, name string) pool.Rendering {
	r := c.Render(name)
	if r.Err() != nil {
		t.Fatal(r.Err())
	}
	return r
}

func TestTheOrderOfListingChangesNeitherRevisionsNorVerdicts(t *testing.T) {
	check(t, func(t *rapid.T) {
		c := drawCluster(t, rapid.Bool().Draw(t, "besideMCO"))
		shuffled := c
		shuffled.Pools = rapid.Permutation(c.Pools).Draw(t, "pools")
		shuffled.Configs = rapid.Permutation(c.Configs).Draw(t, "configs")
		for _, p := range c.Pools {
			if a, b := render(t, c, p.Name), render(t, shuffled, p.Name); a.Name != b.Name {
				t.Fatalf("pool %s got %s, and then %s", p.Name, a.Content, b.Content)
			}
		}
		if a, b := c.ReviewBySource(), shuffled.ReviewBySource(); !reflect.DeepEqual(a, b) {
			t.Fatalf("got verdicts %+v, and then %+v", a, b)
		}
	})
}

func TestRemovingAConfigTakesBackJustItsFields(t *testing.T) {
	check(t, func(t *rapid.T) {
		with, name := drawCluster(t, false), poolNames.Draw(t, "pool")
		i := rapid.IntRange(0, len(with.Configs)-1).Draw(t, "removed")
		removed, without := with.Configs[i], with
		without.Configs = slices.Delete(slices.Clone(with.Configs), i, i+1)

		// Whatever it did not contest is as it was, and what it overrode is back.
		before, after := render(t, with, name).Merged.Fields, map[string]string{}
		for _, f := range render(t, without, name).Merged.Fields {
			after[f.Path] = f.Source
		}
		for _, f := range before {
			want := f.Source
			if want == removed.Source() {
				if f.Path == "autoSizingReserved" || f.Under("systemReserved") {
					continue // these override across paths
				}
				want = ""
				if len(f.Overrode) > 0 {
					want = f.Overrode[0].Source
				}
			}
			if after[f.Path] != want {
				t.Fatalf("without %s, %s comes from %q, want %q", removed.Source(), f.Path, after[f.Path], want)
			}
		}
	})
}

func TestEqualContentHasAnEqualNameWhateverConfigsItCameFrom(t *testing.T) {
	check(t, func(t *rapid.T) {
		c, name := drawCluster(t, false), poolNames.Draw(t, "pool")
		many := render(t, c, name)

		one := cr{name: "all-in-one", pools: name, spec: fmt.Sprint("autoSizingReserved: ", many.Revision.AutoSizingReserved)}
		if fields := string(many.Revision.KubeletConfig); fields != "" {
			one.fields = fields[1 : len(fields)-1]
		}
		if level := many.Revision.LogLevel; level != nil {
			one.spec += fmt.Sprint("\n  logLevel: ", *level)
		}
		c.Configs = []resource.Config{one.parse(false)}
		if got := render(t, c, name); got.Name != many.Name {
			t.Fatalf("one config gave %s, and several %s", got.Content, many.Content)
		}

		c.Configs = append(c.Configs, cr{name: "more", pools: name, fields: "podPidsLimit: 8192"}.parse(false))
		if got := render(t, c, name); got.Name == many.Name {
			t.Fatalf("other content has the same name, %s", got.Name)
		}
	})
}
