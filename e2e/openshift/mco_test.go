// Package openshift tests the product beside the Machine Config Operator (MCO).
// The CRDs are OpenShift's own; the operator's side is played by the tests.
package openshift

import (
	"encoding/base64"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	mcfgv1 "github.com/openshift/api/machineconfiguration/v1"

	"github.com/kubelet-agent/kubelet-agent/api"
	"github.com/kubelet-agent/kubelet-agent/e2e/fleet"
	"github.com/kubelet-agent/kubelet-agent/e2e/labtest"
	"github.com/kubelet-agent/kubelet-agent/internal/dev/lab"
)

func TestMain(m *testing.M) {
	labtest.Main(m, lab.Options{
		// One worker takes a revision as a merged copy, and the other as a drop-in.
		Nodes:   []lab.NodeSpec{{Layout: lab.RHCOS412}, {Layout: lab.RHCOS422}, lab.Master()},
		Product: true, OpenShift: true,
	})
}

const (
	mcoPrefix   = "machineconfiguration.openshift.io/"
	kubeletConf = "/etc/kubernetes/kubelet.conf"
)

// mco plays the operator, and remembers what it owns.
type mco struct {
	*fleet.Cluster
	t    *testing.T
	owns property
}

// property is all that belongs to the operator.
type property struct {
	Files, Annotations map[string]map[string]string // by node
	Pools              map[string]mcfgv1.MachineConfigPool
	MachineConfigs     string
}

// besideMCO ends by checking that nothing of the operator's has changed but by the operator.
func besideMCO(t *testing.T) *mco {
	t.Helper()
	m := &mco{Cluster: fleet.Get(t), t: t}
	m.owns = m.observe()
	t.Cleanup(m.verify)
	return m
}

func (m *mco) observe() property {
	m.t.Helper()
	p := property{
		Files: map[string]map[string]string{}, Annotations: map[string]map[string]string{},
		Pools:          map[string]mcfgv1.MachineConfigPool{},
		MachineConfigs: m.Kubectl("get", "machineconfigs", "--output=name"),
	}
	for _, name := range []string{"worker-0", "worker-1"} {
		node := m.Node(name)
		p.Files[name], p.Annotations[name] = node.MCOFiles(), node.Object().Annotations
		maps.DeleteFunc(p.Annotations[name], func(key, _ string) bool { return !strings.HasPrefix(key, mcoPrefix) })
	}
	for _, name := range []string{"master", "worker"} {
		pool := m.Pool(name)
		pool.Status.Conditions = slices.DeleteFunc(pool.Status.Conditions, func(c mcfgv1.MachineConfigPoolCondition) bool {
			return c.Type == api.ConditionKubeletAgentDegraded
		})
		p.Pools[name] = mcfgv1.MachineConfigPool{Spec: pool.Spec, Status: pool.Status}
	}
	return p
}

func (m *mco) verify() {
	m.t.Helper()
	if diff := cmp.Diff(m.owns, m.observe()); diff != "" {
		m.t.Errorf("what the MCO owns has changed (-before +after):\n%s", diff)
	}
}

// does lets the operator change what it owns.
func (m *mco) does(change func()) {
	m.t.Helper()
	m.verify()
	change()
	m.owns = m.observe()
}

// setState is the daemon on a node saying Working or Done.
func (m *mco) setState(node, state string) {
	m.t.Helper()
	m.does(func() { m.Node(node).Annotate(map[string]string{mcoPrefix + "state": state}) })
}

// setTarget moves the workers' spec.configuration. While that differs from the status, the pool is updating.
func (m *mco) setTarget(rendered string) {
	m.t.Helper()
	m.does(func() {
		m.Kubectl("patch", "mcp/worker", "--type=merge", fmt.Sprintf(`--patch={"spec":{"configuration":{"name":%q}}}`, rendered))
	})
}

// write replaces one of the operator's files on a node, and its record of that file.
func (m *mco) write(name, path, content string) {
	m.t.Helper()
	m.does(func() {
		node, encode := m.Node(name), base64.StdEncoding.EncodeToString
		listed := strings.Replace(node.ReadFile(lab.MCOCurrentConfig), encode([]byte(node.ReadFile(path))), encode([]byte(content)), 1)
		node.WriteFile(path, content)
		node.WriteFile(lab.MCOCurrentConfig, listed)
	})
}
