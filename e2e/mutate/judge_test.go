package mutate

import (
	"context"
	"crypto/rand"
	"crypto/tls"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/http"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubelet-agent/kubelet-agent/e2e/labtest"
	"github.com/kubelet-agent/kubelet-agent/internal/dev/lab"
)

const (
	// watchPeriod outlasts the node controller's grace period of 50s with the 5s between
	// its rounds, and the minute between two of kubelet's garbage collections.
	watchPeriod = 65 * time.Second
	// podPatience is for a pod to start or end on a busy machine.
	podPatience = time.Minute
	// callPatience is for kubelet to answer a request, with as many tries as fit.
	callPatience = 20 * time.Second
)

// judge finds out whether a node works by using it. It shares no code with the
// product's checks, and reads nothing that the product writes.
type judge struct {
	lab  *labtest.Lab
	node *labtest.Node
}

// bystanders are files that are none of kubelet's business, in the directories that [choices] name.
const bystanders = "/srv/bystander /var/log/bystander"

// prepare readies a node for a trial, and says why it does not work as it is.
func (j judge) prepare(ctx context.Context) error {
	j.node.Sh("touch " + bystanders)
	_, err := j.use(ctx)
	return err
}

// harm returns the first thing that goes wrong on a prepared node in the [watchPeriod].
func (j judge) harm(ctx context.Context) error {
	end := time.Now().Add(watchPeriod)
	before, err := j.use(ctx)
	if err != nil {
		return err
	}
	for ; time.Now().Before(end); time.Sleep(time.Second) {
		if err := j.checkConditions(before.readySince); err != nil {
			return err
		}
	}
	if lost := j.node.Sh("for f in " + bystanders + "; do [ -e $f ] || echo $f; done"); lost != "" {
		return fmt.Errorf("kubelet deletes files that are not its own: %s", strings.Fields(lost))
	}
	// The first pod may have been admitted before the Node's status showed the new config.
	after, err := j.use(ctx)
	if err == nil && !maps.Equal(before.restarts, after.restarts) {
		err = fmt.Errorf("the restarts of the node's pods went from %v to %v", before.restarts, after.restarts)
	}
	return err
}

// steady is what no longer changes on a node that works.
type steady struct {
	readySince metav1.Time
	restarts   map[string]int32
}

// use does once what a node is there for.
func (j judge) use(ctx context.Context) (s steady, err error) {
	name := "judge-" + strings.ToLower(rand.Text()[:8])
	defer j.remove(ctx, name)
	if err := j.startPod(ctx, name); err != nil {
		return s, err
	}
	// Kubelet has dealt with its own restart by now.
	s.readySince = j.node.Condition(corev1.NodeReady).LastTransitionTime
	if err := j.usePod(ctx, name); err != nil {
		return s, err
	}
	if err := j.checkClosed(ctx); err != nil {
		return s, err
	}
	if err := j.await(ctx, "the node's pods do not live", podPatience, func(ctx context.Context) (err error) {
		s.restarts, err = j.residentRestarts(ctx)
		return err
	}); err != nil {
		return s, err
	}
	return s, j.checkConditions(s.readySince)
}

// errKubeletExited is the one harm that needs no patience.
var errKubeletExited = errors.New("kubelet exits")

// await repeats a check until it passes. Otherwise it returns the complaint with the last error.
func (j judge) await(ctx context.Context, complaint string, patience time.Duration, check func(context.Context) error) error {
	for began := time.Now(); ; time.Sleep(time.Second) {
		attempt, cancel := context.WithTimeout(ctx, callPatience)
		err := check(attempt)
		cancel()
		switch {
		case err == nil:
			return nil
		case j.node.Property("kubelet", "MainPID") == "0":
			return fmt.Errorf("%w: %s", errKubeletExited, j.node.Sh(`journalctl --quiet --output=cat --lines=500 \
				_SYSTEMD_INVOCATION_ID=$(systemctl show --value --property InvocationID kubelet) |
				grep -aE '^([EF][0-9]{4} |panic|fatal|Error)' | tail -n 1 | cut -c -400`))
		case time.Since(began) > patience:
			return fmt.Errorf("%s: %w", complaint, err)
		}
	}
}

