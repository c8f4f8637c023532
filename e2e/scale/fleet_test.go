package scale

import (
	"context"
	"encoding/json"
	"fmt"
	"sync"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"
	watchtools "k8s.io/client-go/tools/watch"

	"github.com/kubelet-agent/kubelet-agent/api"
	"github.com/kubelet-agent/kubelet-agent/e2e/labtest"
)

const (
	bootID  = "5f0c6a52-7d1e-4b39-9c47-0e8a3d21b6f4"
	writers = 8
)

// ask is a new desiredConfig, as a node's watch would deliver it.
type ask struct {
	node, revision string
	at             time.Time
}

// fleet is a set of Node objects, for which the test plays the agents.
type fleet struct {
	t      testing.TB
	client kubernetes.Interface
	size   int
	asks   chan ask
	// stopWatching ends the delivery of asks.
	stopWatching func()
}

func newFleet(t testing.TB, l *labtest.Lab, size int) *fleet {
	config := rest.CopyConfig(l.Config)
	config.ContentType = runtime.ContentTypeProtobuf
	client, err := kubernetes.NewForConfig(config)
	must(t, err)
	f := &fleet{t: t, client: client, size: size, asks: make(chan ask, 2*size)}
	nodes := client.CoreV1().Nodes()
	t.Cleanup(func() {
		inParallel(t, size, func(i int) error {
			if err := nodes.Delete(context.Background(), nodeName(i), metav1.DeleteOptions{}); !apierrors.IsNotFound(err) {
				return err
			}
			return nil
		})
	})
	inParallel(t, size, func(i int) error {
		_, err := nodes.Create(t.Context(), realisticNode(i), metav1.CreateOptions{})
		return err
	})
	f.watch()
	return f
}

// inParallel calls do for each index below count, a few at a time.
func inParallel(t testing.TB, count int, do func(i int) error) {
	var group errgroup.Group
	group.SetLimit(writers)
	for i := range count {
		group.Go(func() error { return do(i) })
	}
	must(t, group.Wait())
}

func (f *fleet) watch() {
	ctx, nodes := f.t.Context(), f.client.CoreV1().Nodes()
	list, err := nodes.List(ctx, metav1.ListOptions{Limit: 1})
	must(f.t, err)
	watcher, err := watchtools.NewRetryWatcherWithContext(ctx, list.ResourceVersion, &cache.ListWatch{WatchFuncWithContext: nodes.Watch})
	must(f.t, err)
	f.stopWatching = watcher.Stop
	var done sync.WaitGroup
	f.t.Cleanup(done.Wait)
	done.Go(func() {
		desired := map[string]string{}
		for event := range watcher.ResultChan() {
			node, ok := event.Object.(*corev1.Node)
			if !ok || event.Type != watch.Modified {
				continue
			}
			if revision := node.Annotations[api.AnnotationDesiredConfig]; revision != desired[node.Name] {
				desired[node.Name] = revision
				f.asks <- ask{node: node.Name, revision: revision, at: time.Now()}
			}
		}
	})
}

// next waits for the controller to ask one more node.
func (f *fleet) next() ask {
	select {
	case a := <-f.asks:
		return a
	case <-time.After(labtest.Patience):
		f.t.Fatal("the controller has asked no further node")
		return ask{}
	}
}

func (f *fleet) annotate(node string, annotations map[string]string) error {
	patch, err := json.Marshal(map[string]metav1.ObjectMeta{"metadata": {Annotations: annotations}})
	if err == nil {
		_, err = f.client.CoreV1().Nodes().Patch(f.t.Context(), node, types.MergePatchType, patch, metav1.PatchOptions{})
	}
	return err
}

// begin and finish are the two writes that an agent makes for a change.
func (f *fleet) begin(a ask) error {
	return f.annotate(a.node, map[string]string{api.AnnotationState: string(api.StateWorking)})
}

