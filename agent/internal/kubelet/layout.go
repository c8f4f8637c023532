package kubelet

import (
	"bytes"
	"cmp"
	"maps"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"sigs.k8s.io/yaml"

	"github.com/kubelet-agent/kubelet-agent/agent/internal/host"
)

// Kubelet's own defaults.
const (
	defaultRootDir     = "/var/lib/kubelet"
	defaultHealthzHost = "127.0.0.1"
	defaultHealthzPort = 10248
	defaultRuntime     = "unix:///run/containerd/containerd.sock"
	defaultResolvConf  = "/etc/resolv.conf"
)

// Layout is what kubelet's unit comes to with the node's files as they are now.
// Paths are absolute, and empty where kubelet is given none.
type Layout struct {
	// Binary is kubelet itself, behind any wrapper or shell, and Args its expanded flags.
	Binary string
	Args   []string
	// Wrapped says that another program starts Binary, and may add flags to Args.
	Wrapped bool
	// Env holds the unit's variables, those of its environment files included.
	Env map[string]string
	// MissingEnvironment says that an environment file which the unit requires is missing, so Args may lack any flag.
	MissingEnvironment bool

	Config    string
	ConfigDir string
	// DropIns are the files of ConfigDir that kubelet reads, in its order.
	DropIns []string

	Kubeconfig string
	NodeName   string
	RootDir    string
	// HealthzURL is empty if kubelet serves no healthz.
	HealthzURL      string
	RuntimeEndpoint string
	// ResolvConf is read for each new pod.
	ResolvConf string
}

// ReadLayout expands a unit with the node's files. A file that is missing or broken
// adds nothing, so that there is a layout even when kubelet cannot start. Variables
// in with take precedence over all others.
func ReadLayout(r *host.Reader, unit Service, with map[string]string) Layout {
	env, missing := environment(r, unit)
	maps.Copy(env, with)

	l := Layout{Env: env, MissingEnvironment: missing}
	if command := unit.command(env); command != nil {
		l.Binary, l.Args = cutWrappers(command)
		l.Wrapped = len(l.Args) < len(command)-1
	}
	path := func(name string) string { return unit.Abs(l.Flag(name)) }
	l.Config, l.ConfigDir, l.Kubeconfig = path("config"), path("config-dir"), path("kubeconfig")
	l.RootDir = cmp.Or(path("root-dir"), defaultRootDir)
	l.DropIns = dropIns(r, l.ConfigDir)
	l.NodeName = l.nodeName()
	l.readSettings(r)
	return l
}

// Complete reports whether the unit tells all that it will start kubelet with.
func (l Layout) Complete() bool { return l.Binary != "" && !l.MissingEnvironment }

// NoKubeconfig says what it means that a complete layout has no kubeconfig.
const NoKubeconfig = "the command line of " + Unit + " has no --kubeconfig, so the agent has no cluster: it heals kubelet, " +
	"but reports nothing and gets no revision; if a script adds that flag, move kubelet's flags into the unit"

func dropIns(r *host.Reader, dir string) []string {
	if dir == "" {
		return nil
	}
	return slices.DeleteFunc(r.Walk(dir), func(path string) bool { return filepath.Ext(path) != ".conf" })
}

func (l Layout) nodeName() string {
	name := l.Flag("hostname-override")
	if name == "" {
		name, _ = os.Hostname()
	}
	return strings.ToLower(strings.TrimSpace(name))
}

// NodeIPs are the addresses that kubelet expects to find on the machine. A cloud
// provider may know of others, so with one there are none.
func (l Layout) NodeIPs() (ips []net.IP) {
	if l.Flag("cloud-provider") != "" {
		return nil
	}
	for word := range strings.SplitSeq(l.Flag("node-ip"), ",") {
		if ip := net.ParseIP(strings.TrimSpace(word)); ip != nil && !ip.IsUnspecified() {
			ips = append(ips, ip)
		}
	}
	return ips
}

// readSettings fills in what a config file or a flag may set.
func (l *Layout) readSettings(r *host.Reader) {
	var config struct {
		Host       string `json:"healthzBindAddress"`
		Port       int    `json:"healthzPort"`
		Runtime    string `json:"containerRuntimeEndpoint"`
		ResolvConf string `json:"resolvConf"`
	}
	config.Port, config.ResolvConf = defaultHealthzPort, defaultResolvConf
	for _, path := range append(withoutEmpty(l.Config), l.DropIns...) {
		data := r.Bytes(path)
		mentions := func(word string) bool { return bytes.Contains(data, []byte(word)) }
		if mentions("healthz") || mentions("containerRuntimeEndpoint") || mentions("resolvConf") {
			_ = yaml.Unmarshal(data, &config) // kubelet will not start on such a file
		}
	}
	config.Host = l.flagOr("healthz-bind-address", config.Host)
	config.Port, _ = strconv.Atoi(l.flagOr("healthz-port", strconv.Itoa(config.Port)))
	if config.Host == "" || net.ParseIP(config.Host).IsUnspecified() {
		config.Host = defaultHealthzHost
	}
	if config.Port > 0 {
		l.HealthzURL = "http://" + net.JoinHostPort(config.Host, strconv.Itoa(config.Port)) + "/healthz"
	}
	l.ResolvConf = l.flagOr("resolv-conf", config.ResolvConf)
	l.RuntimeEndpoint = cmp.Or(l.Flag("container-runtime-endpoint"), config.Runtime, defaultRuntime)
}
