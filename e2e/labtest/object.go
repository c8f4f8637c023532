package labtest

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kubelet-agent/kubelet-agent/api"
	"github.com/kubelet-agent/kubelet-agent/internal/names"
)

// Object returns the Node as the API server has it now.
func (n *Node) Object() *corev1.Node {
	n.lab.t.Helper()
	node, err := n.lab.Client.CoreV1().Nodes().Get(ctx, n.Name, metav1.GetOptions{})
	n.lab.must(err)
	return node
}

// State returns what the Node's annotations say now.
func (n *Node) State() api.NodeState {
	n.lab.t.Helper()
	return api.ReadNodeState(n.Object().Annotations)
}

// Condition returns one of the Node's conditions, or the zero value.
func (n *Node) Condition(kind corev1.NodeConditionType) corev1.NodeCondition {
	n.lab.t.Helper()
	for _, condition := range n.Object().Status.Conditions {
		if condition.Type == kind {
			return condition
		}
	}
	return corev1.NodeCondition{}
}

// Annotate sets annotations of the Node in one patch. An empty value removes one.
func (n *Node) Annotate(annotations map[string]string) {
	n.lab.t.Helper()
	values := map[string]*string{}
	for key, value := range annotations {
		if values[key] = nil; value != "" {
			values[key] = &value
		}
	}
	encoded, err := json.Marshal(values)
	n.lab.must(err)
	patch := fmt.Appendf(nil, `{"metadata":{"annotations":%s}}`, encoded)
	_, err = n.lab.Client.CoreV1().Nodes().Patch(ctx, n.Name, types.MergePatchType, patch, metav1.PatchOptions{})
	n.lab.must(err)
}

// Events returns the Events about the Node, but for those of an earlier node of its name.
func (n *Node) Events() []corev1.Event {
	n.lab.t.Helper()
	list, err := n.lab.Client.CoreV1().Events("").List(ctx,
		metav1.ListOptions{FieldSelector: "involvedObject.kind=Node,involvedObject.name=" + n.Name})
	n.lab.must(err)
	created := n.Object().CreationTimestamp
	return slices.DeleteFunc(list.Items, func(e corev1.Event) bool { return e.CreationTimestamp.Before(&created) })
}

// WaitEvent waits for an Event about the Node with that code and all the words.
func (n *Node) WaitEvent(code api.Code, words ...string) (found corev1.Event) {
	n.lab.t.Helper()
	Eventually(n.lab.t, "the Event "+string(code), func() error {
		var seen []string
		for _, found = range n.Events() {
			if found.Reason == string(code) && Says(found.Message, words...) == nil {
				return nil
			} else if found.Source.Component == names.Agent {
				seen = append(seen, found.Reason+": "+found.Message)
			}
		}
		return fmt.Errorf("none has the words %q among:\n%s", words, strings.Join(seen, "\n"))
	})
	return found
}

// WaitState waits for the Node's annotations, as of this boot, to satisfy ok.
func (n *Node) WaitState(what string, ok func(api.NodeState) bool) (state api.NodeState) {
	n.lab.t.Helper()
	bootID, err := n.Raw.BootID(ctx)
	n.lab.must(err)
	Eventually(n.lab.t, what, func() error {
		if state = n.State(); state.BootID != bootID || !ok(state) {
			return fmt.Errorf("the Node says %+v", state)
		}
		return nil
	})
	return state
}

// WaitReady waits until kubelet has said, in this boot, that the node is Ready.
func (n *Node) WaitReady() {
	n.lab.t.Helper()
	n.lab.must(n.Raw.WaitReady(ctx))
}
