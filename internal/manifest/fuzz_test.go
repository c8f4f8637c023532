package manifest

import (
	"strings"
	"testing"
	"unicode"

	kubectlyaml "sigs.k8s.io/yaml"

	"github.com/kubelet-agent/kubelet-agent/internal/resource"
)

// FuzzParse holds the reader to its promises for any input: it returns an object
// or an error, its findings are printable, and a config that it accepts means
// the same once kubectl has sent it to the cluster.
func FuzzParse(f *testing.F) {
	for _, text := range sameMeaning {
		f.Add(text)
	}
	for _, mistake := range mistakes {
		f.Add(mistake.text)
	}
	f.Add(aliasBomb())
	f.Fuzz(func(t *testing.T, text string) {
		set := parse(text)
		if len(set.Configs)+len(set.Pools) == 0 && !set.Findings.HasErrors() {
			t.Fatal("neither an object nor an error")
		}
		for _, finding := range set.Findings {
			if finding.Message == "" || finding.Code == "" || finding.Line < 0 || strings.ContainsFunc(finding.String(), unicode.IsControl) {
				t.Fatalf("bad finding %#v", finding)
			}
		}
		if len(set.Configs) != 1 || len(set.Findings) > 0 {
			return
		}
		sent, err := kubectlyaml.YAMLToJSON([]byte(text))
		if err != nil {
			return // several documents, or a form that needs decoding first
		}
		live := resource.ParseConfig(sent, resource.Options{})
		if live.Source() == set.Configs[0].Source() && meaning(live) != meaning(set.Configs...) {
			t.Fatalf("offline it means\n%s\nand in the cluster\n%s", meaning(set.Configs...), meaning(live))
		}
	})
}