func (f *fleet) finish(a ask) error {
	return f.annotate(a.node, map[string]string{api.AnnotationState: string(api.StateDone), api.AnnotationCurrentConfig: a.revision})
}

// serve plays that many agents, each as quick as the API server allows.
func (f *fleet) serve(count int) {
	var group errgroup.Group
	group.SetLimit(writers)
	for range count {
		a := f.next()
		group.Go(func() error {
			if err := f.begin(a); err != nil {
				return err
			}
			return f.finish(a)
		})
	}
	must(f.t, group.Wait())
}

func nodeName(i int) string {
	return fmt.Sprintf("ip-10-0-%d-%d.eu-west-1.compute.internal", i/250, i%250)
}

// realisticNode has the labels, annotations and 50 images of a cloud worker:
// about 18 kB of JSON.
func realisticNode(i int) *corev1.Node {
	name, zone := nodeName(i), "eu-west-1"+string(rune('a'+i%3))
	capacity := corev1.ResourceList{
		"cpu": resource.MustParse("16"), "memory": resource.MustParse("64Gi"), "pods": resource.MustParse("250"),
		"ephemeral-storage": resource.MustParse("120Gi"), "hugepages-1Gi": {}, "hugepages-2Mi": {},
	}
	node := &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{
			Name: name,
			Labels: map[string]string{
				"node-role.kubernetes.io/worker": "", "node.openshift.io/os_id": "rhcos", corev1.LabelHostname: name,
				corev1.LabelArchStable: "amd64", corev1.LabelOSStable: "linux", corev1.LabelInstanceTypeStable: "m6i.4xlarge",
				"beta.kubernetes.io/arch": "amd64", "beta.kubernetes.io/os": "linux", corev1.LabelInstanceType: "m6i.4xlarge",
				corev1.LabelTopologyRegion: "eu-west-1", corev1.LabelTopologyZone: zone, "topology.ebs.csi.aws.com/zone": zone,
				corev1.LabelFailureDomainBetaRegion: "eu-west-1", corev1.LabelFailureDomainBetaZone: zone,
			},
			Annotations: map[string]string{api.AnnotationBootID: bootID, api.AnnotationState: string(api.StateDone)},
		},
		Spec: corev1.NodeSpec{ProviderID: fmt.Sprintf("aws:///%s/i-%017x", zone, i)},
		Status: corev1.NodeStatus{
			Capacity: capacity, Allocatable: capacity,
			Addresses: []corev1.NodeAddress{{Type: corev1.NodeHostName, Address: name}, {Type: corev1.NodeInternalDNS, Address: name}},
			NodeInfo:  corev1.NodeSystemInfo{BootID: bootID, KubeletVersion: "v1.34.3", OperatingSystem: "linux", Architecture: "amd64"},
		},
	}
	for n := range 14 {
		node.Annotations[fmt.Sprintf("network.example.com/setting-%d", n)] = fmt.Sprintf("%0120d", i)
	}
	for kind, status := range map[corev1.NodeConditionType]corev1.ConditionStatus{
		corev1.NodeReady: "True", corev1.NodeMemoryPressure: "False", corev1.NodeDiskPressure: "False",
		corev1.NodePIDPressure: "False", api.ConditionKubeletStartBlocked: "False",
	} {
		node.Status.Conditions = append(node.Status.Conditions, corev1.NodeCondition{
			Type: kind, Status: status, Reason: "AsExpected", Message: "kubelet is posting its status",
			LastHeartbeatTime: metav1.Now(), LastTransitionTime: metav1.Now(),
		})
	}
	for n := range 50 {
		image := fmt.Sprintf("registry.example.com/platform-release/component-images-%02d", n)
		node.Status.Images = append(node.Status.Images, corev1.ContainerImage{
			Names: []string{fmt.Sprintf("%s@sha256:%064x", image, n), image + ":v4.22.0-202601010000"}, SizeBytes: 400 << 20,
		})
	}
	return node
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
