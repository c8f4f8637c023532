package plugin

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/util/retry"

	"github.com/kubelet-agent/kubelet-agent/api"
	"github.com/kubelet-agent/kubelet-agent/internal/names"
	"github.com/kubelet-agent/kubelet-agent/internal/rollout"
)

// removeController also removes what the controller made outside the manifests,
// once no replica is left to make it again.
func (u uninstaller) removeController(ctx context.Context, skipped sets.Set[string]) error {
	err := u.core.AppsV1().Deployments(api.Namespace).Delete(ctx, names.Controller, metav1.DeleteOptions{})
	if ignoreNotFound(err) != nil {
		return err
	}
	err = u.await(ctx, func() (string, error) {
		pods, err := u.core.CoreV1().Pods(api.Namespace).List(ctx,
			metav1.ListOptions{LabelSelector: "app.kubernetes.io/name=" + names.Controller})
		if err != nil {
			return "", err
		}
		if i := slices.IndexFunc(pods.Items, func(p corev1.Pod) bool { return !skipped.Has(p.Spec.NodeName) }); i >= 0 {
			return "the controller to stop on " + pods.Items[i].Spec.NodeName, nil
		}
		return "", nil
	})
	if err != nil {
		return err
	}
	admission := u.core.AdmissionregistrationV1()
	return errors.Join(
		ignoreNotFound(admission.MutatingWebhookConfigurations().Delete(ctx, names.Webhooks, metav1.DeleteOptions{})),
		ignoreNotFound(admission.ValidatingWebhookConfigurations().Delete(ctx, names.Webhooks, metav1.DeleteOptions{})),
		retry.RetryOnConflict(retry.DefaultBackoff, func() error { return u.cleanPools(ctx) }),
		u.releaseNodes(ctx))
}

// releaseNodes removes what only the controller would have removed, also from nodes that keep their agent.
func (u uninstaller) releaseNodes(ctx context.Context) error {
	var errs []error
	err := u.eachNode(ctx, func(node *corev1.Node) { errs = append(errs, rollout.Release(ctx, u.core.CoreV1().Nodes(), node)) })
	return errors.Join(append(errs, err)...)
}

// cleanPools takes kubelet-agent's condition off the pools that the Machine Config Operator
// owns. The resource version in the patch protects the other conditions.
func (u uninstaller) cleanPools(ctx context.Context) error {
	client := u.dynamic.Resource(poolResource)
	pools, err := client.List(ctx, metav1.ListOptions{})
	if err != nil {
		return ignoreNotFound(err)
	}
	for _, pool := range pools.Items {
		conditions, _, _ := unstructured.NestedSlice(pool.Object, "status", "conditions")
		own := slices.IndexFunc(conditions, func(c any) bool {
			fields, _ := c.(map[string]any)
			return fields["type"] == api.ConditionKubeletAgentDegraded
		})
		if own < 0 {
			continue
		}
		patch := fmt.Appendf(nil, `[{"op":"replace","path":"/metadata/resourceVersion","value":%q},`+
			`{"op":"remove","path":"/status/conditions/%d"}]`, pool.GetResourceVersion(), own)
		if _, err := client.Patch(ctx, pool.GetName(), types.JSONPatchType, patch, metav1.PatchOptions{}, "status"); err != nil {
			return fmt.Errorf("taking kubelet-agent's condition off pool %s: %w", pool.GetName(), err)
		}
	}
	return nil
}

// cleanNodes takes kubelet-agent's marks off each Node that has no agent, and names the others.
func (u uninstaller) cleanNodes(ctx context.Context, uninstalled sets.Set[string]) (remaining []string, err error) {
	// A node may have joined with an installer's taint while the agents were being removed.
	if err := u.releaseNodes(ctx); err != nil {
		return nil, err
	}
	nodes, err := u.core.CoreV1().Nodes().List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, err
	}
	for i := range nodes.Items {
		node := &nodes.Items[i]
		if api.ReadNodeState(node.Annotations).HasAgent() && !uninstalled.Has(node.Name) {
			remaining = append(remaining, node.Name)
		} else if err := ignoreNotFound(u.cleanNode(ctx, node)); err != nil {
			return nil, fmt.Errorf("cleaning node %s: %w", node.Name, err)
		}
	}
	return orEmpty(remaining), nil
}

// cleanNode patches, because an update would drop the fields of a newer Kubernetes.
func (u uninstaller) cleanNode(ctx context.Context, node *corev1.Node) error {
	nodes := u.core.CoreV1().Nodes()
	for _, c := range node.Status.Conditions {
		if c.Type != api.ConditionKubeletStartBlocked && c.Type != api.ConditionKubeletRestartAtRisk {
			continue
		}
		patch := fmt.Appendf(nil, `{"status":{"conditions":[{"type":%q,"$patch":"delete"}]}}`, c.Type)
		if _, err := nodes.PatchStatus(ctx, node.Name, patch); err != nil {
			return err
		}
	}
	var operations []string
	for _, key := range slices.Sorted(maps.Keys(node.Annotations)) {
		if name, own := strings.CutPrefix(key, api.Group+"/"); own {
			operations = append(operations, fmt.Sprintf(`{"op":"remove","path":"/metadata/annotations/%s~1%s"}`, api.Group, name))
		}
	}
	if len(operations) == 0 {
		return nil
	}
	_, err := nodes.Patch(ctx, node.Name, types.JSONPatchType, []byte("["+strings.Join(operations, ",")+"]"), metav1.PatchOptions{})
	return err
}
