package cluster

import (
	"maps"
	"slices"

	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
)

// pluginTimeout is generous, since a token that comes too late for one request serves the next.
const pluginTimeout = "30s"

// asKubeletRunsIt gives a credential plugin the variables of kubelet's unit, such as a proxy or a
// cloud's profile. It runs under timeout, because client-go would wait for ever, and so the
// agent would never say that it has no cluster. timeout also looks the plugin up on kubelet's PATH.
func asKubeletRunsIt(plugin clientcmdapi.ExecConfig, env map[string]string) *clientcmdapi.ExecConfig {
	var unitEnv []clientcmdapi.ExecEnvVar
	for _, name := range slices.Sorted(maps.Keys(env)) { // client-go keeps a token for each distinct config
		unitEnv = append(unitEnv, clientcmdapi.ExecEnvVar{Name: name, Value: env[name]})
	}
	plugin.Env = append(unitEnv, plugin.Env...) // the later wins
	plugin.Command, plugin.Args = "/usr/bin/timeout", append([]string{"--signal=KILL", pluginTimeout, plugin.Command}, plugin.Args...)
	plugin.StdinUnavailable = true
	return &plugin
}
