package kubelet

import (
	"flag"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	"github.com/kubelet-agent/kubelet-agent/internal/kubeletconfig"
)

var seed = flag.Uint64("seed", 1, "chooses how samples are combined into configs")

// config is samples of different fields.
type config []sample

func (c config) String() string {
	var fields []string
	for _, s := range c {
		fields = append(fields, s.String())
	}
	return strings.Join(fields, "\n")
}

func (c config) has(field string) bool {
	return slices.ContainsFunc(c, func(s sample) bool { return s.field == field })
}

// parse is the part of the verdict that goes field by field.
func parse(t *testing.T, c config) (kubeletconfig.Layer, error) {
	fields, err := yaml.YAMLToJSON([]byte(c.String()))
	if err != nil {
		t.Fatalf("%s: %v", c, err)
	}
	layer, problems := kubeletconfig.ParseSpec([]byte(`{"kubeletConfig":`+string(fields)+`}`), kubeletconfig.Options{})
	return layer, problems.Err()
}

// judge runs a config through parsing, merging and preflight, with no facts about the node.
func (b bench) judge(t *testing.T, c config) (kubeletconfig.Overlay, error) {
	layer, err := parse(t, c)
	if err != nil {
		return kubeletconfig.Overlay{}, err
	}
	merged := kubeletconfig.Merge(layer)
	overlay, err := kubeletconfig.NewOverlay(merged.Revision(), b.base(header), kubeletconfig.Size{})
	if err != nil {
		t.Fatalf("%s: %v", c, err)
	}
	return overlay, slices.Concat(merged.Check(), kubeletconfig.Preflight(overlay, kubeletconfig.Facts{})).Err()
}

// generate returns each sample alone, and random mixes of related fields.
func generate(t *testing.T, random *rand.Rand) []config {
	const mixesPerGroup = 10
	var configs []config
	valid := map[string][]sample{}
	for _, s := range allSamples() {
		configs = append(configs, config{s})
		if _, err := parse(t, config{s}); err == nil {
			valid[s.field] = append(valid[s.field], s)
		}
	}
	for _, group := range related {
		for range mixesPerGroup {
			var mix config
			for _, field := range group {
				if i := random.IntN(4 * len(valid[field])); i >= len(valid[field]) { // three times in four
					mix = append(mix, valid[field][i%len(valid[field])])
				}
			}
			if len(mix) > 1 && !slices.ContainsFunc(configs, func(c config) bool { return slices.Equal(c, mix) }) {
				configs = append(configs, mix)
			}
		}
	}
	return configs
}

func TestKubeletRefusesARefusedConfigToo(t *testing.T) {
	t.Parallel()
	b := newBench(t, "")
	stricterSamples := slices.Concat(slices.Collect(maps.Values(stricter))...)
	tried := 0
	for _, c := range generate(t, rand.New(rand.NewPCG(*seed, 0))) {
		_, refusal := b.judge(t, c)
		if i := slices.Index(stricterSamples, c.String()); refusal != nil && i >= 0 {
			stricterSamples = slices.Delete(stricterSamples, i, i+1)
		} else if refusal != nil {
			tried++
			exit := b.launch(b.base(header+c.String()), "only an exit ends this wait")
			if exit == "" {
				t.Errorf("kubelet runs with\n%s\nwhich kubelet-agent refuses: %v", c, refusal)
			}
			if testing.Verbose() {
				t.Logf("%q: %s", c, exit)
			}
		}
	}
	if len(stricterSamples) > 0 {
		t.Errorf("listed as refused by kubelet-agent alone, but not refused: %q", stricterSamples)
	}
	t.Logf("kubelet refused %d configs", tried)
}

// pack joins accepted configs into a few large ones that are accepted too,
// since a start takes kubelet far longer than a refusal.
func (b bench) pack(t *testing.T, configs []config) []config {
	var packed []config
	for _, c := range configs {
		if _, refusal := b.judge(t, c); refusal != nil {
			continue
		}
		i := slices.IndexFunc(packed, func(p config) bool {
			if slices.ContainsFunc(c, func(s sample) bool { return meets(p, s.field) }) {
				return false
			}
			_, refusal := b.judge(t, slices.Concat(p, c))
			return refusal == nil
		})
		if i < 0 {
			i, packed = len(packed), append(packed, nil)
		}
		packed[i] = slices.Concat(packed[i], c)
	}
	return packed
}

// meets reports whether the config sets the field or a related one, which could
// fix by chance what kubelet would refuse alone.
func meets(c config, field string) bool {
	return c.has(field) || slices.ContainsFunc(related, func(group []string) bool {
		return slices.Contains(group, field) && slices.ContainsFunc(group, c.has)
	})
}

func TestKubeletRunsAnAcceptedConfigAsPredicted(t *testing.T) {
	t.Parallel()
	b := newBench(t, "")
	random := rand.New(rand.NewPCG(*seed, 0))
	configs := generate(t, random)
	random.Shuffle(len(configs), func(i, j int) { configs[i], configs[j] = configs[j], configs[i] })
	packed := b.pack(t, configs)
	for i, c := range packed {
		overlay, _ := b.judge(t, c)
		base := b.base(string(overlay.Merged))
		if i%2 == 0 {
			base = b.base(header)
			base.DropIns = []kubeletconfig.File{{Path: dropInFile, Content: overlay.DropIn}}
		}
		running, err := b.run(t, base)
		if err != nil {
			t.Errorf("kubelet-agent accepts\n%s\nbut %v", c, err)
			continue
		}
		var excused []string
		if c.has("reservedSystemCPUs") { // kubelet counts them into the one, and clears the other
			excused = []string{"systemReserved.cpu", "kubeReserved.cpu"}
		}
		for _, d := range differences(overlay.Effective, running, excused...) {
			t.Errorf("config %d: %s", i, d)
		}
	}
	t.Logf("kubelet ran %d configs, of %d fields in all", len(packed), len(slices.Concat(packed...)))
}

// Nothing but the node's own kubelet can judge these, so they are what the
// agent's rollback is for.
func TestSomeFaultsAreLeftToTheNode(t *testing.T) {
	t.Parallel()
	b := newBench(t, "")
	for culprit, c := range map[string]config{
		"NoSuchGate":                    {{"featureGates", "{NoSuchGate: true}"}},
		"no-such-cpu":                   {{"cpuManagerPolicy", "static"}, {"reservedSystemCPUs", `"0"`}, {"cpuManagerPolicyOptions", `{no-such-cpu: "true"}`}},
		"no-such-top":                   {{"topologyManagerPolicy", "best-effort"}, {"topologyManagerPolicyOptions", `{no-such-top: "true"}`}},
		"invalid configuration: cgroup": {{"cgroupRoot", "/no/such"}},
		"no-such.slice": {
			{"enforceNodeAllocatable", "[pods, system-reserved]"}, {"systemReservedCgroup", "/no-such.slice"},
		},
		"hidden": {{"showHiddenMetricsForVersion", `"1.10"`}},
		"PEM":    {{"tlsCertFile", "/etc/hostname"}, {"tlsPrivateKeyFile", "/etc/hostname"}},
	} {
		overlay, refusal := b.judge(t, c)
		if refusal != nil {
			t.Errorf("kubelet-agent refuses\n%s\n%v", c, refusal)
		} else if _, err := b.run(t, b.base(string(overlay.Merged))); err == nil || !strings.Contains(err.Error(), culprit) {
			t.Errorf("with\n%s\ngot %v, want kubelet to exit on %q", c, err, culprit)
		}
	}
}
