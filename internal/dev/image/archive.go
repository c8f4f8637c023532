package image

import (
	"archive/tar"
	"bufio"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/partial"
	"github.com/google/go-containerregistry/pkg/v1/types"
)

// Index builds the images, one for each architecture, and joins them.
func Index(specs ...Spec) (v1.ImageIndex, error) {
	index := mutate.IndexMediaType(empty.Index, types.OCIImageIndex)
	for _, spec := range specs {
		img, err := spec.Build()
		if err != nil {
			return nil, err
		}
		index = mutate.AppendManifests(index, mutate.IndexAddendum{
			Add:        img,
			Descriptor: v1.Descriptor{Platform: &v1.Platform{OS: "linux", Architecture: spec.Arch}},
		})
	}
	return index, nil
}

// WriteArchive builds the images and writes them to file as an OCI archive, from
// which "ctr images import" takes them under name (REPOSITORY:TAG).
func WriteArchive(file, name string, specs ...Spec) error {
	index, err := Index(specs...)
	if err != nil {
		return err
	}
	return WriteIndex(file, name, index)
}

// WriteIndex is [WriteArchive] for images that are already built.
func WriteIndex(file, name string, index v1.ImageIndex) error {
	f, err := os.Create(file)
	if err != nil {
		return fmt.Errorf("writing the image %s: %w", name, err)
	}
	buffered := bufio.NewWriter(f)
	if err := errors.Join(newTarWriter(buffered).addLayout(name, index), buffered.Flush(), f.Close()); err != nil {
		return fmt.Errorf("writing the image %s: %w", name, err)
	}
	return nil
}

func (w *tarWriter) addLayout(name string, index v1.ImageIndex) error {
	top, err := mutate.AppendManifests(empty.Index, mutate.IndexAddendum{
		Add: index,
		Descriptor: v1.Descriptor{Annotations: map[string]string{
			"io.containerd.image.name":          name,
			"org.opencontainers.image.ref.name": name[strings.LastIndex(name, ":")+1:],
		}},
	}).RawManifest()
	if err != nil {
		return err
	}
	return errors.Join(
		w.add(tar.Header{Name: "oci-layout", Mode: 0o644}, []byte(`{"imageLayoutVersion":"1.0.0"}`)),
		w.add(tar.Header{Name: "index.json", Mode: 0o644}, top),
		w.addIndex(index),
		w.Close())
}

func (w *tarWriter) addIndex(index v1.ImageIndex) error {
	images, err := partial.FindImages(index, func(v1.Descriptor) bool { return true })
	if err != nil {
		return err
	}
	for _, img := range images {
		if err := w.addImage(img); err != nil {
			return err
		}
	}
	return w.addBlob(index.Digest, index.RawManifest)
}

func (w *tarWriter) addImage(img v1.Image) error {
	layers, err := img.Layers()
	if err != nil {
		return err
	}
	for _, layer := range layers {
		err := w.addBlob(layer.Digest, func() ([]byte, error) {
			content, err := layer.Compressed()
			if err != nil {
				return nil, err
			}
			defer content.Close()
			return io.ReadAll(content)
		})
		if err != nil {
			return err
		}
	}
	return errors.Join(w.addBlob(img.ConfigName, img.RawConfigFile), w.addBlob(img.Digest, img.RawManifest))
}

func (w *tarWriter) addBlob(digest func() (v1.Hash, error), read func() ([]byte, error)) error {
	hash, err := digest()
	if err != nil {
		return err
	}
	content, err := read()
	if err != nil {
		return err
	}
	return w.add(tar.Header{Name: path.Join("blobs", hash.Algorithm, hash.Hex), Mode: 0o644}, content)
}
