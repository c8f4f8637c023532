package kubelet

import (
	"testing"

	"github.com/kubelet-agent/kubelet-agent/systemd"
)

func TestFatalFindsTheErrorThatKubeletExitedOn(t *testing.T) {
	const harmless = `E1225 08:00:00.000001     412 kubelet.go:1615] "Image garbage collection failed once" err="invalid capacity 0"`
	for line, want := range map[string]string{
		`E1225 08:00:01.123456     412 run.go:72] "command failed" err="failed to validate kubelet configuration"`:         `"failed to validate kubelet configuration"`,
		`E1225 08:00:01.123456 1234567 kubelet.go:1704] "Failed to start ContainerManager" err="invalid Node Allocatable"`: `"Failed to start ContainerManager" err="invalid Node Allocatable"`,
		`{"ts":1.7e+12,"caller":"cli/run.go:72","msg":"command failed","err":"no"}`:                                        `{"msg":"command failed","err":"no"}`,
		`F1225 08:00:01.123456     412 server.go:100] no`:                                                                  `no`,
		`panic: could not restore state from checkpoint`:                                                                   `panic: could not restore state from checkpoint`,
		`Error: unknown flag: --container-runtime`:                                                                         `Error: unknown flag: --container-runtime`,
		harmless: "",
	} {
		log := []systemd.Entry{{Message: harmless}, {Message: line}, {Message: harmless}, {Message: "Error: not kubelet's", FromSystemd: true}}
		if got := FatalError(log); got != want {
			t.Errorf("after %s\ngot  %s\nwant %s", line, got, want)
		}
	}
}
