package main

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"

	"sigs.k8s.io/kustomize/api/krusty"
	"sigs.k8s.io/kustomize/kyaml/filesys"

	"github.com/kubelet-agent/kubelet-agent/internal/dev/image"
)

// writeManifests writes each overlay as one file that runs the given image, and
// the component that users may overlay.
func (r release) writeManifests(reference string) error {
	for _, overlay := range []string{"standalone", "openshift"} {
		manifests, err := kustomize(filepath.Join(r.source, "deploy", overlay))
		if err != nil {
			return err
		}
		manifests = bytes.ReplaceAll(manifests, []byte("image: "+image.Name+"\n"), []byte("image: "+reference+"\n"))
		header := fmt.Appendf(nil, "# kubelet-agent %s, %s overlay\n", r.version, overlay)
		if err := r.put(filepath.Join(overlay, "install.yaml"), append(header, manifests...)); err != nil {
			return err
		}
	}
	component := filepath.Join("observe-only", "kustomization.yaml")
	content, err := os.ReadFile(filepath.Join(r.source, "deploy", component))
	if err != nil {
		return err
	}
	return r.put(component, content)
}

func kustomize(dir string) ([]byte, error) {
	options := krusty.MakeDefaultOptions()
	options.Reorder = krusty.ReorderOptionLegacy // the Namespace and the CRDs first
	resources, err := krusty.MakeKustomizer(options).Run(filesys.MakeFsOnDisk(), dir)
	if err != nil {
		return nil, fmt.Errorf("building %s: %w", dir, err)
	}
	return resources.AsYaml()
}
