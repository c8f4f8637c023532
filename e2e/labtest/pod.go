package labtest

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubelet-agent/kubelet-agent/internal/dev/lab"
)

// Pod describes a pod that sleeps on a node, or wherever the scheduler likes if node is "".
func Pod(name, node string) *corev1.Pod {
	return &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Name: name, Namespace: metav1.NamespaceDefault},
		Spec: corev1.PodSpec{
			NodeName:                      node,
			Containers:                    []corev1.Container{{Name: "main", Image: lab.BusyboxImage}},
			AutomountServiceAccountToken:  new(false),
			TerminationGracePeriodSeconds: new(int64(1)),
		},
	}
}

// RunPod creates a pod, waits until it is Ready, and deletes it when the test ends.
func (l *Lab) RunPod(pod *corev1.Pod) *corev1.Pod {
	l.t.Helper()
	pods, name := l.Client.CoreV1().Pods(pod.Namespace), pod.Name
	_, err := pods.Create(ctx, pod, metav1.CreateOptions{})
	l.must(err)
	l.t.Cleanup(func() { _ = pods.Delete(ctx, name, *metav1.NewDeleteOptions(0)) }) // it may have been evicted
	Eventually(l.t, "the pod "+name, func() error {
		if pod, err = pods.Get(ctx, name, metav1.GetOptions{}); err != nil {
			return err
		}
		return CheckPodReady(pod)
	})
	return pod
}

// CheckPodReady says why a pod is not Ready.
func CheckPodReady(pod *corev1.Pod) error {
	for _, condition := range pod.Status.Conditions {
		if condition.Type == corev1.PodReady && condition.Status == corev1.ConditionTrue {
			return nil
		}
	}
	return fmt.Errorf("the pod %s is not Ready: %s", pod.Name, pod.Status.String())
}
