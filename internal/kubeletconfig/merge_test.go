package kubeletconfig

import (
	"encoding/json"
	"flag"
	"fmt"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

// TestMain gives the property tests a fixed seed. -rapid.seed chooses another.
func TestMain(m *testing.M) {
	if err := flag.Set("rapid.seed", "1"); err != nil {
		panic(err)
	}
	m.Run()
}

// stack merges specs as the layers a, b, c, …
func stack(t *testing.T, specs ...string) Merged {
	t.Helper()
	var layers []Layer
	for i, spec := range specs {
		layers = append(layers, layerOf(t, string(rune('a'+i)), spec))
	}
	return Merge(layers...)
}

func nameOf(t interface{ Fatal(...any) }, m Merged) string {
	name, _, err := m.Revision().Encode("pool")
	if err != nil {
		t.Fatal(err)
	}
	return name
}

func TestLayersMergeByFieldAndKeepTheirProvenance(t *testing.T) {
	const auto = "autoSizingReserved: true\n"
	for name, c := range map[string]struct {
		specs []string
		want  string // path=value@source, then what it overrode
	}{
		"maps merge by key": {
			[]string{inConfig(`systemReserved: {cpu: 100m}`), inConfig(`systemReserved: {memory: 2Gi}`)},
			`systemReserved.cpu=100m@a systemReserved.memory=2Gi@b`,
		},
		"scalars replace, also with zero": {
			[]string{inConfig(`podsPerCore: 1`), inConfig(`podsPerCore: 2`), inConfig(`podsPerCore: 0`)},
			`podsPerCore=0@c>2@b>1@a`,
		},
		"lists replace": {
			[]string{inConfig(`allowedUnsafeSysctls: [net.a, net.b]`), inConfig(`allowedUnsafeSysctls: [net.c]`)},
			`allowedUnsafeSysctls=["net.c"]@b>["net.a","net.b"]@a`,
		},
		"what is not set overrides nothing": {
			[]string{inConfig(`maxPods: 5, syncFrequency: 5s`), inConfig(`maxPods: null, syncFrequency: 0s`)},
			`maxPods=5@a syncFrequency=5s@a`,
		},
		"sizing drops weaker layers' cpu and memory": {
			[]string{inConfig(`systemReserved: {cpu: 100m, pid: 9}`), auto},
			`autoSizingReserved=true@b>100m@a systemReserved.pid=9@a`,
		},
		"the same or a stronger layer wins over sizing": {
			[]string{auto + inConfig(`systemReserved: {cpu: 100m}`), inConfig(`systemReserved: {memory: 2Gi}`)},
			`autoSizingReserved=true@a systemReserved.cpu=100m@a systemReserved.memory=2Gi@b`,
		},
		"sizing can be turned off again": {[]string{auto, "autoSizingReserved: false"}, `autoSizingReserved=false@b>true@a`},
		"logLevel and verbosity are one setting": {
			[]string{"logLevel: 2", inConfig(`logging: {verbosity: 4}`)},
			`logging.verbosity=4@b>2@a`,
		},
		"an unknown field can change its shape": {
			[]string{inConfig(`new: {x: 1, z: 2}`), inConfig(`new: 3`), inConfig(`new: {z: 4}`)},
			`new.z=4@c>3@b>1@a>2@a`,
		},
	} {
		t.Run(name, func(t *testing.T) {
			var fields []string
			for _, f := range stack(t, c.specs...).Fields {
				field := fmt.Sprintf("%s=%s@%s", f.Path, f.Value, f.Source)
				for _, loser := range f.Overrode {
					field += fmt.Sprintf(">%s@%s", loser.Value, loser.Source)
				}
				fields = append(fields, field)
			}
			if got := strings.Join(fields, " "); got != c.want {
				t.Errorf("got %s\nwant %s", got, c.want)
			}
		})
	}
}

func TestARevisionHoldsOnlyWhatWasSet(t *testing.T) {
	got, err := json.Marshal(stack(t, "logLevel: 0\nautoSizingReserved: true", inConfig(`evictionHard: {memory.available: 1Gi}`)).Revision())
	const want = `{"kubeletConfig":{"evictionHard":{"memory.available":"1Gi"}},"logLevel":0,"autoSizingReserved":true}`
	if err != nil || string(got) != want {
		t.Errorf("got %s, %v", got, err)
	}
	if !Merge().Revision().IsEmpty() || !stack(t, "autoSizingReserved: false").Revision().IsEmpty() {
		t.Error("layers that set nothing do not give the empty revision")
	}
}

func TestSizingContestsAReservation(t *testing.T) {
	sizing, reserving := layerOf(t, "a", "autoSizingReserved: true"), layerOf(t, "b", inConfig(`maxPods: 1, systemReserved: {cpu: 1}`))
	if rival, found := reserving.Contests(sizing.Settings[0]); !found || rival.Path != "systemReserved.cpu" || !rival.Tuned() {
		t.Errorf("got %v, %v", rival, found)
	}
	if rival, found := sizing.Contests(reserving.Settings[0]); found || reserving.Settings[0].Tuned() {
		t.Errorf("maxPods is contested by %v, or is tuned", rival)
	}
}

// anySpec draws from few fields and values, so that layers often meet.
var anySpec = rapid.Custom(func(t *rapid.T) object {
	spec := object{}
	for _, field := range []struct {
		path   string
		values []any
	}{
		{"autoSizingReserved", []any{true, false}},
		{"logLevel", []any{0, 4}},
		{"kubeletConfig/logging/verbosity", []any{2, 6}},
		{"kubeletConfig/podsPerCore", []any{0, 10}},
		{"kubeletConfig/failSwapOn", []any{true, false}},
		{"kubeletConfig/systemReserved/cpu", []any{"1", "500m"}},
		{"kubeletConfig/systemReserved/pid", []any{"1", "2"}},
		{"kubeletConfig/evictionHard/nodefs.available", []any{"5%", "1Gi"}},
		{"kubeletConfig/allowedUnsafeSysctls", []any{[]any{}, []any{"net.*"}}},
		{"kubeletConfig/authentication/anonymous/enabled", []any{true, false}},
	} {
		if rapid.Bool().Draw(t, field.path) {
			put(spec, strings.Split(field.path, "/"), rapid.SampledFrom(field.values).Draw(t, "value"))
		}
	}
	return spec
})

func drawLayers(t *rapid.T) []Layer {
	var layers []Layer
	for i, spec := range rapid.SliceOfN(anySpec, 1, 6).Draw(t, "specs") {
		layer, problems := ParseSpec([]byte(valueOf(spec)), Options{Source: fmt.Sprint(i)})
		if problems.HasErrors() {
			t.Fatal(problems)
		}
		layers = append(layers, layer)
	}
	return layers
}

func TestTheMergeKeepsItsLaws(t *testing.T) {
	for name, law := range map[string]func(*rapid.T, []Layer) (a, b Merged){
		"a merge that is read again as one resource has the same name": func(t *rapid.T, layers []Layer) (a, b Merged) {
			whole, err := parseRevision(Merge(layers...).Revision())
			if err != nil {
				t.Fatal(err)
			}
			return Merge(layers...), Merge(whole)
		},
		"weaker layers can be merged first": func(t *rapid.T, layers []Layer) (a, b Merged) {
			n := rapid.IntRange(0, len(layers)).Draw(t, "n")
			return Merge(layers...), Merge(append([]Layer{Merge(layers[:n]...).layer()}, layers[n:]...)...)
		},
		"repeating a layer changes nothing": func(t *rapid.T, layers []Layer) (a, b Merged) {
			i := rapid.IntRange(0, len(layers)-1).Draw(t, "i")
			return Merge(layers...), Merge(slices.Insert(slices.Clone(layers), i, layers[i])...)
		},
		"removing a layer restores the earlier result": func(t *rapid.T, layers []Layer) (a, b Merged) {
			before := Merge(layers...)
			Merge(slices.Concat(layers, drawLayers(t))...).Revision()
			return before, Merge(layers...)
		},
		"the order of layers that do not meet does not matter": func(t *rapid.T, layers []Layer) (a, b Merged) {
			for i := range layers {
				for _, weaker := range layers[:i] {
					layers[i] = layers[i].Without(func(s Setting) bool { _, met := weaker.Contests(s); return met })
				}
			}
			return Merge(layers...), Merge(rapid.Permutation(layers).Draw(t, "order")...)
		},
	} {
		t.Run(name, rapid.MakeCheck(func(t *rapid.T) {
			if a, b := law(t, drawLayers(t)); nameOf(t, a) != nameOf(t, b) {
				t.Fatalf("%s\ndiffers from\n%s", showLayer(a.layer()), showLayer(b.layer()))
			}
		}))
	}
}

func TestEverySettingIsInForceOrOverriddenExactlyOnce(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		layers := drawLayers(t)
		merged := Merge(layers...)
		seen := map[string]int{}
		for _, f := range merged.Fields {
			seen[f.Source+f.Path]++
			for _, loser := range f.Overrode {
				seen[loser.Source+loser.Path]++
				if loser.Source >= f.Source {
					t.Fatalf("%v overrode %v, which is no weaker", f.Setting, loser)
				}
			}
		}
		for _, l := range layers {
			for _, s := range l.Settings {
				if seen[s.Source+s.Path] != 1 {
					t.Fatalf("%v appears %d times", s, seen[s.Source+s.Path])
				}
			}
		}
	})
}
