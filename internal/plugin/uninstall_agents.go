package plugin

import (
	"context"
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/util/retry"

	"github.com/kubelet-agent/kubelet-agent/api"
	"github.com/kubelet-agent/kubelet-agent/internal/names"
)

// removeAgents has the DaemonSet's pods uninstall what they installed. The
// DaemonSet goes last, because its pods are the record of which nodes are done.
func (u uninstaller) removeAgents(ctx context.Context, maxUnavailable intstr.IntOrString, skipped sets.Set[string]) (uninstallResult, error) {
	var none uninstallResult
	done := sets.New[string]()
	switch err := u.reverseDaemonSet(ctx, maxUnavailable); {
	case apierrors.IsNotFound(err):
	case err != nil:
		return none, err
	default:
		if done, err = u.awaitUninstallPods(ctx, skipped); err != nil {
			return none, err
		}
	}
	remaining, err := u.cleanNodes(ctx, done)
	if err != nil {
		return none, err
	}
	err = u.core.AppsV1().DaemonSets(api.Namespace).Delete(ctx, names.Agent, metav1.DeleteOptions{})
	return uninstallResult{Removed: done.Len(), Remaining: remaining}, ignoreNotFound(err)
}

// reverseDaemonSet turns "kubelet-agent install" into "uninstall". The pod keeps
// its image, placement and permissions, so it runs wherever it ran before.
func (u uninstaller) reverseDaemonSet(ctx context.Context, maxUnavailable intstr.IntOrString) error {
	daemonSets := u.core.AppsV1().DaemonSets(api.Namespace)
	return retry.RetryOnConflict(retry.DefaultBackoff, func() error {
		set, err := daemonSets.Get(ctx, names.Agent, metav1.GetOptions{})
		if err != nil {
			return err
		}
		if c := containerRunning(&set.Spec.Template.Spec, "install"); c != nil {
			c.Command[1], c.Args = "uninstall", nil
		}
		if containerRunning(&set.Spec.Template.Spec, "uninstall") == nil {
			return fmt.Errorf(`no container of the DaemonSet %s has the command "kubelet-agent install"`, names.Agent)
		}
		set.Spec.UpdateStrategy = appsv1.DaemonSetUpdateStrategy{
			Type:          appsv1.RollingUpdateDaemonSetStrategyType,
			RollingUpdate: &appsv1.RollingUpdateDaemonSet{MaxUnavailable: &maxUnavailable},
		}
		_, err = daemonSets.Update(ctx, set, metav1.UpdateOptions{})
		return err
	})
}

func containerRunning(pod *corev1.PodSpec, subcommand string) *corev1.Container {
	for i, c := range pod.Containers {
		if len(c.Command) > 1 && c.Command[1] == subcommand {
			return &pod.Containers[i]
		}
	}
	return nil
}

// awaitUninstallPods returns the nodes from which the agent has been removed.
func (u uninstaller) awaitUninstallPods(ctx context.Context, skipped sets.Set[string]) (done sets.Set[string], err error) {
	err = u.await(ctx, func() (string, error) {
		set, err := u.core.AppsV1().DaemonSets(api.Namespace).Get(ctx, names.Agent, metav1.GetOptions{})
		if err != nil {
			return "", err
		}
		pods, err := u.core.CoreV1().Pods(api.Namespace).List(ctx,
			metav1.ListOptions{LabelSelector: metav1.FormatLabelSelector(set.Spec.Selector)})
		if err != nil {
			return "", err
		}
		var waitingFor string
		done, waitingFor = readUninstallPods(set, pods.Items, skipped)
		return waitingFor, nil
	})
	return done, err
}

func readUninstallPods(set *appsv1.DaemonSet, pods []corev1.Pod, skipped sets.Set[string]) (done sets.Set[string], waitingFor string) {
	done, busy := sets.New[string](), sets.New[string]()
	for i := range pods {
		switch pod := &pods[i]; {
		case pod.Spec.NodeName == "":
		case containerRunning(&pod.Spec, "uninstall") != nil && podIsReady(pod):
			done.Insert(pod.Spec.NodeName)
		default:
			busy.Insert(pod.Spec.NodeName)
		}
	}
	busy = busy.Difference(done)
	if awaited := busy.Difference(skipped); awaited.Len() > 0 {
		return done, "the agent to go from " + some(sets.List(awaited))
	}
	// Between its old pod and its new one, a node has none.
	if set.Status.ObservedGeneration < set.Generation || done.Len()+busy.Len() < int(set.Status.DesiredNumberScheduled) {
		return done, "the DaemonSet to start its pods"
	}
	return done, ""
}

func podIsReady(pod *corev1.Pod) bool {
	return slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue
	})
}
