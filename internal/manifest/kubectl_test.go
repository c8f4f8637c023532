package manifest

import (
	"encoding/binary"
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	kubectl "k8s.io/cli-runtime/pkg/resource"

	"github.com/kubelet-agent/kubelet-agent/internal/mco"
	"github.com/kubelet-agent/kubelet-agent/internal/resource"
)

// readAsKubectl returns the configs that kubectl's own reader finds in a file.
func readAsKubectl(t *testing.T, text string) (configs []resource.Config, err error) {
	t.Helper()
	path := filepath.Join(t.TempDir(), "f.yaml")
	if err := os.WriteFile(path, []byte(text), 0o644); err != nil {
		t.Fatal(err)
	}
	infos, err := kubectl.NewLocalBuilder().Unstructured().
		FilenameParam(false, &kubectl.FilenameOptions{Filenames: []string{path}}).Flatten().Do().Infos()
	for _, info := range infos {
		if kind := info.Object.GetObjectKind().GroupVersionKind(); kind.Kind != resource.KindKubeletConfig || kind.Group != mco.Group {
			continue
		}
		data, err := json.Marshal(info.Object)
		if err != nil {
			t.Fatal(err)
		}
		configs = append(configs, resource.ParseConfig(data, resource.Options{}))
	}
	return configs, err
}

func TestWhatPassesMeansTheSameToKubectl(t *testing.T) {
	for name, text := range sameMeaning {
		if configs, err := readAsKubectl(t, text); err != nil || meaning(configs...) != cleanMeaning {
			t.Errorf("%s: kubectl reads %q, with the error %v", name, meaning(configs...), err)
		}
	}
}

func TestWhatKubectlCannotReadIsRefused(t *testing.T) {
	const list = "apiVersion: v1\nkind: List\nitems:\n"
	const notText = "f.yaml:1: the line is not text"
	for name, c := range map[string]struct{ text, want string }{
		"UTF-32":                   {asUTF32("\ufeff" + clean), notText},
		"UTF-16 with no mark":      {asUTF16(clean, binary.LittleEndian), notText},
		"Latin-1 after a mark":     {"\ufeff# gr\xf6\xdfer\n" + clean, notText},
		"a control character":      {clean + "---\n# \x01\n", "f.yaml:28: the line is not text"},
		"files joined by cat":      {"\ufeff" + otherKind + "\ufeff---\n" + clean, "f.yaml:7: the line begins with a byte order mark"},
		"a mark after a first ---": {"---\n\ufeff" + clean, "f.yaml:2: the line begins with a byte order mark"},
		"a List in a List":         {list + asItem(list+asItem(clean)), "f.yaml:4: kubectl cannot read a List inside a List"},
		"a directive":              {"%YAML 1.1\n---\n" + clean, "f.yaml:1: the line is a YAML directive"},
		"text after a separator":   {otherKind + "--- " + asJSON(clean, ""), "f.yaml:7: the line does not separate documents"},
		"documents with CR alone":  {strings.ReplaceAll(otherKind+"---\n"+clean, "\n", "\r"), "f.yaml:8: kubectl would ignore this document"},
	} {
		if configs, err := readAsKubectl(t, c.text); err == nil && meaning(configs...) == cleanMeaning {
			t.Errorf("%s: kubectl reads it", name)
		}
		if found := parse(c.text).Findings; !found.HasErrors() || !strings.Contains(asText(found), c.want) {
			t.Errorf("%s: got %q, want %q", name, asText(found), c.want)
		}
	}
}
