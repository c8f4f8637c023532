package lab

import (
	"context"
	"fmt"
	"path/filepath"
	"runtime"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubelet-agent/kubelet-agent/api"
	"github.com/kubelet-agent/kubelet-agent/internal/dev/image"
	"github.com/kubelet-agent/kubelet-agent/internal/names"
	"github.com/kubelet-agent/kubelet-agent/internal/version"
)

func (l *Lab) productImage() string { return l.path("product.tar") }

func (l *Lab) writeProductImage() error {
	if !l.Options.Product {
		return nil
	}
	dir, _, err := programDir()
	if err != nil {
		return err
	}
	return image.WriteArchive(l.productImage(), image.Name, image.Product(dir, runtime.GOARCH, version.String()))
}

// Overlay is the directory of deploy/ that suits this lab.
func (l *Lab) Overlay() (string, error) {
	checkout, err := Checkout()
	if l.Options.OpenShift {
		return filepath.Join(checkout, "deploy", "openshift"), err
	}
	return filepath.Join(checkout, "deploy", "standalone"), err
}

// InstallProduct applies deploy/, and waits until the product runs. The nodes
// have its image only if the lab was started with [Options.Product].
func (l *Lab) InstallProduct(ctx context.Context) error {
	overlay, err := l.Overlay()
	if err != nil {
		return err
	}
	l.sayf("installing deploy/%s", filepath.Base(overlay))
	if err := run(l.Kubectl(ctx, "apply", "--kustomize", overlay)); err != nil {
		return err
	}
	if err := Await(ctx, "the product's pods", func() error { return l.CheckProduct(ctx) }); err != nil {
		pods, _ := Output(l.Kubectl(ctx, "--namespace", api.Namespace, "get", "pods,events", "--output=wide")) // only to explain err
		return fmt.Errorf("%w\n%s", err, pods)
	}
	return nil
}

// CheckProduct says which of the product's pods is missing or not Ready.
func (l *Lab) CheckProduct(ctx context.Context) error {
	apps := l.Client.AppsV1()
	agents, err := apps.DaemonSets(api.Namespace).Get(ctx, names.Agent, metav1.GetOptions{})
	if err != nil {
		return err
	}
	nodes, err := l.Nodes()
	if err != nil {
		return err
	}
	if ready := int(agents.Status.NumberReady); ready < len(nodes) {
		return fmt.Errorf("%d of %d agents are Ready", ready, len(nodes))
	}
	controller, err := apps.Deployments(api.Namespace).Get(ctx, names.Controller, metav1.GetOptions{})
	if err != nil {
		return err
	}
	if ready := controller.Status.ReadyReplicas; ready < *controller.Spec.Replicas {
		return fmt.Errorf("%d of %d controllers are Ready", ready, *controller.Spec.Replicas)
	}
	return nil
}

// InstallAPI applies all of deploy/ but the two workloads, for a test that runs
// the agent or the controller by other means.
func (l *Lab) InstallAPI(ctx context.Context) error {
	overlay, err := l.Overlay()
	if err != nil {
		return err
	}
	all, err := Output(l.Kubectl(ctx, "kustomize", overlay))
	if err != nil {
		return err
	}
	var wanted []string
	for document := range strings.SplitSeq(all, "\n---\n") {
		if !strings.Contains(document, "\nkind: DaemonSet\n") && !strings.Contains(document, "\nkind: Deployment\n") {
			wanted = append(wanted, document)
		}
	}
	if err := l.kubectlWithInput(ctx, strings.Join(wanted, "\n---\n"), "apply", "--validate=false", "--filename=-"); err != nil {
		return err
	}
	return l.awaitCRDs(ctx)
}

func (l *Lab) awaitCRDs(ctx context.Context) error {
	// kubectl fails, and does not wait, for a CRD that has no conditions yet.
	return Await(ctx, "the CRDs to be served", func() error {
		return run(l.Kubectl(ctx, "wait", "--for=condition=Established", "--all", "customresourcedefinitions"))
	})
}
