package kubelet

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"time"

	"github.com/kubelet-agent/kubelet-agent/agent/internal/host"
	"github.com/kubelet-agent/kubelet-agent/agent/internal/sizing"
	"github.com/kubelet-agent/kubelet-agent/agent/internal/state"
	"github.com/kubelet-agent/kubelet-agent/internal/kubeletconfig"
)

// Base is how the node would start kubelet without the agent.
type Base struct {
	Layout
	Sizing sizing.File

	config    kubeletconfig.Base
	size      kubeletconfig.Size
	unitFiles []kubeletconfig.File // the unit's own file first
	sources   []string             // the environment files
	agent     string               // how the override runs the agent
	// flagsOnly says that kubelet is known to read no config file.
	flagsOnly bool
	// err says why the base config could not be read.
	err   error
	cache *Cache
}

// ReadBase reads the base config. known is the sizing file as last seen, if it is
// safe to fall back on that.
func ReadBase(r *host.Reader, s Service, known sizing.File, cache *Cache) Base {
	b := Base{Sizing: sizing.Read(r, s.SizingVariables(r), known), size: ReadSize(r), agent: state.Command(r.Exists), cache: cache}
	with := b.Sizing.BaseValues()
	with[flagsVariable] = ""
	b.Layout = ReadLayout(r, s, with)
	b.config.Args = b.Args
	if len(s.ExecStart) == 0 {
		b.err = fmt.Errorf("%s has no ExecStart (it is %s)", Unit, s.LoadState)
	}

	read := func(path string) kubeletconfig.File {
		f := kubeletconfig.File{Path: path, Content: r.Bytes(path)}
		if f.Content == nil {
			b.err = errors.Join(b.err, fmt.Errorf("%s is missing", path))
		}
		return f
	}
	if b.Config != "" {
		b.config.Main = read(b.Config)
	} else if b.ConfigDir == "" {
		b.flagsOnly = b.showsEveryFlag(r)
	}
	for _, path := range b.DropIns {
		if path != b.DropInPath() {
			b.config.DropIns = append(b.config.DropIns, read(path))
		}
	}
	for _, path := range append([]string{s.FragmentPath}, s.DropInPaths...) {
		if path != "" && path != OverridePath {
			b.unitFiles = append(b.unitFiles, kubeletconfig.File{Path: path, Content: r.Bytes(path)})
		}
	}
	for _, f := range s.EnvironmentFiles {
		b.sources = append(b.sources, f.Path)
	}
	b.err = errors.Join(b.err, r.Err)
	return b
}

// showsEveryFlag reports whether the unit runs kubelet itself, with no script in between that could
// add a --config. The agent's own --config would replace that one, with the defaults of a kubelet that
// has none, and those let anybody in.
func (l Layout) showsEveryFlag(r *host.Reader) bool {
	const largestScript = 1 << 20 // kubelet has some fifty times as much
	if !l.Complete() || l.Wrapped || l.Kubeconfig == "" || filepath.Base(l.Binary) != "kubelet" || !filepath.IsAbs(l.Binary) {
		return false
	}
	info := r.Stat(l.Binary)
	return info != nil && info.Size() > largestScript
}

// DropInPath is where a revision goes if kubelet has a --config-dir, and else "".
func (b Base) DropInPath() string {
	if b.ConfigDir == "" {
		return ""
	}
	return filepath.Join(b.ConfigDir, dropInName)
}

// AgentPaths lists the files that may be the agent's alone on this node.
func (b Base) AgentPaths() []string {
	return withoutEmpty(MergedPath, FlagsPath, OverridePath, TmpfilesPath, b.DropInPath())
}

// Sources lists the files and directories from which b was read.
func (b Base) Sources() []string {
	paths := slices.Concat([]string{b.Config, b.ConfigDir}, b.DropIns, b.sources)
	for _, f := range b.unitFiles {
		paths = append(paths, f.Path)
	}
	return withoutEmpty(paths...)
}

// LastEdit returns the last change to any of the sources, or to the directory of the
// unit's drop-ins, from which one may have been removed.
func (b Base) LastEdit(r *host.Reader) (last time.Time) {
	for _, path := range append(b.Sources(), "/etc/systemd/system/"+Unit+".d") {
		if info := r.Stat(path); info != nil && path != FlagsPath && info.ModTime().After(last) {
			last = info.ModTime()
		}
	}
	return last
}

func withoutEmpty(paths ...string) []string {
	return slices.DeleteFunc(paths, func(path string) bool { return path == "" })
}
