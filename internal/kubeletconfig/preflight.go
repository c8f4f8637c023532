package kubeletconfig

import (
	"slices"

	"k8s.io/utils/ptr"
)

// Preflight checks an overlay against kubelet's rules and the node. It reports
// only what the revision brings about: a fault that the node's base config
// shares must not block the change that may be its cure, nor a revert.
func Preflight(o Overlay, f Facts) Problems {
	var problems Problems
	for _, l := range o.set {
		if found := o.checkField(l, f); found.severity != "" {
			problems = append(problems, found.at("", l.path()))
		}
	}
	inherited := ruleInput{o.Base.Typed(), f, o.minor}.applyRules()
	// A threshold that was already crossed under the running revision is not this one's fault either.
	ruleInput{f.Running.Typed(), f, o.minor}.pressureRules(&inherited)
	for _, b := range (ruleInput{o.Effective.Typed(), f, o.minor}).applyRules() {
		if !slices.ContainsFunc(inherited, b.noWorseThan) {
			problems = append(problems, b.at("", o.culprit(b)))
		}
	}
	if b, twice := reservedTwice(o.stated, o.Effective.Typed(), o.size, "this node"); twice {
		problems = append(problems, b.at("", keyAutoSizing))
	}
	return problems
}

func (o Overlay) checkField(l leaf, f Facts) finding {
	if since := introduced[l.keys[0]]; o.minor < since {
		return refuse(CodeKubeletTooOld, "kubelet 1.%d would ignore it", o.minor).withHint("it needs 1.%d", since)
	}
	if schema().at(l.keys...) == nil && o.minor < newestMinor {
		return warn(CodeKubeletTooOld, "kubelet 1.%d is not known to have it", o.minor)
	}
	if path := neededPath(l); path != "" && slices.Contains(f.MissingPaths, path) {
		return refuse(CodeHostMismatch, "%s does not exist on this node", path)
	}
	if l.path() == "podLogsDir" && f.NotALog != "" && text(l.value) != f.Running.Typed().PodLogsDir {
		return refuse(CodeHostMismatch, "kubelet deletes all in that directory that is no pod's log, such as %s", f.NotALog).withHint("name a directory of its own")
	}
	// An empty resolver on purpose is a risk, which its author can accept.
	if path := neededPath(l); l.path() == "resolvConf" && f.NoNameserver && !isRisky(l) && path != ptr.Deref(f.Running.Typed().ResolverConfig, "") {
		return refuse(CodeHostMismatch, "%s names no nameserver that a pod could reach", path)
	}
	return finding{}
}

func isRisky(l leaf) bool {
	hazard := rowsByField()[l.path()].hazard
	return hazard != nil && hazard.applies(valueOf(l.value), Layer{})
}

func (o Overlay) culprit(b violation) string {
	for _, field := range b.fields {
		if slices.ContainsFunc(o.Fields, func(path string) bool { return under(path, field) }) {
			return field
		}
	}
	return b.fields[0]
}

// Misfits returns why kubelet would exit with c on a machine, though it finds no fault in c
// itself. Unlike [Preflight], it does not ask who has brought that about.
func Misfits(c Config, kubeletVersion string, f Facts) Problems {
	s := ruleInput{c.Typed(), f, minorOf(kubeletVersion)}
	var found violations
	s.capacityRules(&found)
	s.topologyRules(&found)
	var problems Problems
	for _, v := range found {
		problems = append(problems, v.at("", v.fields[0]))
	}
	return problems.Errors()
}
