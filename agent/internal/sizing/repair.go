package sizing

import (
	"bytes"
	"cmp"
	"fmt"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/kubelet-agent/kubelet-agent/agent/internal/host"
	"github.com/kubelet-agent/kubelet-agent/files"
	"github.com/kubelet-agent/kubelet-agent/internal/kubeletconfig"
)

// sourcePath is what OpenShift's sizing unit makes the file from.
const sourcePath = "/etc/node-sizing-enabled.env"

// defaults are OpenShift's.
var defaults = map[string]string{reservedCPU: "500m", reservedMemory: "1Gi", reservedStorage: "1Gi"}

// Automatic reports whether the variables of the sizing unit's source file turn automatic sizing on.
func Automatic(source map[string]string) bool { return source["NODE_SIZING_ENABLED"] == "true" }

// Fault says what is wrong with the variables that kubelet's command line uses, or
// returns "". own are those of the file, and effective those that kubelet gets. A
// bad value that another file sets over this file's is not this file's fault.
func Fault(used Variables, own, effective map[string]string) string {
	for _, name := range slices.Sorted(maps.Values(used)) {
		switch value := effective[name]; {
		case isReservation(value), value != own[name]:
		case value == "":
			return "lacks " + name
		default:
			return fmt.Sprintf("sets %s to %.40q, and that is not a quantity", name, value)
		}
	}
	return ""
}

func isReservation(value string) bool {
	quantity, err := resource.ParseQuantity(value)
	return err == nil && quantity.Sign() >= 0
}

// Repair makes a damaged file complete. A revision's values go on top as at any
// start of kubelet, by its ExecStartPre.
func Repair(fsys host.FS, size kubeletconfig.Size) error {
	r := host.Reader{FS: fsys} // what cannot be read is replaced
	source, _ := files.ParseEnv(r.Bytes(sourcePath))
	content, err := completed(r.Bytes(Path), source, size)
	if err != nil {
		return err
	}
	return host.Write(fsys, host.File{Path: Path, Content: content, Perm: perm})
}

// completed returns the damaged file with all three variables. Each has the first
// valid value among the file's own, the source's and the default.
func completed(damaged []byte, source map[string]string, size kubeletconfig.Size) ([]byte, error) {
	damaged = bytes.ReplaceAll(damaged, []byte("\r\n"), []byte("\n"))
	// A last line with no end may have been cut short, and "50" is a quantity too.
	damaged = damaged[:bytes.LastIndexByte(damaged, '\n')+1]
	own, err := files.ParseEnv(damaged)
	if err != nil {
		damaged = nil
	}
	var automatic map[string]string
	if Automatic(source) {
		cpu, memory := size.Reserved()
		automatic = map[string]string{reservedCPU: cpu, reservedMemory: memory}
	}
	values := map[string]string{}
	for name := range defaults {
		for _, from := range []map[string]string{own, automatic, source, defaults} {
			if isReservation(from[name]) {
				values[name] = cmp.Or(values[name], from[name])
			}
		}
	}
	return files.SetEnv(damaged, values)
}
