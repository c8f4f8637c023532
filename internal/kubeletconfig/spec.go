package kubeletconfig

import (
	"encoding/json"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/kubelet-agent/kubelet-agent/api"
)

// The keys of a spec that this package reads.
const (
	keyKubeletConfig = "kubeletConfig"
	keyLogLevel      = "logLevel"
	keyAutoSizing    = "autoSizingReserved"
	keyTLSProfile    = "tlsSecurityProfile"
)

const (
	configPath = "spec." + keyKubeletConfig
	// maxValues bounds the work for one spec. A whole config, with every feature
	// gate of OpenShift's, has about 400.
	maxValues = 4096
)

// Options say how to read one resource.
type Options struct {
	// Source names the resource in settings and problems.
	Source string
	// AllowUnknownFields passes on, unchecked, the fields of a newer kubelet.
	AllowUnknownFields bool
	// BesideMCO also refuses what OpenShift manages: feature gates and swap.
	BesideMCO bool
	// AppliedByMCO, for a resource that the Machine Config Operator applies,
	// also warns of what that would drop, ignore or refuse.
	AppliedByMCO bool
}

// ParseSpec reads a resource's spec, given as JSON, and reports every problem
// in it. It reads kubeletConfig, logLevel, autoSizingReserved and
// tlsSecurityProfile, and leaves other keys to the caller. The layer holds what
// was valid; rules between fields are left to [Merged.Check].
func ParseSpec(spec []byte, o Options) (Layer, Problems) { return parse(spec, o, maxValues) }

func parse(spec []byte, o Options, mostValues int) (Layer, Problems) {
	p := &parser{Options: o}
	fields, err := decodeObject(spec)
	if err != nil {
		p.report(location{path: "spec"}, refuse(CodeNotAMap, "%v", err))
		return Layer{}, p.problems
	}
	if countValues(fields) > mostValues {
		p.report(location{path: "spec"}, refuse(CodeLimitExceeded, "it holds more than the limit of %d values", mostValues))
		return Layer{}, p.problems
	}
	for _, key := range []string{keyLogLevel, keyAutoSizing, keyTLSProfile} {
		if v, given := fields[key]; given && v == nil {
			p.report(location{path: "spec." + key}, nullValue())
		}
	}
	p.readKubeletConfig(fields[keyKubeletConfig])
	p.readLogLevel(fields[keyLogLevel])
	p.readAutoSizing(fields[keyAutoSizing])
	p.readTLSProfile(fields[keyTLSProfile])
	if o.AppliedByMCO {
		p.problems = append(p.problems, mcoWarnings(p.layer)...)
	}
	slices.SortFunc(p.layer.Settings, func(a, b Setting) int { return strings.Compare(a.Path, b.Path) })
	return p.layer, p.problems
}

// parseRevision checks a revision as it would a spec: whoever can write a
// ConfigMap can make one that no controller has seen.
func parseRevision(r api.Revision) (Layer, error) {
	spec, err := json.Marshal(r) // a revision's keys are those of a spec
	if err != nil {
		return Layer{}, fmt.Errorf("the revision is not JSON: %w", err)
	}
	layer, problems := parse(spec, Options{AllowUnknownFields: true}, math.MaxInt) // it is many specs in one
	for i := range problems {
		problems[i].Path = strings.TrimPrefix(problems[i].Path, configPath+".")
	}
	return layer, problems.Err()
}

func (p *parser) set(keys []string, v any, origin string) {
	p.layer.Settings = append(p.layer.Settings, Setting{
		Path: strings.Join(keys, "."), Value: valueOf(v), Source: p.Source, keys: keys, origin: origin,
	})
}

func (p *parser) readKubeletConfig(v any) {
	if v == nil {
		return
	}
	p.generated = writtenByGo(v)
	fields, _ := p.read(v, schema(), location{path: configPath}).(object)
	delete(fields, "apiVersion")
	delete(fields, "kind")
	for _, field := range sortedKeys(fields) {
		if why := p.forbidden(field); why != "" {
			p.report(location{path: configPath + "." + field}, refuse(CodeForbiddenField, "may not be set here").withHint("%s", why))
			delete(fields, field)
		}
	}
	for _, l := range leaves(fields) {
		p.set(l.keys, l.value, configPath+"."+l.path())
	}
}

// writtenByGo recognises a marshalled KubeletConfiguration by durations that
// every release writes as 0s when unset, and that nobody sets to 0s together.
func writtenByGo(v any) bool {
	fields, _ := v.(object)
	zeros := 0
	for _, name := range []string{"syncFrequency", "fileCheckFrequency", "httpCheckFrequency", "volumeStatsAggPeriod"} {
		if fields[name] == "0s" {
			zeros++
		}
	}
	return zeros > 1
}

// forbidden returns the reason why a resource may not set a top-level field, or "".
func (p *parser) forbidden(field string) string {
	switch field {
	case "cgroupDriver":
		return "it must match the node's container runtime"
	case "clusterDNS", "clusterDomain":
		return "it belongs to the cluster's installation"
	case "staticPodPath":
		return "the control plane's pods are found through it"
	}
	if !p.BesideMCO && !p.AppliedByMCO {
		return ""
	}
	switch field {
	case "featureGates":
		return "OpenShift takes feature gates from the FeatureGate named cluster"
	case "failSwapOn", "memorySwap":
		return "OpenShift manages swap itself"
	}
	return ""
}

// readLogLevel and readAutoSizing convert no types, because the API server enforces the
// types of these two fields.
func (p *parser) readLogLevel(v any) {
	if v == nil {
		return
	}
	at := location{path: "spec." + keyLogLevel}
	n, _ := v.(json.Number)
	level, err := n.Int64()
	if err != nil || level < 0 || level > api.MaxLogLevel {
		p.report(at, refuse(CodeInvalidValue, "%s is not a log level", describe(v)).withHint("give a number from 0 to %d, without quotes", api.MaxLogLevel))
		return
	}
	if verbosity, found := p.layer.setting(VerbosityPath); found {
		p.report(location{path: verbosity.origin}, warn(CodeOverridden, "spec.logLevel overrides it").withHint("remove one of the two"))
		p.layer = p.layer.Without(func(s Setting) bool { return s.Path == VerbosityPath })
	}
	p.set([]string{keyLogLevel}, number(level), at.path)
}

func (p *parser) readAutoSizing(v any) {
	at := location{path: "spec." + keyAutoSizing}
	switch v.(type) {
	case nil:
	case bool:
		p.set([]string{keyAutoSizing}, v, at.path)
		reservesBoth := p.layer.sets("systemReserved.cpu") && p.layer.sets("systemReserved.memory")
		if v == false && p.BesideMCO && !p.AppliedByMCO && !reservesBoth {
			p.report(at, warn(CodeNoEffect, "false undoes only another LiveKubeletConfig's true, and leaves OpenShift's own sizing on").
				withHint("to replace that, set the cpu and memory of systemReserved"))
		}
	default:
		p.report(at, refuse(CodeWrongType, "%s is not a boolean", describe(v)).withHint("give true or false, without quotes"))
	}
}
