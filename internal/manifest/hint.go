package manifest

import (
	"fmt"

	"github.com/kubelet-agent/kubelet-agent/internal/kubeletconfig"
)

const (
	renderHint    = "render the template, and check its output"
	kustomizeHint = "check what kustomize builds: kubectl kustomize DIR | kubectl kubelet validate -f -"
	encodingHint  = "save the file as UTF-8"
)

// fileHint returns a problem's hint, with advice on how to write the YAML added.
func fileHint(p kubeletconfig.Problem, root *value) string {
	if p.Code == kubeletconfig.CodeMisplacedField {
		return p.Hint + ": check its indentation"
	}
	if p.Hint != "" {
		return p.Hint
	}
	switch v, _ := root.find(p.Path); {
	case p.Code == kubeletconfig.CodeNotAString && (v.is(boolean) || v.is(number)):
		return fmt.Sprintf("quote it: %q", v.written)
	case p.Code == kubeletconfig.CodeNotAList:
		return `write each item on its own line, after "- "`
	case p.Code == kubeletconfig.CodeNotAMap && v.is(list):
		return `remove the "- " before its keys`
	case p.Code == kubeletconfig.CodeNotAMap:
		return `write "key: value" on indented lines below it`
	}
	return ""
}

func repeatHint(path, key string) string {
	if path == "" && (key == "apiVersion" || key == "kind") {
		return "if a second object begins here, put a line with --- before it"
	}
	return "keep one, or join the two"
}
