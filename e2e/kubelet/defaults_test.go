package kubelet

import (
	"regexp"
	"slices"
	"testing"

	"github.com/kubelet-agent/kubelet-agent/internal/dev/lab"
	"github.com/kubelet-agent/kubelet-agent/internal/kubeletconfig"
)

func load(t *testing.T, base kubeletconfig.Base) kubeletconfig.Config {
	t.Helper()
	config, err := kubeletconfig.LoadBase(base)
	if err != nil {
		t.Fatal(err)
	}
	return config
}

func (b bench) runsAsLoaded(t *testing.T, base kubeletconfig.Base, excused ...string) {
	t.Helper()
	running, err := b.run(t, base)
	if err != nil {
		t.Fatal(err)
	}
	for _, d := range differences(load(t, base), running, excused...) {
		t.Error(d)
	}
}

func TestDefaultsEqualKubelets(t *testing.T) {
	for kubernetes, excused := range map[string][]string{
		lab.DefaultKubernetes: nil,
		lab.OldestKubernetes:  {"containerRuntimeEndpoint"}, // only a flag then, which configz does not show
	} {
		t.Run(kubernetes, func(t *testing.T) {
			t.Parallel()
			b := newBench(t, kubernetes)
			b.runsAsLoaded(t, b.base(header), excused...)
		})
	}
}

func TestFilesAndFlagsCombineAsInKubelet(t *testing.T) {
	t.Parallel()
	b := newBench(t, "")

	t.Run("a main file and a drop-in", func(t *testing.T) {
		base := b.base(header + `
maxPods: 9
podPidsLimit: 9
syncFrequency: 9s
MaxOpenFiles: null
nodeStatusUpdateFrequency: 9s
maxParallelImagePulls: 9
evictionHard: {memory.available: 9Mi}
kubeReserved: {cpu: 9m, pid: "9"}
resolvConf: ../../etc/hosts`)
		base.DropIns = []kubeletconfig.File{{Path: dropInFile, Content: []byte(header + `
maxPods: 0
podPidsLimit: null
syncFrequency: 0s
registryPullQPS: 0
nodeStatusUpdateFrequency: 8s
evictionHard: {nodefs.available: 1%}
kubeReserved: {memory: 8Mi, pid: null}
enforceNodeAllocatable: []`)}}
		b.runsAsLoaded(t, base)
	})

	t.Run("flags of every shape", func(t *testing.T) {
		b.runsAsLoaded(t, b.base(header+`
featureGates: {GracefulNodeShutdown: false}
systemReserved: {pid: "9"}
allowedUnsafeSysctls: [kernel.sem]`,
			"--max-pods", "7", "--max_pods=8", "-v", "1", "--serialize-image-pulls=0", "--event-qps=0",
			"--system-reserved=cpu=100m,memory=1Mi", "--system-reserved=memory=2Mi", "--eviction-hard=memory.available<1Mi,nodefs.available<1%",
			"--allowed-unsafe-sysctls=net.core.*", "--allowed-unsafe-sysctls=kernel.msg*", "--log-flush-frequency=2s",
			"--reserved-memory=0:memory=1Gi", "--register-with-taints=a=b:NoSchedule,c:PreferNoSchedule", "--vmodule=none=4",
			"--minimum-image-ttl-duration=90s", "--pod-max-pids=99", "--registry-qps=3", "--contention-profiling"))
	})

	t.Run("each flag that has a field is known", func(t *testing.T) {
		hasField := regexp.MustCompile(`(?m)^\s+(?:-\w, )?(--[a-z0-9-]+).*should be set via the config file`)
		flags := hasField.FindAllStringSubmatch(b.Sh("kubelet --help"), -1)
		if len(flags) == 0 {
			t.Fatal("kubelet's help names no such flag")
		}
		bare := load(t, kubeletconfig.Base{})
		for _, flag := range flags {
			changesConfig := func(value string) bool {
				return kubeletconfig.Diff(bare, load(t, kubeletconfig.Base{Args: []string{flag[1] + "=" + value}})) != nil
			}
			if !slices.ContainsFunc([]string{"true", "false", "7", "7s", "a=true", "a:b"}, changesConfig) {
				t.Errorf("%s would hide a field unnoticed", flag[1])
			}
		}
	})
}
