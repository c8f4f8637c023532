package manifest

import (
	"encoding/json"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/kubelet-agent/kubelet-agent/internal/kubeletconfig"
)

func tooDeep(line int) *fault {
	return faultf(kubeletconfig.CodeLimitExceeded, line, "", "the document is nested deeper than the limit of %d levels", maxDepth)
}

func tooManyDocuments(line int) *fault {
	return faultf(kubeletconfig.CodeLimitExceeded, line, "split it", "the file has more than the limit of %d documents", maxDocuments)
}

// builder turns the nodes of one file into values, with aliases and merge keys expanded.
type builder struct {
	offset     int // added to each node's line
	aliasLine  int // of the outermost alias being expanded, or 0
	aliasBytes int
}

func (b *builder) build(n *yaml.Node, depth int) (*value, *fault) {
	line := n.Line + b.offset
	if depth > maxDepth {
		return nil, tooDeep(line)
	}
	if b.aliasLine > 0 {
		const valueBytes = 32 // so that empty values are not free
		if b.aliasBytes += valueBytes + len(n.Value); b.aliasBytes > maxAliasBytes {
			return nil, faultf(kubeletconfig.CodeLimitExceeded, b.aliasLine, "", "the file's aliases expand to more than the limit of %d MiB", maxAliasBytes>>20)
		}
	}
	switch n.Kind {
	case yaml.AliasNode:
		if b.aliasLine == 0 {
			b.aliasLine = line
			defer func() { b.aliasLine = 0 }()
		}
		return b.build(n.Alias, depth)
	case yaml.SequenceNode:
		return b.list(n, depth+1)
	case yaml.MappingNode:
		return b.mapping(n, depth+1)
	default:
		return scalar(n, line), nil
	}
}

func (b *builder) list(n *yaml.Node, depth int) (*value, *fault) {
	v := &value{shape: list, line: n.Line + b.offset}
	for _, node := range n.Content {
		item, bad := b.build(node, depth)
		if bad != nil {
			return nil, bad
		}
		v.items = append(v.items, item)
	}
	return v, nil
}

func (b *builder) mapping(n *yaml.Node, depth int) (*value, *fault) {
	v := &value{shape: mapping, line: n.Line + b.offset, members: make([]member, 0, len(n.Content)/2)}
	if placeholder, ok := doubleBraces(n); ok {
		return &value{shape: text, line: v.line, text: placeholder, written: placeholder, template: true}, nil
	}
	seen := make(map[string]int, len(n.Content)/2)
	var inherited []member
	for i := 0; i+1 < len(n.Content); i += 2 {
		key, bad := b.build(n.Content[i], depth)
		if bad != nil {
			return nil, bad
		}
		content, bad := b.build(n.Content[i+1], depth)
		switch {
		case bad != nil:
		case key.is(list) || key.is(mapping):
			bad = faultf(kubeletconfig.CodeInvalidSyntax, key.line, "check the brackets on this line", "a key cannot be %s", key.shape)
		case n.Content[i].Tag != "!!merge":
			v.members = append(v.members, member{key: key.text, line: key.line, value: content, repeats: seen[key.text]})
			seen[key.text] = key.line
		case inherited != nil:
			bad = faultf(kubeletconfig.CodeDuplicateKey, key.line, "write <<: [*first, *second]", "<< is given twice")
		default:
			inherited, bad = inherit(content, key.line, seen)
		}
		if bad != nil {
			return nil, bad
		}
	}
	for _, m := range inherited {
		if seen[m.key] == 0 || m.repeats > 0 {
			v.members, seen[m.key] = append(v.members, m), m.line
		}
	}
	return v, nil
}

// inherit returns the keys that a << on that line brings, the strongest first. By
// the standard a key written before the << wins, and in kubectl it loses, so
// that counts as giving it twice.
func inherit(content *value, line int, before map[string]int) (members []member, bad *fault) {
	sources := []*value{content}
	if content.is(list) {
		sources = content.items
	}
	for _, source := range sources {
		if !source.is(mapping) {
			return nil, faultf(kubeletconfig.CodeInvalidSyntax, line, "", "<< merges only maps, and this is %s", source.shape)
		}
		for _, m := range source.members {
			if before[m.key] > 0 {
				m.line, m.repeats = line, before[m.key]
			}
			members = append(members, m)
		}
	}
	return members, nil
}

// doubleBraces recognises {{ x }}, which YAML reads as a map whose key is a map.
func doubleBraces(n *yaml.Node) (string, bool) {
	if n.Style&yaml.FlowStyle == 0 || len(n.Content) == 0 || n.Content[0].Kind != yaml.MappingNode {
		return "", false
	}
	var name string
	if inner := n.Content[0].Content; len(inner) > 0 {
		name = inner[0].Value
	}
	return "{{ " + name + " }}", true
}

// oldBooleans are YAML 1.1's, which is the version that kubectl reads.
var oldBooleans = strings.Fields("y Y yes Yes YES on On ON n N no No NO off Off OFF")

func scalar(n *yaml.Node, line int) *value {
	v := &value{shape: text, line: line, text: n.Value, written: n.Value}
	switch tag := n.ShortTag(); tag {
	case "!!null":
		v.shape, v.text = null, "null"
	case "!!bool", "!!str":
		var truth bool
		if (tag == "!!bool" || n.Style == 0 && slices.Contains(oldBooleans, n.Value)) && n.Decode(&truth) == nil {
			v.shape, v.text = boolean, strconv.FormatBool(truth)
		}
	case "!!int", "!!float":
		var decoded any // an int, a uint64 or a float64
		if err := n.Decode(&decoded); err == nil {
			if encoded, err := json.Marshal(decoded); err == nil { // .inf and .nan stay text
				v.shape, v.text = number, string(encoded)
			}
		}
	case "!!binary":
		_ = n.Decode(&v.text) // what is not base64 stays as it was written
	default:
		if !strings.HasPrefix(tag, "!!") { // another tool's, such as !Ref or !ENV
			v.text, v.template = tag+" "+n.Value, true
		}
	}
	return v
}