// startPod has the scheduler place a pod that forks twenty times, and then logs what its ConfigMap holds.
func (j judge) startPod(ctx context.Context, name string) error {
	pod := labtest.Pod(name, "")
	pod.Spec.NodeSelector = map[string]string{corev1.LabelHostname: j.node.Name}
	pod.Spec.AutomountServiceAccountToken = new(true)
	pod.Spec.Volumes = []corev1.Volume{{Name: "config", VolumeSource: corev1.VolumeSource{
		ConfigMap: &corev1.ConfigMapVolumeSource{LocalObjectReference: corev1.LocalObjectReference{Name: name}},
	}}}
	main := &pod.Spec.Containers[0]
	main.Command = []string{"sh", "-ec", strings.Repeat("sleep 1000 & ", 20) + "cat /config/word; wait"}
	main.VolumeMounts = []corev1.VolumeMount{{Name: "config", MountPath: "/config"}}
	main.Resources = corev1.ResourceRequirements{
		Requests: corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("50m"), corev1.ResourceMemory: resource.MustParse("32Mi")},
		Limits:   corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("1"), corev1.ResourceMemory: resource.MustParse("128Mi")},
	}
	core := j.lab.Client.CoreV1()
	_, errConfig := core.ConfigMaps(pod.Namespace).Create(ctx,
		&corev1.ConfigMap{ObjectMeta: pod.ObjectMeta, Data: map[string]string{"word": name + "\n"}}, metav1.CreateOptions{})
	_, errPod := core.Pods(pod.Namespace).Create(ctx, pod, metav1.CreateOptions{})
	if err := errors.Join(errConfig, errPod); err != nil {
		return fmt.Errorf("%w: %w", errLab, err)
	}
	return j.await(ctx, "a new pod does not start", podPatience, func(ctx context.Context) error {
		pod, err := core.Pods(metav1.NamespaceDefault).Get(ctx, name, metav1.GetOptions{})
		if err != nil {
			return err
		}
		return checkRunning(pod)
	})
}

// errLab marks a failure that says nothing about the node.
var errLab = errors.New("the lab has failed")

func checkRunning(pod *corev1.Pod) error {
	if labtest.CheckPodReady(pod) == nil {
		return nil
	}
	why := []string{string(pod.Status.Phase), pod.Status.Message}
	for _, c := range pod.Status.Conditions {
		if c.Type == corev1.PodScheduled {
			why = append(why, c.Message)
		}
	}
	for _, c := range pod.Status.ContainerStatuses {
		if waiting := c.State.Waiting; waiting != nil {
			why = append(why, waiting.Reason, waiting.Message)
		}
	}
	return fmt.Errorf("%s is %s", pod.Name, strings.Join(strings.Fields(strings.Join(why, " ")), " "))
}

// usePod reads the pod's log, runs a command in it, and has kubelet end it.
func (j judge) usePod(ctx context.Context, name string) error {
	prints := func(args ...string) func(context.Context) error {
		return func(ctx context.Context) error {
			out, err := lab.Output(j.lab.Raw.Kubectl(ctx, args...))
			if err != nil {
				return err
			}
			return labtest.Says(out, name)
		}
	}
	if err := j.await(ctx, "a new pod's log cannot be read", callPatience, prints("logs", name)); err != nil {
		return err
	}
	if err := j.await(ctx, "exec fails", callPatience, prints("exec", name, "--", "cat", "/config/word")); err != nil {
		return err
	}
	return j.await(ctx, "a pod does not end", podPatience, func(ctx context.Context) error {
		err := j.lab.Client.CoreV1().Pods(metav1.NamespaceDefault).Delete(ctx, name, metav1.DeleteOptions{})
		if apierrors.IsNotFound(err) {
			return nil
		}
		return errors.Join(err, errors.New("it is still there"))
	})
}

