package forecast

import (
	"fmt"
	"slices"
	"strings"
)

// tomlDump is what `containerd config dump` prints: each value by its table and key, without quotes.
// A table's own name has the value "".
type tomlDump map[string]string

func parseTOMLDump(text string) tomlDump {
	dump, table := tomlDump{}, ""
	for line := range strings.Lines(strings.NewReplacer(`"`, "", `'`, "").Replace(text)) {
		line = strings.TrimSpace(line)
		if key, value, isValue := strings.Cut(line, " = "); isValue {
			dump[table+key] = value
		} else if strings.HasPrefix(line, "[") {
			name := strings.Trim(line, "[]")
			dump[name], table = "", name+"."
		}
	}
	return dump
}

func (d tomlDump) list(key string) []string {
	return strings.FieldsFunc(d[key], func(r rune) bool { return strings.ContainsRune("[], ", r) })
}

// containerdFault says why a containerd that starts, and listens at address, would not serve kubelet at socket.
func (d tomlDump) containerdFault(address, socket string) string {
	if strings.TrimPrefix(address, "/var") != strings.TrimPrefix(socket, "/var") && address != "" {
		return fmt.Sprintf("will listen on %s, and kubelet looks for it on %s", address, socket)
	}
	disabled := d.list("disabled_plugins")
	for _, plugin := range []string{"cri", "io.containerd.grpc.v1.cri", "io.containerd.cri.v1.runtime", "io.containerd.cri.v1.images"} {
		if slices.Contains(disabled, plugin) {
			return "will not serve CRI: disabled_plugins holds " + plugin
		}
	}
	for _, table := range []string{"plugins.io.containerd.grpc.v1.cri.containerd.", "plugins.io.containerd.cri.v1.runtime.containerd."} {
		name := d[table+"default_runtime_name"]
		if _, defined := d[table+"runtimes."+name]; name != "" && !defined {
			return fmt.Sprintf("will not serve CRI: its default_runtime_name is %q, and it has no such runtime", name)
		}
		if name := d[table+"snapshotter"]; slices.Contains(disabled, "io.containerd.snapshotter.v1."+name) {
			return fmt.Sprintf("will not serve CRI: its snapshotter, %s, is in disabled_plugins", name)
		}
	}
	return ""
}
