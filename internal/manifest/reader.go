package manifest

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/kubelet-agent/kubelet-agent/internal/kubeletconfig"
	"github.com/kubelet-agent/kubelet-agent/internal/resource"
)

// reader gathers a Set, file by file.
type reader struct {
	options Options
	set     Set
	latest  map[string]resource.Position // by source
	others  map[string]int               // how many objects of each other kind were skipped
	hint    string                       // for input with nothing to check
	// leftUnread says that a subdirectory was passed over, so nothing is known of what it holds.
	leftUnread bool

	file      string
	documents int
}

func newReader(o Options) *reader {
	return &reader{options: o, latest: map[string]resource.Position{}, others: map[string]int{}}
}

func (r *reader) at(line int) resource.Position { return resource.Position{File: r.file, Line: line} }

func (r *reader) add(line int, p kubeletconfig.Problem) {
	r.set.Findings = append(r.set.Findings, resource.Finding{Position: r.at(line), Problem: p})
}

func (r *reader) fail(bad *fault) { r.add(bad.line, bad.problem()) }

func (r *reader) objects() int { return len(r.set.Configs) + len(r.set.Pools) }

func (r *reader) readFile(file string, data []byte) {
	r.file, r.documents = file, 0
	objects, findings := r.objects(), len(r.set.Findings)
	r.readBytes(data)
	if r.options.SkipUnrelated && r.objects() == objects && !mentionsKnownKind(data) {
		r.set.Findings = r.set.Findings[:findings]
	}
}

func (r *reader) readBytes(data []byte) {
	// This is how kubectl decodes a file: as UTF-8, unless a byte order mark says UTF-16.
	text, _, err := transform.Bytes(unicode.BOMOverride(unicode.UTF8.NewDecoder()), data)
	if err != nil {
		r.fail(faultf(kubeletconfig.CodeInvalidEncoding, 0, encodingHint, "cannot be decoded: %v", err))
	} else if bad := r.readText(string(text)); bad != nil {
		r.fail(bad)
	}
}

// mostValues bounds the number of values in a text without parsing it, which
// takes hundreds of bytes for each.
func mostValues(content string) (n int) {
	for _, opening := range []string{"\n", ",", "- ", "? ", "[", "{"} {
		n += strings.Count(content, opening)
	}
	return n
}

// readText returns the fault, if any, that ended the reading of the file.
func (r *reader) readText(content string) *fault {
	if mostValues(content) > maxValues {
		return faultf(kubeletconfig.CodeLimitExceeded, 0, "split it", "the file has more than the limit of %d lines, commas, dashes and brackets", maxValues)
	}
	var b builder
	if opensAsJSON.MatchString(content) {
		documents, bad := parseJSON(content)
		if bad == nil {
			return r.readDocuments(&b, documents)
		}
		// It may be YAML in flow style, or JSON with --- between the objects.
		if _, err := parseYAML(content); err != nil {
			return bad
		}
	}
	for s := range sections(content) {
		documents, bad := s.parse()
		if bad != nil {
			r.fail(bad)
			documents = []*yaml.Node{{Kind: yaml.ScalarNode}} // an empty one, so that it counts
		}
		b.offset = s.offset
		if bad := r.readDocuments(&b, documents); bad != nil {
			return bad
		}
	}
	return nil
}

func (r *reader) readDocuments(b *builder, documents []*yaml.Node) *fault {
	for _, document := range documents {
		root, bad := b.build(document, 0)
		if bad == nil {
			bad = r.readObject(root)
		}
		if bad != nil {
			return bad
		}
	}
	return nil
}

func (r *reader) readObject(root *value) *fault {
	if items, ok := listItems(root); ok {
		return r.readList(root, items)
	}
	if r.documents++; r.documents > maxDocuments {
		return tooManyDocuments(root.line)
	}
	options := resource.Options{OpenShift: r.options.OpenShift, AllProblems: true}
	switch kind := kindOf(root); kind {
	case "":
		r.skip(root)
	case resource.KindPool:
		pool := resource.ParsePool(root.appendJSON(nil), options)
		pool.Origin = r.check(root, pool.Source(), pool.Name, pool.Problems)
		r.set.Pools = append(r.set.Pools, pool)
	default:
		config := resource.ParseConfigAs(kind, root.appendJSON(nil), options)
		config.Origin = r.check(root, config.Source(), config.Name, config.Problems)
		r.set.Configs = append(r.set.Configs, config)
	}
	return nil
}

