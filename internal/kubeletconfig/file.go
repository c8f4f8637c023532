package kubeletconfig

import (
	"bytes"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"sigs.k8s.io/yaml"
)

// File is one of kubelet's config files, in YAML or JSON.
type File struct {
	Path    string
	Content []byte
}

// readFile keeps nulls, which mean something in a drop-in.
func readFile(file File) (object, error) {
	data, err := yaml.YAMLToJSON(file.Content)
	var fields object
	if err == nil {
		fields, err = decodeObject(data)
	}
	if err == nil && fields["kind"] != configKind {
		err = fmt.Errorf("its kind is %s, not %s", describe(fields["kind"]), configKind)
	}
	if err == nil {
		_, err = newConfig(fields)
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", file.Path, err)
	}
	delete(fields, "apiVersion")
	delete(fields, "kind")
	return fields, nil
}

// anchorPaths does what kubelet does with relative paths in its main file, so
// that a copy of the file means the same in another directory.
func anchorPaths(fields object, dir string) {
	for _, field := range []string{
		"staticPodPath", "authentication.x509.clientCAFile", "tlsCertFile", "tlsPrivateKeyFile", "resolvConf", "podLogsDir",
	} {
		keys := strings.Split(field, ".")
		if file, _ := lookup(fields, keys...).(string); file != "" && !path.IsAbs(file) {
			put(fields, keys, path.Join(dir, file))
		}
	}
}

const fileHeader = "# Written by kubelet-agent, which undoes any edit.\n"

func encodeFile(fields object) ([]byte, error) {
	typed := object{"apiVersion": configAPIVersion, "kind": configKind}
	maps.Copy(typed, fields)
	flow := []byte(valueOf(typed))
	block, err := yaml.JSONToYAML(flow)
	if err != nil {
		return nil, fmt.Errorf("writing kubelet's config: %w", err)
	}
	// The encoder leaves a key "<<" unquoted, which makes it syntax. JSON is YAML
	// too, and quotes everything, but is harder on whoever reads the file.
	if bytes.Contains(flow, []byte(`"<<":`)) {
		block = fmt.Appendf(nil, "%s\n", flow)
	}
	return append([]byte(fileHeader), block...), nil
}

// StatedFields returns the top-level fields that files set, in order. A file that cannot be read sets none.
func StatedFields(files ...File) []string {
	all := object{}
	for _, file := range files {
		fields, _ := readFile(file)
		maps.Copy(all, fields)
	}
	return slices.Sorted(maps.Keys(all))
}
