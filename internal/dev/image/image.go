// Package image builds container images from static programs, with no
// container engine. The same files always produce the same digest. It imports
// nothing else of this module.
package image

import (
	"archive/tar"
	"bytes"
	"fmt"
	"io"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/static"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/google/go-containerregistry/pkg/v1/types"
)

const (
	// Repository is where the product's image is until someone pushes it. No
	// runtime looks for it in a registry that a stranger could fill.
	Repository = "localhost/kubelet-agent"
	// Name is the image that the manifests in deploy/ run.
	Name = Repository + ":dev"
)

// Spec describes a Linux image of one layer.
type Spec struct {
	Arch string // as GOARCH spells it
	// Programs maps a path in the image to the file to put there.
	Programs map[string]string
	// Links maps a path in the image to the target of a symbolic link.
	Links  map[string]string
	Config v1.Config
	// Compress pays for an image that will cross a network.
	Compress bool
}

// Product describes the image of the agent and the controller, both built for
// arch and found in dir.
func Product(dir, arch, version string) Spec {
	return Spec{
		Arch: arch,
		Programs: map[string]string{
			"/usr/bin/kubelet-agent":            filepath.Join(dir, "kubelet-agent"),
			"/usr/bin/kubelet-agent-controller": filepath.Join(dir, "kubelet-agent-controller"),
		},
		Config: v1.Config{
			Cmd:  []string{"kubelet-agent-controller"},
			User: "65532:65532",
			Labels: map[string]string{
				"org.opencontainers.image.title":    "kubelet-agent",
				"org.opencontainers.image.version":  version,
				"org.opencontainers.image.licenses": "Apache-2.0",
				"org.opencontainers.image.source":   "https://github.com/kubelet-agent/kubelet-agent",
			},
			// The DaemonSet's pod also runs the host's journalctl.
			Env: []string{"PATH=/usr/bin:/bin"},
		},
	}
}

// Build makes the image, in memory.
func (s Spec) Build() (v1.Image, error) {
	layer, err := s.layer()
	if err != nil {
		return nil, fmt.Errorf("building an image for %s: %w", s.Arch, err)
	}
	base := mutate.ConfigMediaType(mutate.MediaType(empty.Image, types.OCIManifestSchema1), types.OCIConfigJSON)
	base, err = mutate.ConfigFile(base, &v1.ConfigFile{
		OS: "linux", Architecture: s.Arch, Config: s.Config, RootFS: v1.RootFS{Type: "layers"},
	})
	if err != nil {
		return nil, fmt.Errorf("configuring an image for %s: %w", s.Arch, err)
	}
	return mutate.AppendLayers(base, layer)
}

func (s Spec) layer() (v1.Layer, error) {
	var content bytes.Buffer
	if err := s.writeFiles(newTarWriter(&content)); err != nil {
		return nil, err
	}
	if !s.Compress {
		return static.NewLayer(content.Bytes(), types.OCIUncompressedLayer), nil
	}
	open := func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(content.Bytes())), nil }
	const level = 6 // gzip's own default; the library's is 1
	return tarball.LayerFromOpener(open,
		tarball.WithMediaType(types.OCILayer), tarball.WithCompressionLevel(level), tarball.WithCompressedCaching)
}

func (s Spec) writeFiles(w *tarWriter) error {
	for _, name := range slices.Sorted(maps.Keys(s.Programs)) {
		program, err := os.ReadFile(s.Programs[name])
		if err != nil {
			return err
		}
		if err := w.add(tar.Header{Name: name, Mode: 0o755}, program); err != nil {
			return err
		}
	}
	for _, name := range slices.Sorted(maps.Keys(s.Links)) {
		link := tar.Header{Name: name, Mode: 0o777, Typeflag: tar.TypeSymlink, Linkname: s.Links[name]}
		if err := w.add(link, nil); err != nil {
			return err
		}
	}
	return w.Close()
}

// tarWriter writes each entry once, after its directories, with no owner or time.
type tarWriter struct {
	*tar.Writer
	written map[string]bool
}

func newTarWriter(w io.Writer) *tarWriter {
	return &tarWriter{tar.NewWriter(w), map[string]bool{".": true}}
}

func (w *tarWriter) add(header tar.Header, content []byte) error {
	header.Name = strings.TrimPrefix(header.Name, "/")
	if w.written[header.Name] {
		return nil
	}
	w.written[header.Name] = true
	if err := w.add(tar.Header{Name: path.Dir(header.Name), Mode: 0o755, Typeflag: tar.TypeDir}, nil); err != nil {
		return err
	}
	header.Size = int64(len(content))
	if err := w.WriteHeader(&header); err != nil {
		return err
	}
	_, err := w.Write(content)
	return err
}