func (r *reader) readList(root *value, items []*value) *fault {
	if bad := joined(root); bad != nil {
		r.fail(bad)
	}
	if len(items) == 0 {
		r.others["empty List"]++
	}
	for _, each := range items {
		if _, nested := listItems(each); nested {
			r.fail(faultf(kubeletconfig.CodeInvalidSyntax, each.line, "move its items to the outer one", "kubectl cannot read a List inside a List"))
		}
		if bad := r.readObject(each); bad != nil {
			return bad
		}
	}
	return nil
}

// joined notices two objects with no --- between them, of which the second hides the first.
func joined(root *value) *fault {
	for _, m := range root.members {
		if m.repeats > 0 && (m.key == "kind" || m.key == "items") {
			return faultf(kubeletconfig.CodeDuplicateKey, m.line, repeatHint("", "kind"), "the key %s is given twice, here and on line %d", m.key, m.repeats)
		}
	}
	return nil
}

// check lints an object, and records its findings.
func (r *reader) check(root *value, source, name string, parsed kubeletconfig.Problems) resource.Origin {
	if r.options.OneNode {
		parsed = slices.DeleteFunc(parsed, func(p kubeletconfig.Problem) bool { return p.Code == kubeletconfig.CodeNoPoolSelected })
	}
	o := resource.Origin{Position: r.at(root.line), Problems: lint(root, source, parsed), LineOf: root.lineOf}
	r.set.Findings = append(r.set.Findings, o.Findings()...)
	if earlier, seen := r.latest[source]; seen && name != "" {
		r.set.Findings = append(r.set.Findings, o.Locate(kubeletconfig.Problem{
			Severity: kubeletconfig.Warning, Code: kubeletconfig.CodeDuplicateName, Source: source, Path: "metadata.name",
			Message: fmt.Sprintf("this object replaces the one of the same name at %s", earlier),
			Hint:    "to have both in force, name them differently",
		}))
	}
	r.latest[source] = o.Position
	return o
}

func (r *reader) skip(root *value) {
	if root.absent() {
		return
	}
	if bad := joined(root); bad != nil {
		r.fail(bad)
	}
	kind := describe(root)
	r.others[kind]++
	if inner, line := wrapped(root); inner != "" {
		r.add(line, kubeletconfig.Problem{
			Severity: kubeletconfig.Warning, Code: kubeletconfig.CodeNotChecked,
			Message: fmt.Sprintf("this %s is inside a %s, and was not checked", inner, kind), Hint: unwrapHint(root),
		})
	} else if kind == "KubeletConfiguration" {
		r.hint = "a KubeletConfiguration is kubelet's own file: put its fields under spec.kubeletConfig of a KubeletConfig"
	}
}

// finish returns the Set. input names all the files, for the error that they hold nothing to check.
func (r *reader) finish(input string) Set {
	if r.objects() == 0 && !r.set.Findings.HasErrors() && (!r.options.SkipUnrelated || r.leftUnread) {
		r.file = input
		r.fail(faultf(kubeletconfig.CodeNothingToCheck, 0, r.hint, "nothing to check: expected a KubeletConfig, LiveKubeletConfig or MachineConfigPool, and found %s", r.otherKinds()))
	}
	r.set.Pools, _ = keepLast(r.set.Pools)
	r.set.Configs, r.set.Replaced = keepLast(r.set.Configs)
	return r.set
}

func (r *reader) otherKinds() string {
	const listed = 8
	var parts []string
	for _, kind := range slices.Sorted(maps.Keys(r.others)) {
		parts = append(parts, fmt.Sprintf("%s (%d)", kind, r.others[kind]))
	}
	if len(parts) > listed {
		parts = append(parts[:listed], "others")
	}
	return cmp.Or(strings.Join(parts, ", "), "no document")
}

func keepLast[T interface{ Source() string }](objects []T) (kept, replaced []T) {
	last := make(map[string]int, len(objects))
	for i, o := range objects {
		last[o.Source()] = i
	}
	for i, o := range objects {
		if last[o.Source()] == i {
			kept = append(kept, o)
		} else {
			replaced = append(replaced, o)
		}
	}
	return kept, replaced
}
