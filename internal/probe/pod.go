package probe

import (
	"fmt"
	"os"
	"os/exec"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubelet-agent/kubelet-agent/internal/names"
)

// success is the line that the program in the pod ends with.
const success = "the probe has started, and can fork"

// Command is the program in the pod. Its parent must have the command version.
func Command() *cobra.Command {
	return &cobra.Command{
		Use:    "probe",
		Hidden: true,
		Args:   cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			self, err := os.Executable()
			if err == nil {
				err = exec.CommandContext(cmd.Context(), self, "version").Run()
			}
			if err != nil {
				return fmt.Errorf("starting a second process: %w", err)
			}
			_, err = fmt.Fprintln(cmd.OutOrStdout(), success)
			return err
		},
	}
}

// newPod returns a pod like most that users run: it has a pod network, limits, and a
// projected volume. It is bound to its node from the start, so the scheduler preempts
// nothing for it. It meets the restricted Pod Security Standard.
func newPod(name, node, image string, owner []metav1.OwnerReference) *corev1.Pod {
	amounts := func(cpu, memory string) corev1.ResourceList {
		return corev1.ResourceList{corev1.ResourceCPU: resource.MustParse(cpu), corev1.ResourceMemory: resource.MustParse(memory)}
	}
	return &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Name: name, OwnerReferences: owner, Labels: map[string]string{nameLabel: names.ProbeNamespace}},
		Spec: corev1.PodSpec{
			NodeName:                      node,
			RestartPolicy:                 corev1.RestartPolicyNever,
			TerminationGracePeriodSeconds: new(int64(0)),
			EnableServiceLinks:            new(false),
			Tolerations:                   []corev1.Toleration{{Operator: corev1.TolerationOpExists}},
			SecurityContext: &corev1.PodSecurityContext{
				RunAsNonRoot:   new(true),
				SeccompProfile: &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeRuntimeDefault},
			},
			Containers: []corev1.Container{{
				Name: "probe", Image: image, ImagePullPolicy: corev1.PullIfNotPresent,
				Command: []string{names.Controller, "probe"},
				// Otherwise the number of its threads, which count as processes, would grow with the node.
				Env:                      []corev1.EnvVar{{Name: "GOMAXPROCS", Value: "1"}},
				Resources:                corev1.ResourceRequirements{Requests: amounts("1m", "16Mi"), Limits: amounts("1", "256Mi")},
				TerminationMessagePolicy: corev1.TerminationMessageFallbackToLogsOnError,
				SecurityContext: &corev1.SecurityContext{
					AllowPrivilegeEscalation: new(false),
					ReadOnlyRootFilesystem:   new(true),
					Capabilities:             &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}},
				},
			}},
		},
	}
}

// containerState is the zero state until kubelet has reported one.
func containerState(pod *corev1.Pod) corev1.ContainerState {
	if len(pod.Status.ContainerStatuses) == 0 {
		return corev1.ContainerState{}
	}
	return pod.Status.ContainerStatuses[0].State
}

func hasEnded(pod *corev1.Pod) bool {
	return pod.Status.Phase == corev1.PodFailed || containerState(pod).Terminated != nil
}

func hasSucceeded(pod *corev1.Pod) bool {
	end := containerState(pod).Terminated
	return end != nil && end.ExitCode == 0
}
