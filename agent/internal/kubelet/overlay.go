package kubelet

import (
	"errors"
	"fmt"
	"slices"

	"k8s.io/utils/ptr"

	"github.com/kubelet-agent/kubelet-agent/api"
	"github.com/kubelet-agent/kubelet-agent/internal/kubeletconfig"
)

// Overlay is a revision on one node. The zero Overlay is the base config.
type Overlay struct {
	kubeletconfig.Overlay
	// Traces are what kubelet leaves on the node with this overlay, and not without it.
	// Inherited are those that it leaves either way.
	Traces, Inherited []Trace

	changed []kubeletconfig.Change
	// checkpoints are those that the base config could not start with.
	checkpoints []string
}

// Matters is false if kubelet would run just the same without the overlay.
func (o Overlay) Matters() bool { return len(o.changed) > 0 }

// SetsLimits reports whether kubelet limits a cgroup with the overlay, and not without it.
func (o Overlay) SetsLimits() bool {
	return slices.ContainsFunc(o.Traces, func(t Trace) bool { return t.Kind == CgroupFile })
}

// DelaysShutdown reports whether the overlay changes how long kubelet asks a shutdown to wait.
func (o Overlay) DelaysShutdown() bool {
	return slices.ContainsFunc(o.Traces, func(t Trace) bool { return t.Kind == LogindDropIn })
}

func (o Overlay) changes(field string) bool {
	return slices.ContainsFunc(o.changed, func(c kubeletconfig.Change) bool { return c.Path == field })
}

// ErrBaseConfig marks a fault of the node's, for which no revision is to blame.
var ErrBaseConfig = errors.New("the node's base config for kubelet cannot be read")

// Overlay puts a revision over the base config, with the defaults of a version of kubelet.
func (b Base) Overlay(revision api.Revision, kubeletVersion string) (Overlay, error) {
	if b.err != nil {
		return Overlay{}, fmt.Errorf("%w: %w", ErrBaseConfig, b.err)
	}
	key := cacheKey{revision, b.config, b.size}
	key.config.Version = kubeletVersion
	if o, found := b.cache.get(key); found {
		return o, nil
	}
	overlay, err := kubeletconfig.NewOverlay(revision, key.config, b.size)
	if err != nil {
		if _, baseErr := kubeletconfig.LoadBase(key.config); baseErr != nil {
			err = fmt.Errorf("%w: %w", ErrBaseConfig, baseErr)
		}
		return Overlay{}, err
	}
	o := Overlay{
		Overlay:     overlay,
		changed:     kubeletconfig.Diff(overlay.Base, overlay.Effective),
		checkpoints: kubeletconfig.ImpactBetween(overlay.Base, overlay.Effective).Checkpoints,
	}
	o.Traces, o.Inherited = splitTraces(overlay.Base, overlay.Effective)
	if b.ConfigDir != "" && ignoresResolvConf(kubeletVersion) {
		if err := o.addResolvConfFlag(); err != nil {
			return Overlay{}, err
		}
	}
	b.cache.put(key, o)
	return o, nil
}

func (o *Overlay) addResolvConfFlag() error {
	const field, flag = "resolvConf", "resolv-conf"
	if !o.changes(field) || slices.ContainsFunc(o.Flags, func(f kubeletconfig.Flag) bool { return f.Name == flag }) {
		return nil
	}
	path := ptr.Deref(o.Effective.Typed().ResolverConfig, "")
	if !plainValue.MatchString(path) {
		return fmt.Errorf("%s: kubelet before 1.32 ignores it in a drop-in, and %q cannot be passed as a flag", field, path)
	}
	o.Flags = append(o.Flags, kubeletconfig.Flag{Name: flag, Fields: []string{field}, Arg: "--" + flag + "=" + path})
	return nil
}
