package kubeletconfig

import (
	"fmt"
	"slices"
)

// nodeSpecific are the fields that installers set in a node's base config, so
// that kubelet's default says nothing about them.
var nodeSpecific = []string{
	"systemReserved", "kubeReserved", "evictionHard", "systemReservedCgroup", "kubeReservedCgroup",
	"enforceNodeAllocatable", "cgroupRoot", "tlsCertFile", "tlsPrivateKeyFile", "tlsMinVersion", "featureGates",
}

// Check applies kubelet's rules between fields. It does not know the nodes' base configs.
// A rule that depends on a field which those commonly set is left to each
// node's [Preflight], and any other field counts with kubelet's default.
func (m Merged) Check() Problems { return m.CheckOver(Layer{}) }

// CheckOver is [Merged.Check] where a part of the nodes' base configs is known.
func (m Merged) CheckOver(base Layer) Problems {
	if len(m.Fields) == 0 {
		return nil // no config could be blamed for a violation
	}
	top := m.layer()
	if top.sets("reservedSystemCPUs") { // [NewOverlay] clears what conflicts with it
		base = base.Without(func(s Setting) bool {
			return UnderAny(s.Path, "systemReservedCgroup", "kubeReservedCgroup", "enforceNodeAllocatable")
		})
	}
	combined := Merge(base, top).layer()
	config, err := newConfig(defaulted(combined.config(), newestMinor))
	if err != nil {
		return Problems{refuse(CodeInvalidValue, "%v", err).at("", configPath)}
	}
	var problems Problems
	for _, b := range (ruleInput{config.typed, Facts{}, newestMinor}).applyRules() {
		if p, found := top.blame(b); found && !slices.ContainsFunc(b.fields, combined.isUndetermined) {
			problems = append(problems, p)
		}
	}
	example := fmt.Sprintf("a node with %s and %d CPUs", showBytes(exampleSize.MemoryBytes), exampleSize.CPUs)
	if b, twice := reservedTwice(combined, config.typed, exampleSize, example); twice {
		if p, found := top.blame(b); found {
			problems = append(problems, p)
		}
	}
	return problems
}

// isUndetermined reports whether the field's value on a node cannot be told from the
// layer. That includes one which was refused: to count it as absent would add a
// false problem to the true one.
func (l Layer) isUndetermined(field string) bool {
	overlaps := func(refused string) bool { return under(field, refused) || under(refused, field) }
	return slices.ContainsFunc(l.refused, overlaps) || (!l.sets(field) && UnderAny(field, nodeSpecific...))
}

// blame puts a violation at the first of its fields that the layer sets, and names
// the other resources that take part.
func (l Layer) blame(b violation) (Problem, bool) {
	var involved []Setting
	for _, field := range b.fields {
		if s, found := l.first(func(s Setting) bool { return s.Under(field) }); found {
			involved = append(involved, s)
		}
	}
	if involved == nil {
		return Problem{}, false
	}
	p := b.at(involved[0].Source, involved[0].origin)
	for _, other := range involved[1:] {
		if other.Source != p.Source {
			p.Message += " (" + other.Path + " is set by " + other.Source + ")"
		}
	}
	return p, true
}
