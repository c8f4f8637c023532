package manifest

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/kubelet-agent/kubelet-agent/internal/kubeletconfig"
)

var opensAsJSON = regexp.MustCompile(`^\s*(\[\s*)?\{\s*"`)

// jsonReader exists because YAML is not quite a superset of JSON: it lacks
// surrogate pairs, long keys, and one value simply following another.
type jsonReader struct {
	decoder *json.Decoder
	text    string
	offset  int
	line    int
}

// parseJSON reads a stream of JSON values.
func parseJSON(s string) ([]*yaml.Node, *fault) {
	r := jsonReader{decoder: json.NewDecoder(strings.NewReader(s)), text: s, line: 1}
	r.decoder.UseNumber()
	var documents []*yaml.Node
	for strings.TrimSpace(s[r.offset:]) != "" {
		if len(documents) == maxDocuments {
			return nil, tooManyDocuments(r.line)
		}
		node, bad := r.value(0)
		if bad != nil {
			return nil, bad
		}
		documents = append(documents, node)
	}
	return documents, nil
}

func (r *jsonReader) token() (json.Token, *fault) {
	token, err := r.decoder.Token()
	end := int(r.decoder.InputOffset())
	r.line += strings.Count(r.text[r.offset:end], "\n")
	r.offset = end
	switch {
	case errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF):
		return nil, faultf(kubeletconfig.CodeInvalidSyntax, r.line, "a bracket or quote is left open, or the file was cut short", "the JSON ends too early")
	case err != nil:
		return nil, faultf(kubeletconfig.CodeInvalidSyntax, r.line, "JSON has commas only between items, double quotes, and no comments", "not valid JSON: %v", err)
	}
	return token, nil
}

func (r *jsonReader) value(depth int) (*yaml.Node, *fault) {
	token, bad := r.token()
	if bad != nil {
		return nil, bad
	}
	node := &yaml.Node{Kind: yaml.ScalarNode, Line: r.line}
	switch token := token.(type) {
	case json.Delim:
		node.Kind = yaml.SequenceNode
		if token == '{' {
			node.Kind = yaml.MappingNode
		}
		return node, r.content(node, depth+1)
	case string:
		node.Style, node.Value = yaml.DoubleQuotedStyle, token
	case nil:
		node.Value = "null"
	default:
		node.Value = fmt.Sprint(token)
	}
	return node, nil
}

func (r *jsonReader) content(parent *yaml.Node, depth int) *fault {
	if depth > maxDepth {
		return tooDeep(r.line)
	}
	for r.decoder.More() {
		node, bad := r.value(depth)
		if bad != nil {
			return bad
		}
		parent.Content = append(parent.Content, node)
	}
	_, bad := r.token()
	return bad
}
