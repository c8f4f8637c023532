package fleet

import (
	"context"
	"fmt"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	kstatus "sigs.k8s.io/cli-utils/pkg/kstatus/status"
	"sigs.k8s.io/yaml"

	"github.com/kubelet-agent/kubelet-agent/e2e/labtest"
)

// Kstatus returns what the library that Flux uses makes of a config now.
func (c *Cluster) Kstatus(kind Kind, name string) *kstatus.Result {
	c.t.Helper()
	object, err := c.Dynamic.Resource(kind.Resource()).Get(context.Background(), name, metav1.GetOptions{})
	c.Must(err)
	return c.compute(object)
}

func (c *Cluster) compute(object *unstructured.Unstructured) *kstatus.Result {
	c.t.Helper()
	result, err := kstatus.Compute(object)
	c.Must(err)
	return result
}

// WaitKstatus waits until kstatus gives a config that status, with all the phrases in its message.
func (c *Cluster) WaitKstatus(kind Kind, name string, want kstatus.Status, phrases ...string) {
	c.t.Helper()
	labtest.Eventually(c.t, name+" to be "+want.String(), func() error {
		got := c.Kstatus(kind, name)
		if got.Status != want {
			return fmt.Errorf("it is %s: %s", got.Status, got.Message)
		}
		return labtest.Says(got.Message, phrases...)
	})
}

// Sync applies a config as Flux does, and gives kstatus the API server's reply and each later
// version. It returns the first verdict other than InProgress, or the first with that phrase in the status.
func (c *Cluster) Sync(kind Kind, manifest, phrase string) kstatus.Status {
	c.t.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), labtest.Patience)
	defer cancel()
	configs, object := c.Dynamic.Resource(kind.Resource()), new(unstructured.Unstructured)
	c.Must(yaml.Unmarshal([]byte(manifest), object))
	object, err := configs.Apply(ctx, object.GetName(), object, metav1.ApplyOptions{FieldManager: "gitops"})
	c.Must(err)
	versions, err := configs.Watch(ctx, metav1.ListOptions{FieldSelector: "metadata.name=" + object.GetName(), ResourceVersion: object.GetResourceVersion()})
	c.Must(err)
	defer versions.Stop()
	for {
		got := c.compute(object)
		if got.Status != kstatus.InProgressStatus || phrase != "" && strings.Contains(got.Message, phrase) {
			return got.Status
		}
		next, ok := (<-versions.ResultChan()).Object.(*unstructured.Unstructured)
		if !ok {
			c.t.Fatalf("%s is still in progress: %s", object.GetName(), got.Message)
		}
		object = next
	}
}

// KubectlWait reports whether kubectl finds a config Ready, without waiting.
func (c *Cluster) KubectlWait(kind Kind, name string) error {
	_, err := c.TryKubectl("wait", "--for=condition=Ready", "--timeout=0s", kind.Resource().Resource+"/"+name)
	return err
}
