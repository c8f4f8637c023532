package resource

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubelet-agent/kubelet-agent/api"
	"github.com/kubelet-agent/kubelet-agent/internal/kubeletconfig"
	"github.com/kubelet-agent/kubelet-agent/internal/mco"
)

const selectorField = "machineConfigPoolSelector"

// SelectorPath is the path of a config's pool selector.
const SelectorPath = "spec." + selectorField

var specFields = []string{selectorField, "kubeletConfig", "autoSizingReserved", "logLevel", "tlsSecurityProfile"}

// Config is a KubeletConfig or a LiveKubeletConfig. One that is not Valid holds
// whatever could be read of it.
type Config struct {
	Origin
	// ObjectMeta has the name, UID, generation, labels, annotations, owners and
	// timestamps. In a file, only a dump has a creation time.
	metav1.ObjectMeta
	Kind     string
	Priority int
	// Selector is nil if the config selects no pool.
	Selector *metav1.LabelSelector
	// SelectorBroken says that Selector is nil because of a mistake: the selector
	// is malformed, misplaced or misspelt. Nobody knows which pools were meant.
	SelectorBroken bool
	Layer          kubeletconfig.Layer
}

// Source is "Kind/name": the Source of the config's settings and problems.
func (c Config) Source() string { return source(c.Kind, c.Name) }

func source(kind, name string) string { return kind + "/" + name }

// ParseConfig parses one config as the API server returns it, apiVersion and kind included.
func ParseConfig(data []byte, o Options) Config { return ParseConfigAs("", data, o) }

// ParseConfigAs parses a config that is meant to be of the given kind, and
// refuses one that names another. With an empty kind, the object's own counts.
func ParseConfigAs(kind string, data []byte, o Options) Config {
	root, err := decode(data)
	if err != nil {
		return Config{Origin: notJSON(err)}
	}
	if cmp.Or(kind, root.get("kind").str()) == KindLiveKubeletConfig {
		return readConfig(root, KindLiveKubeletConfig, o)
	}
	return readConfig(root, KindKubeletConfig, o)
}

func readConfig(root value, kind string, o Options) Config {
	c := newChecker(root, kind)
	meta, spec := c.envelope(root, kind, []string{api.AnnotationPriority, api.AnnotationAllowUnknownFields, api.AnnotationAcceptRisk})
	config := Config{ObjectMeta: meta, Kind: kind, Priority: c.priority(meta.Annotations)}
	c.checkAcceptedRisks(meta.Annotations)
	options := kubeletconfig.Options{
		Source:             c.source,
		AllowUnknownFields: c.allowsUnknownFields(meta.Annotations),
		BesideMCO:          o.OpenShift,
		AppliedByMCO:       o.OpenShift && kind == KindKubeletConfig,
	}
	if root.getFolded("spec").absent() {
		c.refuse(kubeletconfig.CodeMissingField, "spec", "", "is missing or empty")
	}
	if spec.is(mapping) {
		c.fields("spec", spec, specFields...)
		var valid bool
		config.Selector, valid = c.selector(SelectorPath, spec.getFolded(selectorField))
		if config.Selector == nil && valid {
			c.warn(kubeletconfig.CodeNoPoolSelected, SelectorPath, `for the workers, match the label `+mco.LabelPoolPrefix+`worker: ""`,
				"is missing or empty, so the config reaches no pool")
		}
		config.Layer = c.layer(spec, options)
		config.SelectorBroken = config.Selector == nil &&
			(!valid || slices.ContainsFunc(spec.keys(), mayMeanSelector) || slices.ContainsFunc(c.problems, misplacedSelector))
	}
	config.Problems = c.result(o)
	return config
}

// mayMeanSelector reports whether a key of a spec is an unknown one that could stand for the selector.
func mayMeanSelector(key string) bool {
	likely := likelyField(key, specFields)
	return key != selectorField && (likely == selectorField || likely == "" && misplaced(key) == "")
}

func misplacedSelector(p kubeletconfig.Problem) bool {
	return p.Code == kubeletconfig.CodeMisplacedField && strings.HasSuffix(strings.ToLower(p.Path), strings.ToLower(selectorField))
}

func (c *checker) layer(spec value, o kubeletconfig.Options) kubeletconfig.Layer {
	encoded := spec.encode()
	if len(encoded) > maxSpecBytes {
		c.refuse(kubeletconfig.CodeLimitExceeded, "spec", "", "is larger than the limit of %d MiB", maxSpecBytes>>20)
		return kubeletconfig.Layer{}
	}
	layer, problems := kubeletconfig.ParseSpec(encoded, o)
	c.problems = append(c.problems, problems...)
	if len(layer.Settings) == 0 && len(problems) == 0 && !c.problems.HasErrors() {
		c.warn(kubeletconfig.CodeNoEffect, "spec", "kubelet's fields belong under spec.kubeletConfig", "sets nothing")
	}
	return layer
}

func (c *checker) priority(annotations map[string]string) int {
	s, set := annotations[api.AnnotationPriority]
	priority, err := strconv.ParseInt(s, 10, 32)
	if set && err != nil {
		c.refuse(kubeletconfig.CodeInvalidValue, ChildPath(annotationsPath, api.AnnotationPriority), `write one such as "10" or "-5"`, "%q is not a whole number of 32 bits", s)
		return 0
	}
	return int(priority)
}

func (c *checker) allowsUnknownFields(annotations map[string]string) bool {
	s, set := annotations[api.AnnotationAllowUnknownFields]
	allow, err := strconv.ParseBool(s)
	if set && err != nil {
		c.refuse(kubeletconfig.CodeInvalidValue, ChildPath(annotationsPath, api.AnnotationAllowUnknownFields), "", `%q is neither "true" nor "false"`, s)
	}
	return allow
}
