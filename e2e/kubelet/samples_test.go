package kubelet

import (
	"maps"
	"reflect"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kubeletv1beta1 "k8s.io/kubelet/config/v1beta1"
)

// A sample is one top-level field with a value, in YAML.
type sample struct{ field, value string }

func (s sample) String() string { return s.field + ": " + s.value }

// unsampled are the fields that get no values by their type, each with the reason.
var unsampled = map[string][]string{
	"refused as a matter of policy": {"cgroupDriver", "clusterDomain", "staticPodPath"},
	"newer than the lab's kubelet":  {"memoryReservationPolicy"},
	"set by the lab's flags":        {"failSwapOn", "containerRuntimeEndpoint"},
	"the test could not ask kubelet": {
		"enableServer", "port", "address", "enableDebuggingHandlers", "serverTLSBootstrap",
	},
	"whether kubelet starts depends on the node, or on its release": {
		"cgroupRoot", "kubeletCgroups", "systemCgroups", "systemReservedCgroup", "kubeReservedCgroup", "cgroupsPerQOS",
		"failCgroupV1", "singleProcessOOMKill", "showHiddenMetricsForVersion", "runtimeRequestTimeout",
		"staticPodURL", "tlsCertFile", "tlsPrivateKeyFile", "resolvConf", "volumePluginDir",
	},
}

// byType returns a few values for every scalar field, on both sides of likely limits,
// whether or not a rule for it is known.
func byType() []sample {
	values := map[reflect.Type][]string{
		reflect.TypeFor[bool]():            {"true", "false"},
		reflect.TypeFor[int32]():           {"-2", "0", "1", "70000"},
		reflect.TypeFor[int64]():           {"-2", "0", "70000"},
		reflect.TypeFor[float64]():         {"0", "0.5", "1.5"},
		reflect.TypeFor[metav1.Duration](): {"-1s", "500ms", "1h"},
	}
	skipped := slices.Concat(slices.Collect(maps.Values(unsampled))...)
	var samples []sample
	for field := range reflect.TypeFor[kubeletv1beta1.KubeletConfiguration]().Fields() {
		name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		kind := field.Type
		if kind.Kind() == reflect.Pointer {
			kind = kind.Elem()
		}
		chosen := values[kind]
		if kind.Kind() == reflect.String {
			chosen = []string{"bogus"}
		}
		for _, value := range chosen {
			if !slices.Contains(skipped, name) {
				samples = append(samples, sample{name, value})
			}
		}
	}
	return samples
}

