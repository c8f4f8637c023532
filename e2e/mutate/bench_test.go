package mutate

import (
	"fmt"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	"github.com/kubelet-agent/kubelet-agent/api"
	"github.com/kubelet-agent/kubelet-agent/e2e/labtest"
	"github.com/kubelet-agent/kubelet-agent/internal/dev/lab"
)

const (
	configFile     = "/var/lib/kubelet/config.yaml"
	unmanagedLabel = "example.com/unmanaged"
)

// bench is a node without an agent. It shows what a value that the product has stopped would have done.
type bench struct {
	judge
	t *testing.T
	// base is the config file as it was installed.
	base document
}

// keepAgentsOffBenches narrows the product's DaemonSet, which otherwise runs on every node.
func keepAgentsOffBenches(l *labtest.Lab) {
	l.Kubectl("--namespace", api.Namespace, "patch", "daemonset", "kubelet-agent", "--patch", `{"spec": {"template": {"spec": {"affinity":
		{"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms":
			[{"matchExpressions": [{"key": "`+unmanagedLabel+`", "operator": "DoesNotExist"}]}]}}}}}}}`)
}

func newBench(t *testing.T, name string) *bench {
	l := labtest.Get(t)
	addResidents(t, l, name, 1)
	node := l.AddNode(lab.NodeSpec{Name: name, Layout: lab.Kubeadm, Labels: map[string]string{groupLabel: name, unmanagedLabel: ""}})
	// A kubelet that exits is to stay down, and no flag is to hide a field.
	node.WriteFile("/etc/systemd/system/kubelet.service.d/90-bench.conf", "[Service]\nRestart=no\nKillSignal=SIGKILL\n")
	node.WriteFile("/var/lib/kubelet/kubeadm-flags.env", "KUBELET_KUBEADM_ARGS=--node-ip="+node.Raw.Address()+"\n")
	node.Sh("systemctl daemon-reload")
	base, err := yaml.YAMLToJSON([]byte(node.ReadFile(configFile)))
	if err != nil {
		t.Fatal(err)
	}
	return &bench{judge{l, node}, t, document(base)}
}

// run restarts kubelet with a config. It deletes the managers' checkpoints, as Kubernetes' manual tells an admin to.
func (b *bench) run(config document) {
	b.node.WriteFile(configFile, string(config))
	b.node.Sh("systemctl stop kubelet; rm -f /var/lib/kubelet/*_manager_state; systemctl start kubelet")
}

// reset goes back to the base config, and says why the bench is unfit for another value.
func (b *bench) reset() error {
	b.run(b.base)
	if b.node.State().HasAgent() {
		return fmt.Errorf("%s has an agent", b.node.Name)
	}
	return b.prepare(b.t.Context())
}

// try writes a value into kubelet's file, and judges the node.
func (b *bench) try(m mutation, present document) finding {
	config := b.base
	for _, s := range m.settings() {
		if s.path() == "logLevel" {
			s.keys = strings.Split(target(s), ".")
		} else if besideConfig[s.path()] != nil {
			b.t.Fatalf("%s was stopped, and kubelet has no such field to set by hand", m)
		}
		config = config.with(s.keys, s.value)
	}
	b.run(config)
	return examine(b.t, b.judge, batch{m}, present)[0]
}
