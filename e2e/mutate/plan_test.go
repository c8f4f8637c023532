package mutate

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/kubelet-agent/kubelet-agent/internal/kubeletconfig"
)

// batch is values that are tried in one config.
type batch []mutation

// largestBatch keeps the search for one bad value among them to five halvings.
const largestBatch = 32

func (b batch) String() string {
	if len(b) == 1 {
		return b[0].String()
	}
	return fmt.Sprintf("%d values from %s to %s", len(b), b[0].path(), b[len(b)-1].path())
}

func (b batch) settings() (all []setting) {
	for _, m := range b {
		all = append(all, m.settings()...)
	}
	return all
}

// spec returns the spec of a KubeletConfig, without its selector.
func (b batch) spec() (spec document) {
	for _, s := range b.settings() {
		if besideConfig[s.keys[0]] == nil {
			s.keys = append([]string{"kubeletConfig"}, s.keys...)
		}
		spec = spec.with(s.keys, s.value)
	}
	return spec
}

// overlaps reports whether the batch sets something that the value needs for itself.
func (b batch) overlaps(m mutation) bool {
	taken := b.settings()
	return slices.ContainsFunc(m.settings(), func(s setting) bool {
		return slices.ContainsFunc(taken, func(t setting) bool { return target(s) == target(t) })
	})
}

// target is the path of a setting, but for those which override another.
func target(s setting) string {
	switch path := s.path(); path {
	case "logLevel":
		return "logging.verbosity"
	case "tlsMinVersion", "tlsCipherSuites", "tlsCurvePreferences":
		return "tlsSecurityProfile"
	default:
		return path
	}
}

// split takes out the values whose fields the evidence names, or else halves the batch.
func (b batch) split(evidence string) (parts []batch) {
	var rest batch
	for _, m := range b {
		if regexp.MustCompile(`(?i)\b` + regexp.QuoteMeta(m.field) + `\b`).MatchString(evidence) {
			parts = append(parts, batch{m})
		} else {
			rest = append(rest, m)
		}
	}
	switch {
	case len(parts) == 0:
		return []batch{b[:len(b)/2], b[len(b)/2:]}
	case len(rest) == 0:
		return parts
	}
	return append(parts, rest)
}

// suspects begin the names of values that are tried alone, the most suspicious first. They
// save the splitting of batches, and decide nothing.
var suspects = []string{
	`podLogsDir="/var/log"`, `evictionSoft.memory.available="200000Mi"`, `kubeReserved.pid="1000000"`, `maxOpenFiles=1$`,
	`cgroupsPerQOS=`, `runtimeRequestTimeout="1s"`, `kubeAPIQPS=1$`, `port=1$`, `authentication.x509.clientCAFile=`,
	`contentType="application/yaml"`, `featureGates={"All`, `tlsCipherSuites=["TLS_ECDHE_ECDSA`, `tlsCipherSuites=["TLS_RSA`,
	`maxPods=1$`, `podsPerCore=1$`, `evictionHard.memory.available="100000Mi"`, `reservedSystemCPUs="0-1"`, `reservedSystemCPUs="1000"`,
	`systemReserved.cpu="100000m"`, `systemReserved.memory="500000Mi"`, `kubeReserved.memory="500000Mi"`,
	`cgroupRoot="/system.slice"`, `systemCgroups=`, `kubeletCgroups=`, `enforceNodeAllocatable=["pods",`, `failCgroupV1=`,
	`containerRuntimeEndpoint="unix`, `imageServiceEndpoint=` + string(wrongSocket), `tlsCertFile="/`, `tlsPrivateKeyFile="/`,
	`showHiddenMetricsForVersion="1.0"`, `reservedMemory=[{"numaNode":1`, `healthzPort=1$`, `logging.verbosity=1000`,
	`containerLogMaxSize="0"`, `containerLogMaxSize="1"`, `resolvConf="/`,
	`logging.options.json.infoBufferSize="1"`, `logging.options.json.infoBufferSize="64Mi"`,
	`logging.options.text.infoBufferSize="1"`, `logging.options.text.infoBufferSize="64Mi"`,
}