// chosen are values of the fields whose type says too little.
var chosen = map[string][]string{
	"allowedUnsafeSysctls": {
		`[kernel.msg*, kernel.shm*, kernel.sem, "net.*", fs.mqueue.msg_max, net/core/somaxconn]`,
		`[user.max_user_namespaces]`, `[kernel.domainname]`,
		`[vm.swappiness]`, `["*"]`, `[kernel.*]`, `[kernel.shmfoo]`, `[net]`, `[Net.core]`, `["net.a,net.b"]`,
	},
	"configMapAndSecretChangeDetectionStrategy": {"Get", "Cache"},
	"containerLogMaxSize":                       {"50Mi", "1Gb", `"-1"`},
	"cpuManagerPolicy":                          {"static", "Static"},
	"cpuManagerPolicyOptions":                   {`{strict-cpu-reservation: "true"}`},
	"crashLoopBackOff":                          {"{maxContainerRestartPeriod: 10s}"},
	"enforceNodeAllocatable": {
		"[]", "[none]", "[pods, none]", "[pods, pods]", "[bogus]", "[system-reserved]", "[kube-reserved-compressible]",
	},
	"evictionHard": {
		"{memory.available: 1Mi}", "{nodefs.available: 0%, imagefs.available: 100%}", "{pid.available: 0.1%, containerfs.available: 1%}",
		`{memory.available: "0"}`, "{memory.available: 1Gb}", "{nodefs.available: 101%}", "{nodefs.available: -1%}", "{disk.available: 1%}",
	},
	"evictionMinimumReclaim":      {`{memory.available: "0", nodefs.available: 150%}`, "{nodefs.available: 0%}", "{memory.available: -1Mi}"},
	"evictionSoft":                {"{memory.available: 2Mi}", "{nodefs.available: 0%}"},
	"evictionSoftGracePeriod":     {"{memory.available: 0s}", "{memory.available: 1m}", `{memory.available: "30"}`, "{memory.available: -1s}", "{disk: 1s}"},
	"hairpinMode":                 {"none", "hairpin-veth"},
	"imageServiceEndpoint":        {"unix:///run/containerd/containerd.sock", "/run/containerd/containerd.sock", "http:///run/containerd/containerd.sock"},
	"imageGCLowThresholdPercent":  {"84", "85"},
	"imageGCHighThresholdPercent": {"80", "100"},
	"kubeReserved":                {`{cpu: 100m, pid: "10"}`, "{gpu: 1m}", "{cpu: -1m}"},
	"logging": {
		"{format: json}", "{format: xml}", "{flushFrequency: 2s, verbosity: 1}", "{flushFrequency: -2s}", "{verbosity: -1}",
		"{vmodule: [{filePattern: none, verbosity: 1}]}", "{vmodule: [{verbosity: 1}]}", `{vmodule: [{filePattern: "a=b"}]}`,
		"{format: json, vmodule: [{filePattern: none, verbosity: 1}]}", "{options: {json: {splitStream: true}}}",
	},
	"maxPods":             {"65535", "65536"},
	"memoryManagerPolicy": {"Static"},
	"memorySwap":          {"{swapBehavior: NoSwap}", "{swapBehavior: UnlimitedSwap}"},
	"podLogsDir":          {"/var/log/other", "/var/log/pods/", "/var/log/é"},
	"qosReserved":         {"{memory: 50%}", `{memory: "50"}`, "{memory: 101%}", "{cpu: 50%}"},
	"readOnlyPort":        {"10255", "10250"},
	"registerWithTaints": {
		"[{key: a, effect: PreferNoSchedule}]", "[{key: a}]", "[{effect: NoSchedule}]", "[{key: a, effect: Never}]",
		`[{key: "a b", effect: NoSchedule}]`, `[{key: a, value: "b c", effect: NoSchedule}]`,
		`[{key: a, effect: NoSchedule, timeAdded: "2020-01-01T00:00:00Z"}]`,
	},
	"reservedMemory": {
		"[{numaNode: 0, limits: {memory: 100Mi}}]", "[{numaNode: 0, limits: {memory: 164Mi}}]",
		`[{numaNode: 0, limits: {memory: "0"}}]`, `[{numaNode: 0, limits: {cpu: "1"}}]`,
		"[{numaNode: 0, limits: {memory: 1Mi}}, {numaNode: 0, limits: {memory: 1Mi}}]",
	},
	"reservedSystemCPUs":               {`"0"`, `"1-0"`, `"0, 1"`},
	"shutdownGracePeriodByPodPriority": {"[{priority: 0, shutdownGracePeriodSeconds: 10}]"},
	"systemReserved":                   {"{cpu: 100m, memory: 64Mi}", "{memory: 1Gb}", "{hugepages-2Mi: 2Mi}"},
	"tlsCipherSuites": {
		"[TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256, TLS_ECDHE_RSA_WITH_CHACHA20_POLY1305, TLS_RSA_WITH_3DES_EDE_CBC_SHA]",
		"[TLS_ECDHE_RSA_WITH_AES_256_GCM_SHA384]", "[TLS_AES_128_GCM_SHA256]", "[TLS_BOGUS]",
	},
	"tlsMinVersion":         {"VersionTLS10", "VersionTLS13"},
	"topologyManagerPolicy": {"restricted", "single-numa-node"},
	"topologyManagerScope":  {"pod"},
	"tracing":               {"{samplingRatePerMillion: 1000001}", `{endpoint: "http:///"}`},
	"userNamespaces":        {"{idsPerPod: 131072}", "{idsPerPod: 1000}"},
}

func allSamples() []sample {
	samples := byType()
	for _, field := range slices.Sorted(maps.Keys(chosen)) {
		for _, value := range chosen[field] {
			samples = append(samples, sample{field, value})
		}
	}
	return samples
}

// related are the groups of fields between which kubelet has rules.
var related = [][]string{
	{"imageGCLowThresholdPercent", "imageGCHighThresholdPercent"},
	{"imageMinimumGCAge", "imageMaximumGCAge"},
	{"maxParallelImagePulls", "serializeImagePulls"},
	{"evictionSoft", "evictionSoftGracePeriod"},
	{"shutdownGracePeriod", "shutdownGracePeriodCriticalPods", "shutdownGracePeriodByPodPriority"},
	{"cpuManagerPolicy", "cpuManagerPolicyOptions", "reservedSystemCPUs", "kubeReserved"},
	{"memoryManagerPolicy", "reservedMemory", "systemReserved"},
	{"tlsCipherSuites", "tlsMinVersion"},
}

// stricter are the samples that kubelet-agent refuses though kubelet starts with them,
// each with the reason.
var stricter = map[string][]string{
	"a relative path would differ with the directory of the agent's file": {"podLogsDir: bogus"},
	"kubelet would run without its health endpoint":                       {"healthzBindAddress: bogus"},
	"a negative time means nothing, or a loop that never sleeps": {
		"fileCheckFrequency: -1s", "httpCheckFrequency: -1s", "streamingConnectionIdleTimeout: -1s",
		"nodeStatusUpdateFrequency: -1s", "nodeStatusReportFrequency: -1s", "imageMinimumGCAge: -1s",
		"volumeStatsAggPeriod: -1s", "cpuManagerReconcilePeriod: -1s", "evictionPressureTransitionPeriod: -1s",
	},
}
