package main

import (
	"context"
	"fmt"
	"path/filepath"
	"strings"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/remote"

	"github.com/kubelet-agent/kubelet-agent/internal/cli"
	"github.com/kubelet-agent/kubelet-agent/internal/dev/image"
)

// tag is the version, without the one character of a version that a tag cannot hold.
func (r release) tag() string { return strings.ReplaceAll(r.version, "+", "_") }

// localImage is the image's name once a node has imported the archive.
func (r release) localImage() string { return image.Repository + ":" + r.tag() }

func (r release) writeImage() (v1.ImageIndex, error) {
	var specs []image.Spec
	for _, arch := range r.nodeArchitectures() {
		spec := image.Product(r.programsFor("linux/"+arch), arch, r.version)
		spec.Compress = true
		specs = append(specs, spec)
	}
	index, err := image.Index(specs...)
	if err != nil {
		return nil, err
	}
	file := filepath.Join(r.out, "kubelet-agent-image.tar")
	fmt.Fprintln(r.log, file)
	return index, image.WriteIndex(file, r.localImage(), index)
}

// parseTarget requires a registry in the name, so that a mistake cannot publish to Docker Hub.
func (r release) parseTarget(target string) (name.Tag, error) {
	tag, err := name.NewTag(target, name.WithDefaultRegistry(""), name.WithDefaultTag(r.tag()))
	if err != nil || tag.RegistryStr() == "" {
		return tag, cli.Usagef("the image %q is not REGISTRY/REPOSITORY[:TAG], such as registry.example.com/infra/kubelet-agent", target)
	}
	return tag, nil
}

// push returns the name that pins what it pushed. It logs in as docker or podman would.
func (r release) push(ctx context.Context, tag name.Tag, index v1.ImageIndex) (string, error) {
	digest, err := index.Digest()
	if err == nil {
		err = remote.WriteIndex(tag, index, remote.WithContext(ctx), remote.WithAuthFromKeychain(authn.DefaultKeychain))
	}
	if err != nil {
		return "", fmt.Errorf("pushing %s: %w", tag.Name(), err)
	}
	pinned := tag.Digest(digest.String()).Name()
	fmt.Fprintf(r.log, "pushed %s as %s\n", tag.Name(), pinned)
	return pinned, nil
}
