package mutate

// A file and a directory that every node has, and that no field is meant to name.
const (
	wrongFile      document = `"/etc/hosts"`
	wrongDirectory document = `"/srv"`
	wrongSocket    document = `"unix:///run/containerd/containerd.sock.ttrpc"`
)

// choices are what a type cannot tell: the other valid choices, and wrong paths that
// exist. Every address is the node's own, and every path and cgroup lies inside the node.
var choices = map[string][]document{
	"address":                          {`"127.0.0.1"`, `"::"`},
	"allowedUnsafeSysctls":             {`["net.core.somaxconn"]`},
	"authentication.x509.clientCAFile": {wrongFile, `"/var/lib/kubelet/pki/kubelet.crt"`},
	"authorization.mode":               {`"AlwaysAllow"`},
	"cgroupDriver":                     {`"cgroupfs"`},
	"cgroupRoot":                       {`"/"`, `"/system.slice"`},
	"clusterDNS":                       {`["10.96.0.11"]`},
	"clusterDomain":                    {`"example.test"`},

	"configMapAndSecretChangeDetectionStrategy": {`"Get"`, `"Cache"`},
	"imagePullCredentialsVerificationPolicy":    {`"NeverVerify"`, `"AlwaysVerify"`},
	"preloadedImagesVerificationAllowlist":      {`["localhost/*"]`},

	"containerRuntimeEndpoint": {wrongSocket},
	"contentType":              {`"application/json"`, `"application/yaml"`},
	"cpuManagerPolicy":         {`"static"`},
	"cpuManagerPolicyOptions":  {`{"full-pcpus-only":"true"}`},
	"defaultPodSysctls":        {`{"net.ipv4.ip_unprivileged_port_start":"0"}`},
	"enforceNodeAllocatable":   {`["none"]`, `["pods","system-reserved"]`},
	"featureGates":             {`{"RotateKubeletServerCertificate":false}`, `{"AllBeta":false}`, `{"AllAlpha":true}`},
	"hairpinMode":              {`"hairpin-veth"`, `"none"`},
	"healthzBindAddress":       {`"0.0.0.0"`},
	"imageServiceEndpoint":     {`"unix:///run/containerd/containerd.sock"`, wrongSocket},
	"kubeReservedCgroup":       {`"/system.slice"`},
	"kubeletCgroups":           {`"/system.slice"`},
	"logging.format":           {`"json"`},

	"logging.options.json.infoBufferSize": {`"0"`, `"1"`, `"64Mi"`},
	"logging.options.text.infoBufferSize": {`"0"`, `"1"`, `"64Mi"`},

	"logging.vmodule":         {`[{"filePattern":"kubelet","verbosity":4}]`},
	"memoryManagerPolicy":     {`"Static"`},
	"memoryReservationPolicy": {`"TieredReservation"`},
	"memorySwap.swapBehavior": {`"NoSwap"`, `"LimitedSwap"`},
	"podCIDR":                 {`"10.89.250.0/24"`},
	"podLogsDir":              {`"/var/log/other-pods"`, `"/var/log"`},
	"providerID":              {`"lab://one-machine"`},
	"registerWithTaints":      {`[{"key":"example.com/new","effect":"NoSchedule"}]`},
	"reservedMemory":          {`[{"numaNode":0,"limits":{"memory":"100Mi"}}]`, `[{"numaNode":1,"limits":{"memory":"100Mi"}}]`},
	"reservedSystemCPUs":      {`"0"`, `"1"`, `"0-1"`, `"1000"`},
	"resolvConf":              {wrongFile},

	"showHiddenMetricsForVersion":      {`"1.33"`, `"1.0"`},
	"shutdownGracePeriodByPodPriority": {`[{"priority":0,"shutdownGracePeriodSeconds":10}]`},

	"staticPodPath":        {wrongDirectory},
	"staticPodURL":         {`"http://127.0.0.1:10248/healthz"`},
	"staticPodURLHeader":   {`{"X-Example":["1"]}`},
	"systemCgroups":        {`"/system.slice"`},
	"systemReservedCgroup": {`"/system.slice"`},
	"tlsCertFile":          {wrongFile},
	"tlsPrivateKeyFile":    {wrongFile},
	"tlsCipherSuites": {
		`["TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256"]`, `["TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256"]`, `["TLS_RSA_WITH_AES_128_CBC_SHA"]`,
	},
	"tlsCurvePreferences":          {`[23]`, `[1]`},
	"tlsMinVersion":                {`"VersionTLS10"`, `"VersionTLS13"`},
	"tlsSecurityProfile":           {`{"old":{},"type":"Old"}`, `{"modern":{},"type":"Modern"}`},
	"topologyManagerPolicy":        {`"best-effort"`, `"restricted"`, `"single-numa-node"`},
	"topologyManagerPolicyOptions": {`{"prefer-closest-numa-nodes":"true"}`},
	"topologyManagerScope":         {`"pod"`},
	"tracing.endpoint":             {`"localhost:4317"`},
	"userNamespaces.idsPerPod":     {`131072`},
	"volumePluginDir":              {wrongDirectory},
}

// usualEntries name the keys of a map that are tried, each with the amount that
// stands in for the present one if the node has none.
var usualEntries = map[string]map[string]document{
	"evictionHard":            {"memory.available": `"100Mi"`, "nodefs.available": `"10%"`},
	"evictionMinimumReclaim":  {"memory.available": `"100Mi"`},
	"evictionSoft":            {"memory.available": `"200Mi"`},
	"evictionSoftGracePeriod": {"nodefs.available": `"30s"`},
	"kubeReserved":            {"memory": `"500Mi"`, "pid": `"1000"`},
	"qosReserved":             {"memory": `"50%"`},
	"systemReserved":          {"cpu": `"100m"`, "memory": `"500Mi"`},
}

// companions go with every value of a field that kubelet would refuse or ignore without them.
var companions = map[string][]setting{
	"cpuManagerPolicy": {{[]string{"kubeReserved", "cpu"}, `"100m"`}},
	"cpuManagerPolicyOptions": {
		{[]string{"cpuManagerPolicy"}, `"static"`}, {[]string{"kubeReserved", "cpu"}, `"100m"`},
	},
	"enforceNodeAllocatable":          {{[]string{"systemReservedCgroup"}, `"/system.slice"`}},
	"evictionSoft":                    {{[]string{"evictionSoftGracePeriod", "memory.available"}, `"90s"`}},
	"reservedMemory":                  {{[]string{"memoryManagerPolicy"}, `"Static"`}},
	"shutdownGracePeriodCriticalPods": {{[]string{"shutdownGracePeriod"}, `"30s"`}},
}
