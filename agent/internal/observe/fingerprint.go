package observe

import (
	"crypto/sha256"
	"fmt"
	"syscall"

	"github.com/kubelet-agent/kubelet-agent/agent/internal/host"
)

// AddFingerprints adds those of some files and of the network to s, and watches both
// until [Observer.StopFingerprints].
func (o *Observer) AddFingerprints(s *Snapshot, paths []string) {
	o.watcher.fault = paths
	s.recheck(o.watcher.arm())
	s.Fingerprints = []Fingerprint{{"configuration", fmt.Sprint(o.signals.counts().outsideLoads)}}
	for _, path := range paths {
		s.Fingerprints = append(s.Fingerprints, Fingerprint{"file", path + " " + fingerprint(o.sources.FS, path)})
	}
	network, err := o.watcher.networkState()
	o.outages.note(netlink, err)
	for _, fact := range network {
		s.Fingerprints = append(s.Fingerprints, Fingerprint{"network", fact})
	}
}

// StopFingerprints is for when no fault is left to watch.
func (o *Observer) StopFingerprints() {
	w := &o.watcher
	if w.network != nil {
		w.network.Close()
	}
	o.outages.note(netlink, nil)
	if w.network = nil; w.fault != nil {
		w.fault = nil
		w.arm()
	}
}

// fingerprint changes when a file does, but not when a small one is written again
// with the same content, as a unit may do at each try.
func fingerprint(fsys host.FS, path string) string {
	const small = 64 << 10
	info, err := fsys.Stat(path)
	if err != nil {
		return "missing"
	}
	if stat, ok := info.Sys().(*syscall.Stat_t); ok && (!info.Mode().IsRegular() || info.Size() > small) {
		return fmt.Sprint(info.Mode(), stat.Ino, info.ModTime().UnixNano())
	}
	data, _ := fsys.ReadFile(path)
	return fmt.Sprintf("%v %x", info.Mode(), sha256.Sum256(data))
}
