package resource

import (
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubelet-agent/kubelet-agent/internal/kubeletconfig"
)

var operators = []string{
	string(metav1.LabelSelectorOpIn), string(metav1.LabelSelectorOpNotIn),
	string(metav1.LabelSelectorOpExists), string(metav1.LabelSelectorOpDoesNotExist),
}

// selector returns nil for one that is missing, empty or malformed: none of those selects anything.
func (c *checker) selector(path string, v value) (selector *metav1.LabelSelector, valid bool) {
	before := len(c.problems)
	selector = new(metav1.LabelSelector)
	if c.expect(path, v, mapping) {
		c.selectorFields(path, v)
		selector.MatchLabels = c.matchLabels(path+".matchLabels", v.get("matchLabels"))
		if at, expressions := path+".matchExpressions", v.get("matchExpressions"); c.expect(at, expressions, list) {
			for i, each := range expressions.items() {
				selector.MatchExpressions = append(selector.MatchExpressions, c.expression(ItemPath(at, i), each))
			}
		}
	}
	valid = len(c.problems) == before
	if !valid || len(selector.MatchLabels)+len(selector.MatchExpressions) == 0 {
		return nil, valid
	}
	return selector, true
}

func (c *checker) selectorFields(path string, v value) {
	known := []string{"matchLabels", "matchExpressions"}
	for _, key := range v.keys() {
		switch {
		case slices.Contains(known, key):
		case v.get(key).is(text) && misplaced(key) == "" && kubeletconfig.Nearest(key, known) == "":
			c.refuse(kubeletconfig.CodeMisplacedField, ChildPath(path, key), "a label belongs under matchLabels", "unknown field")
		default:
			c.unknownField(path, key, known)
		}
	}
}

func (c *checker) matchLabels(path string, v value) map[string]string {
	for _, key := range v.keys() {
		if v.get(key).absent() && misplaced(key) == "" {
			c.refuse(kubeletconfig.CodeMissingField, ChildPath(path, key), `write "" for an empty value`, "the API server would drop a label that has no value")
		}
	}
	return c.labels(path, v)
}

func (c *checker) expression(path string, v value) (r metav1.LabelSelectorRequirement) {
	if v.absent() {
		c.refuse(kubeletconfig.CodeMissingField, path, "give it a key and an operator", "is empty")
	}
	if !c.expect(path, v, mapping) {
		return r
	}
	c.fields(path, v, "key", "operator", "values")
	if r.Key = c.required(path+".key", v.getFolded("key")); r.Key != "" {
		c.labelKey(path+".key", r.Key)
	}
	values := v.getFolded("values")
	if c.expect(path+".values", values, list) {
		for i, each := range values.items() {
			at := ItemPath(path+".values", i)
			c.expect(at, each, text)
			c.labelValue(at, each.str())
			r.Values = append(r.Values, each.str())
		}
	}
	r.Operator = metav1.LabelSelectorOperator(c.required(path+".operator", v.getFolded("operator")))
	c.operator(path, r, values)
	return r
}

func (c *checker) operator(path string, r metav1.LabelSelectorRequirement, values value) {
	switch r.Operator {
	case "":
	case metav1.LabelSelectorOpIn, metav1.LabelSelectorOpNotIn:
		if len(r.Values) == 0 && (values.absent() || values.is(list)) {
			c.refuse(kubeletconfig.CodeMissingField, path+".values", "list some, or use Exists or DoesNotExist", "%s needs values", r.Operator)
		}
	case metav1.LabelSelectorOpExists, metav1.LabelSelectorOpDoesNotExist:
		if len(r.Values) > 0 {
			c.refuse(kubeletconfig.CodeForbiddenField, path+".values", "remove them, or use In or NotIn", "%s takes no values", r.Operator)
		}
	default:
		hint := "use one of " + strings.Join(operators, ", ")
		if nearest := kubeletconfig.Nearest(string(r.Operator), operators); nearest != "" {
			hint = didYouMean(string(r.Operator), nearest)
		}
		c.refuse(kubeletconfig.CodeInvalidValue, path+".operator", hint, "%q is not an operator", r.Operator)
	}
}

func (c *checker) required(path string, v value) string {
	if v.blank() {
		c.refuse(kubeletconfig.CodeMissingField, path, "", "is missing")
	}
	c.expect(path, v, text)
	return v.str()
}
