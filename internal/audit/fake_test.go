package audit

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/kubelet-agent/kubelet-agent/api"
	"github.com/kubelet-agent/kubelet-agent/internal/pool"
)

// The files in testdata are what real kubelets of these versions answer.
const (
	newKubelet = "v1.34.3"
	oldKubelet = "v1.25.3"
)

// hardened makes those answers meet every control.
const hardened = `serverTLSBootstrap: true, tlsCertFile: null, tlsPrivateKeyFile: null, seccompDefault: true,
	tlsCipherSuites: [TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256, TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256]`

// fake describes a node. The zero value is a hardened worker with no agent.
type fake struct {
	// runs is how its config differs, as the inside of a YAML map. A null removes a field.
	runs        string
	version     string
	gib         int64
	labels      map[string]string
	annotations map[string]string
	// current and desired are the insides of revisions. With either, the node has an agent.
	current, desired string
	silent           bool
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func flowJSON(inside string) []byte { return must(yaml.YAMLToJSON([]byte("{" + inside + "}"))) }

func merge(base json.RawMessage, patch json.RawMessage) json.RawMessage {
	var under, over map[string]json.RawMessage
	if json.Unmarshal(base, &under) != nil || json.Unmarshal(patch, &over) != nil {
		return patch
	}
	for key, value := range over {
		if under[key] = merge(under[key], value); string(value) == "null" {
			delete(under, key)
		}
	}
	return must(json.Marshal(under))
}

func (f fake) configz() []byte {
	body := must(os.ReadFile("testdata/" + cmp.Or(f.version, newKubelet) + ".json"))
	for _, patch := range []string{hardened, f.runs} {
		body = merge(body, flowJSON("kubeletconfig: {"+patch+"}"))
	}
	return body
}

// nodesIn names the nodes a, b, c and so on.
func nodesIn(c pool.Cluster, fakes ...fake) (nodes []Node) {
	var reader Reader
	stored := map[string]api.Revision{}
	store := func(inside string) string {
		var r api.Revision
		must(0, json.Unmarshal(flowJSON(inside), &r))
		name, _, _ := r.Encode(pool.Worker)
		stored[name] = r
		return name
	}
	for i, f := range fakes {
		o := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: string(rune('a' + i)), Labels: f.labels, Annotations: map[string]string{}}}
		if f.current+f.desired != "" {
			o.Annotations = map[string]string{
				api.AnnotationBootID: "1", api.AnnotationCurrentConfig: store(f.current), api.AnnotationDesiredConfig: store(cmp.Or(f.desired, f.current)),
			}
		}
		for key, value := range f.annotations {
			o.Annotations[key] = strings.ReplaceAll(value, "DESIRED", o.Annotations[api.AnnotationDesiredConfig])
		}
		o.Status.NodeInfo.KubeletVersion = cmp.Or(f.version, newKubelet)
		o.Status.Capacity = corev1.ResourceList{
			"cpu": resource.MustParse("4"), "memory": *resource.NewQuantity(cmp.Or(f.gib, 16)<<30+int64(i)<<12, resource.BinarySI),
		}
		n := PoolsOf(c).NodeOf(o)
		if f.silent {
			n.NoAnswer = "it was silent"
		} else {
			n.Config = must(reader.Read(f.configz()))
		}
		nodes = append(nodes, n)
	}
	ReadRevisions(c, nodes, func(name string) (api.Revision, error) {
		if r, found := stored[name]; found {
			return r, nil
		}
		return api.Revision{}, errors.New("it is not found")
	})
	return nodes
}

func role(name string) map[string]string {
	return map[string]string{"node-role.kubernetes.io/" + name: ""}
}

// findingsOf returns "NODE KIND FIELD" for each finding, in the order of the nodes.
func findingsOf(nodes []Node) (lines []string) {
	reports := Judge(nodes)
	for _, n := range nodes {
		for _, r := range reports {
			for _, f := range r.Verdicts[n.Name].Findings {
				lines = append(lines, strings.TrimSpace(fmt.Sprint(n.Name, " ", cmp.Or(f.Control, string(f.Kind)), " ", f.Field)))
			}
		}
	}
	return lines
}

// expectText looks for each phrase, and makes sure that one with a leading "!" is absent.
func expectText(t *testing.T, text string, phrases ...string) {
	t.Helper()
	for _, phrase := range phrases {
		if unwanted, negated := strings.CutPrefix(phrase, "!"); strings.Contains(text, unwanted) == negated {
			t.Errorf("want %q in:\n%s", phrase, text)
		}
	}
}
