package lab

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/kubelet-agent/kubelet-agent/internal/mco"
)

// MCOCurrentConfig is the file in which the Machine Config Operator's daemon
// lists what it owns on a node.
const MCOCurrentConfig = "/etc/machine-config-daemon/currentconfig"

// machineConfig is the part of a MachineConfig that names files, in Ignition's format.
type machineConfig struct {
	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`
	Metadata   struct {
		Name string `json:"name"`
	} `json:"metadata"`
	Spec struct {
		Config struct {
			Storage struct {
				Files []ignitionFile `json:"files"`
			} `json:"storage"`
			Systemd struct {
				Units []ignitionUnit `json:"units"`
			} `json:"systemd"`
		} `json:"config"`
	} `json:"spec"`
}

type ignitionFile struct {
	Path     string `json:"path"`
	Contents struct {
		Source string `json:"source"`
	} `json:"contents"`
}

type ignitionUnit struct {
	Name     string         `json:"name"`
	Contents string         `json:"contents"`
	Dropins  []ignitionUnit `json:"dropins,omitempty"`
}

const unitDir = "/etc/systemd/system"

// renderedMachineConfig lists those of a layout's files that the MCO would own.
func renderedMachineConfig(role string, layout map[string][]byte) ([]byte, error) {
	mc := machineConfig{APIVersion: mco.Group + "/v1", Kind: "MachineConfig"}
	mc.Metadata.Name = RenderedConfig(role)
	config := &mc.Spec.Config
	for _, name := range slices.Sorted(maps.Keys(layout)) {
		dir, content := path.Dir(name), layout[name]
		unit := ignitionUnit{Name: path.Base(name), Contents: string(content)}
		switch units := config.Systemd.Units; {
		case dir == unitDir:
			config.Systemd.Units = append(config.Systemd.Units, unit)
		case len(units) > 0 && dir == unitDir+"/"+units[len(units)-1].Name+".d": // a drop-in sorts right after its unit
			units[len(units)-1].Dropins = append(units[len(units)-1].Dropins, unit)
		case strings.HasPrefix(name, "/etc/") || strings.HasPrefix(name, "/usr/local/"):
			file := ignitionFile{Path: name}
			file.Contents.Source = "data:;base64," + base64.StdEncoding.EncodeToString(content)
			config.Storage.Files = append(config.Storage.Files, file)
		}
	}
	return json.Marshal(mc)
}

// MCOFiles returns the paths that the content of [MCOCurrentConfig] names.
func MCOFiles(currentConfig []byte) ([]string, error) {
	var mc machineConfig
	if err := json.Unmarshal(currentConfig, &mc); err != nil {
		return nil, fmt.Errorf("reading %s: %w", MCOCurrentConfig, err)
	}
	var paths []string
	for _, file := range mc.Spec.Config.Storage.Files {
		paths = append(paths, file.Path)
	}
	for _, unit := range mc.Spec.Config.Systemd.Units {
		paths = append(paths, path.Join(unitDir, unit.Name))
		for _, dropin := range unit.Dropins {
			paths = append(paths, path.Join(unitDir, unit.Name+".d", dropin.Name))
		}
	}
	return paths, nil
}
