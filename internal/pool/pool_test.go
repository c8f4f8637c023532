package pool_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/kubelet-agent/kubelet-agent/internal/kubeletconfig"
	"github.com/kubelet-agent/kubelet-agent/internal/mco"
	"github.com/kubelet-agent/kubelet-agent/internal/pool"
	"github.com/kubelet-agent/kubelet-agent/internal/resource"
)

// newPool selects the nodes of its role, has the label "pool: NAME", and inherits from parents.
func newPool(name string, parents ...string) resource.Pool {
	return resource.Pool{
		ObjectMeta:   metav1.ObjectMeta{Name: name, Labels: map[string]string{"pool": name}},
		NodeSelector: &metav1.LabelSelector{MatchLabels: map[string]string{"node-role.kubernetes.io/" + name: ""}},
		MachineConfigSelector: &metav1.LabelSelector{MatchExpressions: []metav1.LabelSelectorRequirement{
			{Key: mco.LabelRole, Operator: metav1.LabelSelectorOpIn, Values: append(parents, name)},
		}},
	}
}

// cr describes a config. Those of a cluster are created in the order given, a minute apart.
type cr struct {
	name, pools string
	fields      string // of kubeletConfig, in YAML's flow style
	spec        string // beside kubeletConfig
	priority    int
	accepts     string
	live        bool
}

func (c cr) parse(besideMCO bool) resource.Config {
	head := "apiVersion: machineconfiguration.openshift.io/v1\nkind: KubeletConfig"
	if c.live {
		head = "apiVersion: kubelet-agent.io/v1\nkind: LiveKubeletConfig"
	}
	data, err := yaml.YAMLToJSON(fmt.Appendf(nil, `%s
metadata: {name: %s, generation: 1, annotations: {kubelet-agent.io/priority: "%d", kubelet-agent.io/accept-risk: %q}}
spec:
  machineConfigPoolSelector: {matchExpressions: [{key: pool, operator: In, values: [%s]}]}
  kubeletConfig: {%s}
  %s`, head, c.name, c.priority, c.accepts, c.pools, c.fields, c.spec))
	if err != nil {
		panic(err)
	}
	return resource.ParseConfig(data, resource.Options{OpenShift: besideMCO})
}

// newCluster has a parent whose name sorts between those of its heirs.
func newCluster(besideMCO bool, configs ...cr) pool.Cluster {
	c := pool.Cluster{BesideMCO: besideMCO, Pools: []resource.Pool{
		newPool("master"), newPool("worker"), newPool("custom", "worker"), newPool("zone", "worker"), newPool("gpu", "worker", "custom"),
	}}
	for i, each := range configs {
		config := each.parse(besideMCO)
		config.CreationTimestamp = metav1.Date(2026, time.January, 1, 0, i, 0, 0, time.UTC)
		c.Configs = append(c.Configs, config)
	}
	return c
}

func wantFields(t *testing.T, r pool.Rendering, want string) {
	t.Helper()
	if r.Err() != nil {
		t.Fatalf("pool %s is frozen: %v", r.Pool, r.Err())
	}
	var got []string
	for _, f := range r.Merged.Fields {
		got = append(got, fmt.Sprintf("%s=%s", f.Path, f.Value))
	}
	if diff := cmp.Diff(want, strings.Join(got, " ")); diff != "" {
		t.Errorf("the fields of pool %s (-want +got):\n%s", r.Pool, diff)
	}
}

// wantProblems expects one problem for each phrase, in any order, and no other.
func wantProblems(t *testing.T, v pool.Verdict, phrases ...string) {
	t.Helper()
	for _, phrase := range phrases {
		says := func(p kubeletconfig.Problem) bool { return strings.Contains(string(p.Severity)+" "+p.String(), phrase) }
		if !slices.ContainsFunc(v.Problems, says) {
			t.Errorf("no problem says %q: %q", phrase, v.Problems)
		}
	}
	if len(v.Problems) != len(phrases) {
		t.Errorf("got %d problems, want %d: %q", len(v.Problems), len(phrases), v.Problems)
	}
}

func TestMembership(t *testing.T) {
	everything, malformed, missing := newPool("empty"), newPool("malformed"), newPool("missing")
	everything.NodeSelector, missing.NodeSelector = &metav1.LabelSelector{}, nil
	malformed.NodeSelector = &metav1.LabelSelector{MatchExpressions: []metav1.LabelSelectorRequirement{{Key: "a", Operator: "NotIn"}}}
	pools := append(pool.Builtin(), newPool("infra"), newPool("zone"), everything, malformed, missing)

	for _, test := range []struct{ roles, standalone, besideMCO string }{
		{"", "worker", ""},
		{"worker", "worker", "worker"},
		{"control-plane", "master", ""},
		{"master worker", "master", "master"},
		{"infra", "infra", "infra"},
		{"worker zone", "zone", "zone"},
		{"master infra zone", "master", "master"},
		{"zone worker infra", "infra zone", "infra zone"},
	} {
		labels := map[string]string{}
		for role := range strings.FieldsSeq(test.roles) {
			labels["node-role.kubernetes.io/"+role] = ""
		}
		for besideMCO, want := range map[bool]string{false: test.standalone, true: test.besideMCO} {
			if got := strings.Join(pool.NewMembership(pools, besideMCO).Of(labels), " "); got != want {
				t.Errorf("roles %q, beside the MCO %t: got pools %q, want %q", test.roles, besideMCO, got, want)
			}
		}
	}

	standalone := pool.NewMembership(pools, false)
	if got := standalone.Of(map[string]string{"node-role.kubernetes.io/control-plane": "true"}); !slices.Equal(got, []string{"master"}) {
		t.Errorf("a role with a value gave pools %q", got)
	}
	if got := standalone.Of(map[string]string{"kubernetes.io/os": "windows"}); got != nil {
		t.Errorf("a Windows node is in pools %q", got)
	}
}