// suspicion is a value's place among the suspects, or -1. A "$" there marks the end of a name.
func suspicion(m mutation) int {
	return slices.IndexFunc(suspects, func(start string) bool { return strings.HasPrefix(m.String()+"$", start) })
}

// baseOf describes a kubelet that has that config in its file, and no flags.
func baseOf(config document, version string) kubeletconfig.Base {
	config = config.with([]string{"apiVersion"}, `"kubelet.config.k8s.io/v1beta1"`).with([]string{"kind"}, `"KubeletConfiguration"`)
	return kubeletconfig.Base{Main: kubeletconfig.File{Path: configFile, Content: []byte(config)}, Version: version}
}

// risks returns what the table says a batch needs accept-risk for.
func (b batch) risks() []kubeletconfig.Risk {
	layer, _ := kubeletconfig.ParseSpec([]byte(b.spec()), kubeletconfig.Options{}) // an invalid value is no risk
	return kubeletconfig.RisksOf(kubeletconfig.Merge(layer).Revision())
}

// looksValid guesses, with no cluster, whether validation and preflight will pass a batch.
func (b batch) looksValid(base kubeletconfig.Base) bool {
	layer, problems := kubeletconfig.ParseSpec([]byte(b.spec()), kubeletconfig.Options{})
	merged := kubeletconfig.Merge(layer)
	overlay, err := kubeletconfig.NewOverlay(merged.Revision(), base, kubeletconfig.Size{CPUs: 2, MemoryBytes: 8 << 30})
	return err == nil && !slices.Concat(problems, merged.Check(), kubeletconfig.Preflight(overlay, kubeletconfig.Facts{})).HasErrors()
}

// plan orders the values for trial. Those that look invalid come first, since they take
// a pool a moment and give the benches their work. Suspects and batches then take turns.
func plan(values []mutation, base kubeletconfig.Base) []batch {
	var invalid, alone, together []batch
	for _, m := range values {
		switch single := (batch{m}); {
		case !single.looksValid(base) || slices.ContainsFunc(single.risks(), func(r kubeletconfig.Risk) bool { return len(r.Fails) == 0 }):
			invalid = append(invalid, single)
		case suspicion(m) >= 0 || len(single.risks()) > 0:
			alone = append(alone, single)
		default:
			together = pack(together, m, base)
		}
	}
	// As an unsigned number, -1 puts last the risks that the canary is known to catch.
	slices.SortStableFunc(alone, func(a, b batch) int { return cmp.Compare(uint(suspicion(a[0])), uint(suspicion(b[0]))) })
	order := invalid
	for i := range max(len(alone), len(together)) {
		for _, kind := range [][]batch{alone, together} {
			if i < len(kind) {
				order = append(order, kind[i])
			}
		}
	}
	return order
}

// pack puts a value in the first batch that can take it.
func pack(batches []batch, m mutation, base kubeletconfig.Base) []batch {
	for i, b := range batches {
		if grown := append(slices.Clone(b), m); len(b) < largestBatch && !b.overlaps(m) && grown.looksValid(base) {
			batches[i] = grown
			return batches
		}
	}
	return append(batches, batch{m})
}

func TestPlanTriesEachValueOnceAndHidesNoneBehindAnother(t *testing.T) {
	values := mutations("{}")
	tried := map[string]int{}
	for _, b := range plan(values, baseOf("{}", "Kubernetes v1.34.0")) {
		for i, m := range b {
			if tried[m.String()]++; b[:i].overlaps(m) {
				t.Errorf("%s shares its field with another of %s", m, b)
			}
		}
	}
	for _, m := range values {
		if tried[m.String()] != 1 {
			t.Errorf("%s is tried %d times", m, tried[m.String()])
		}
	}
}