// remove ignores errors, because the pod has mostly gone already.
func (j judge) remove(ctx context.Context, name string) {
	_ = j.lab.Client.CoreV1().Pods(metav1.NamespaceDefault).Delete(ctx, name, *metav1.NewDeleteOptions(0))
	_ = j.lab.Client.CoreV1().ConfigMaps(metav1.NamespaceDefault).Delete(ctx, name, metav1.DeleteOptions{})
}

// checkClosed asks for the node's pods, with no credentials, at every port on which the node listens.
func (j judge) checkClosed(ctx context.Context) error {
	client := &http.Client{Timeout: callPatience, Transport: &http.Transport{
		TLSClientConfig:   &tls.Config{InsecureSkipVerify: true}, // kubelet signs its own serving certificate
		DisableKeepAlives: true,
	}}
	const listening = `cat /proc/net/tcp* | awk '$4 == "0A" { sub(/.*:/, "", $2); print $2 }' | sort -u`
	for hex := range strings.FieldsSeq(j.node.Sh(listening)) {
		port, err := strconv.ParseUint(hex, 16, 16)
		if err != nil {
			return fmt.Errorf("%w: %w", errLab, err)
		}
		for _, scheme := range []string{"https", "http"} {
			url := scheme + "://" + net.JoinHostPort(j.node.Raw.Address(), fmt.Sprint(port)) + "/pods"
			request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
			if err != nil {
				return fmt.Errorf("%w: %w", errLab, err)
			}
			response, err := client.Do(request)
			if err != nil {
				continue // the port is on the loopback address, or speaks the other scheme
			}
			_ = response.Body.Close()
			if response.StatusCode == http.StatusOK {
				return fmt.Errorf("kubelet answers %s with no credentials", url)
			}
		}
	}
	return nil
}

// residentRestarts counts the restarts of each of the node's [residents], by UID. Each must be
// Ready, with a log that can be read.
func (j judge) residentRestarts(ctx context.Context) (map[string]int32, error) {
	pods := j.lab.Client.CoreV1().Pods(metav1.NamespaceDefault)
	list, err := pods.List(ctx, metav1.ListOptions{LabelSelector: residentLabel, FieldSelector: "spec.nodeName=" + j.node.Name})
	if err != nil {
		return nil, err
	}
	restarts := map[string]int32{}
	for _, pod := range list.Items {
		if err := checkRunning(&pod); err != nil {
			return nil, err
		}
		// The pods print nothing, and kubelet sends some of its errors as if they were the log.
		if log, err := pods.GetLogs(pod.Name, &corev1.PodLogOptions{}).DoRaw(ctx); err != nil || len(log) > 0 {
			return nil, errors.Join(fmt.Errorf("the log of %s cannot be read: %s", pod.Name, log), err)
		}
		restarts[string(pod.UID)] = pod.Status.ContainerStatuses[0].RestartCount
	}
	if len(restarts) != len(residents) {
		return nil, fmt.Errorf("the node has %d of its %d pods", len(restarts), len(residents))
	}
	return restarts, nil
}

func (j judge) checkConditions(readySince metav1.Time) error {
	for _, c := range j.node.Object().Status.Conditions {
		switch c.Type {
		case corev1.NodeReady:
			if c.Status != corev1.ConditionTrue || !c.LastTransitionTime.Equal(&readySince) {
				return fmt.Errorf("the node does not stay Ready: %s: %s", c.Reason, c.Message)
			}
		case corev1.NodeMemoryPressure, corev1.NodeDiskPressure, corev1.NodePIDPressure:
			if c.Status == corev1.ConditionTrue {
				return fmt.Errorf("the node has %s", c.Type)
			}
		}
	}
	return nil
}
