package kubeletconfig

import "slices"

// offWhenEmpty are the strings that a node's base config may set, and for which
// kubelet takes "" to mean "none". Whoever writes "" there wants to clear the field.
var offWhenEmpty = []string{
	"staticPodURL", "reservedSystemCPUs", "systemReservedCgroup", "kubeReservedCgroup", "kubeletCgroups", "systemCgroups",
	"tlsCertFile", "tlsPrivateKeyFile", "authentication.x509.clientCAFile",
}

// reportEmpty warns of an empty value that sets nothing, where its author surely meant
// to turn something off. Elsewhere it is what a template leaves of a field that
// nobody filled in. To let it set the field would rename stored configs' revisions.
func (p *parser) reportEmpty(written string, at location) {
	if p.generated {
		return
	}
	f := warn(CodeNoEffect, "%s sets nothing, so an earlier layer's value or the node's own stays", written)
	switch {
	case at.field == "staticPodPath":
		p.report(at, f.withHint("no config may change it, because the control plane's pods are found through it"))
	case slices.Contains(offWhenEmpty, at.field):
		p.report(at, f.withHint("a config cannot clear this field; remove it where it is set"))
	case UnderAny(at.field, "evictionHard", "evictionSoft"):
		p.report(at, f.withHint(`to turn a signal off, give it "0%%"`))
	case at.field == VerbosityPath:
		p.report(at, f.withHint("for level 0, set spec.%s: 0", keyLogLevel))
	}
}
