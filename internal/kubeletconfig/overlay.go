package kubeletconfig

import (
	"errors"
	"slices"
	"strings"

	"github.com/kubelet-agent/kubelet-agent/api"
)

// Overlay is a revision on top of one node's base config. With DropIn or with
// Merged, and with its Flags removed or overridden, kubelet runs Effective.
type Overlay struct {
	// Base is the config without the revision, and Effective the one with it.
	Base, Effective Config
	// Fields are the paths that the revision sets on this node.
	Fields []string
	// DropIn is the revision as a sparse file for --config-dir, and Merged the
	// revision in a copy of the main file. Both are nil if it sets nothing.
	DropIn, Merged []byte
	// Flags hide some of Fields. They are sorted by name.
	Flags []Flag
	// SystemReserved holds the reservations that the revision sets or computes.
	// They are quantities, so none needs quoting.
	SystemReserved map[string]string

	// stated is the revision as it is written, and set as it is on a node of that size.
	stated Layer
	set    []leaf
	size   Size
	minor  int
}

// NewOverlay validates a revision again, sizes it, and overlays it on the node's base config.
// Whether kubelet can run the result is for [Preflight] to say.
func NewOverlay(revision api.Revision, base Base, size Size) (Overlay, error) {
	if revision.AutoSizingReserved && (size.CPUs <= 0 || size.MemoryBytes <= 0) {
		return Overlay{}, errors.New("autoSizingReserved: the node's size is unknown")
	}
	stated, err := parseRevision(revision)
	if err != nil {
		return Overlay{}, err
	}
	dropIn := stated.resolve(revision, size)
	n, err := readNode(base)
	if err != nil {
		return Overlay{}, err
	}
	o := Overlay{stated: stated, size: size, minor: n.minor, SystemReserved: reservations(dropIn)}
	if o.Base, err = n.config(nil, n.flags); err != nil {
		return Overlay{}, err
	}
	o.Effective = o.Base
	if len(dropIn) == 0 {
		return o, nil
	}
	err = o.overlayOn(n, patched(n.companions(dropIn, o.Base), dropIn))
	return o, err
}

func (o *Overlay) overlayOn(n node, dropIn object) (err error) {
	o.set = leaves(dropIn)
	for _, l := range o.set {
		o.Fields = append(o.Fields, l.path())
	}
	var kept []flagValue
	for _, f := range n.flags {
		if hidden := f.hides(dropIn); len(hidden) > 0 {
			o.Flags = append(o.Flags, f.override(hidden))
			n.fold(f, dropIn)
		} else {
			kept = append(kept, f)
		}
	}
	if o.Effective, err = n.config(dropIn, kept); err != nil {
		return err
	}
	if o.DropIn, err = encodeFile(dropIn); err != nil {
		return err
	}
	merged := patched(n.main, dropIn)
	if dropIn["evictionHard"] != nil {
		// In a main file, one threshold would turn the default ones off.
		merged["evictionHard"] = o.Effective.fields["evictionHard"]
	}
	o.Merged, err = encodeFile(merged)
	return err
}

// resolve turns a revision into kubelet's fields alone. The zero Size computes
// no reservation.
func resolve(revision api.Revision, size Size) (object, error) {
	layer, err := parseRevision(revision)
	if err != nil {
		return nil, err
	}
	return layer.resolve(revision, size), nil
}

// resolve takes the revision that l was parsed from.
func (l Layer) resolve(revision api.Revision, size Size) object {
	fields := l.config()
	if revision.LogLevel != nil {
		put(fields, strings.Split(VerbosityPath, "."), number(int64(*revision.LogLevel)))
	}
	if revision.AutoSizingReserved && size != (Size{}) {
		cpu, memory := size.Reserved()
		fields = patched(object{"systemReserved": object{"cpu": cpu, "memory": memory}}, fields)
	}
	return fields
}

func reservations(fields object) map[string]string {
	entries, _ := fields["systemReserved"].(object)
	if entries == nil {
		return nil
	}
	reserved := map[string]string{}
	for key, v := range entries {
		reserved[key] = text(v)
	}
	return reserved
}

// companions returns the fields that must change along with the revision's, so
// that it means the same on every node, as a drop-in and in a main file.
func (n node) companions(dropIn object, base Config) object {
	// Kubelet derives defaults, and merges default thresholds, before it reads drop-ins.
	extra := derivedDefaults(dropIn)
	for field := range extra {
		hasFlag := slices.ContainsFunc(n.flags, func(f flagValue) bool { return f.keys[0] == field })
		if n.stated[field] != nil || hasFlag {
			delete(extra, field)
		}
	}
	if dropIn["mergeDefaultEvictionSettings"] != nil {
		thresholds, _ := base.fields["evictionHard"].(object)
		if dropIn["mergeDefaultEvictionSettings"] == true {
			thresholds = patched(defaultThresholds(n.minor), thresholds)
		}
		extra["evictionHard"] = patched(thresholds)
	}
	if dropIn["reservedSystemCPUs"] != nil {
		extra = patched(extra, withoutReservedCgroups(base))
	}
	return extra
}

// withoutReservedCgroups undoes what conflicts with reservedSystemCPUs, and
// what newer releases of OpenShift set on every node.
func withoutReservedCgroups(base Config) object {
	cleared := object{}
	for _, field := range []string{"systemReservedCgroup", "kubeReservedCgroup"} {
		if base.fields[field] != nil {
			cleared[field] = ""
		}
	}
	enforced, _ := base.fields["enforceNodeAllocatable"].([]any)
	kept := slices.DeleteFunc(slices.Clone(enforced), func(v any) bool { return strings.Contains(text(v), "-reserved") })
	if len(kept) != len(enforced) {
		cleared["enforceNodeAllocatable"] = kept
	}
	return cleared
}

// fold makes a drop-in say all that a map flag says, so that the flag can go:
// the flag's other entries stay, and those that it hid in the files stay hidden.
func (n node) fold(f flagValue, dropIn object) {
	entries, isMap := lookup(dropIn, f.keys...).(object)
	if !isMap {
		return
	}
	flagged, _ := f.value.(object)
	entries = patched(flagged, entries)
	if !f.mergesWithFiles() {
		hidden, _ := lookup(n.files, f.keys...).(object)
		for key := range hidden {
			if entries[key] == nil {
				entries[key] = nil
			}
		}
	}
	put(dropIn, f.keys, entries)
}

// Paths returns the files and sockets that the revision names, and without which
// kubelet starts no pod.
func (o Overlay) Paths() []string {
	var paths []string
	for _, l := range o.set {
		if path := neededPath(l); path != "" {
			paths = append(paths, path)
		}
	}
	return paths
}

func neededPath(l leaf) string {
	switch l.path() {
	case "authentication.x509.clientCAFile", "tlsCertFile", "tlsPrivateKeyFile", "resolvConf":
		return text(l.value)
	case "containerRuntimeEndpoint", "imageServiceEndpoint":
		return socketPath(text(l.value))
	}
	return ""
}
