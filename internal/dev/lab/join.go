package lab

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func (n *Node) create(ctx context.Context) error {
	l := n.lab
	l.sayf("booting %s (%s, kubelet %s)", n.Name, n.Layout, n.Kubernetes)
	for _, step := range []func() error{
		func() error { return l.fetchBinaries(ctx, n.Kubernetes) },
		func() error { return n.checkKubeadm(n.Kubernetes) },
		l.StartControllers,
		func() error { return n.machine().writeDisk(ctx) },
		func() error { return run(l.Command(ctx, "ip", "route", "replace", n.PodRange(), "via", n.Address())) },
		func() error { return n.Boot(ctx, "/usr/libexec/lab/first-boot") },
		func() error { return run(n.Shell(ctx, "systemctl start containerd.service")) },
		func() error { return n.ImportImages(ctx) },
		// Only now, or kubelet would try to pull the images of the node's first pods.
		func() error {
			if n.Unjoined {
				return nil
			}
			if err := n.Join(ctx); err != nil {
				return err
			}
			return n.WaitReady(ctx)
		},
		func() error { return run(n.Shell(ctx, "sync --file-system /")) },
	} {
		if err := step(); err != nil {
			journal, _ := Output(n.Shell(ctx, "journalctl --boot --lines=20")) // a node that is off has none
			return fmt.Errorf("creating %s: %w\n%s", n.Name, errors.Join(err, checkInotify()), journal)
		}
	}
	return nil
}

// Join creates the Node, and starts kubelet. On the layout [Kubeadm] it runs "kubeadm join",
// and may be called again after "kubeadm reset" and the deletion of the Node.
func (n *Node) Join(ctx context.Context) error {
	if err := n.register(ctx); err != nil {
		return err
	}
	if n.Layout == Kubeadm {
		return n.joinWithKubeadm(ctx)
	}
	return run(n.Shell(ctx, "systemctl enable --now "+n.Layout.BootUnit()))
}

// ImportImages imports busybox into the node's runtime, and the product unless the lab is bare.
func (n *Node) ImportImages(ctx context.Context) error {
	if err := n.ImportImage(ctx, filepath.Join(n.lab.Options.System.rootfsDir(), "busybox.tar")); err != nil {
		return err
	}
	if _, err := os.Stat(n.lab.productImage()); err != nil {
		return nil // a bare lab
	}
	return n.ImportImage(ctx, n.lab.productImage())
}

// ImportImage imports an archive on the host into the node's runtime.
func (n *Node) ImportImage(ctx context.Context, archive string) error {
	f, err := os.Open(archive)
	if err != nil {
		return err
	}
	defer f.Close()
	cmd := n.Shell(ctx, "ctr --namespace k8s.io images import - && sync --file-system /")
	cmd.Stdin = f
	return run(cmd)
}

// register creates the Node, with the labels and taints that a kubelet may not set.
func (n *Node) register(ctx context.Context) error {
	node := &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: n.Name, Labels: map[string]string{}},
		Spec:       corev1.NodeSpec{PodCIDR: n.PodRange()},
	}
	role := n.Role()
	if n.ControlPlane {
		if node.Labels[rolePrefix+"control-plane"] = ""; !n.Layout.isRHCOS() {
			role = "control-plane"
		}
		node.Spec.Taints = []corev1.Taint{{Key: rolePrefix + role, Effect: corev1.TaintEffectNoSchedule}}
	}
	if n.ControlPlane || n.Layout.isRHCOS() { // only OpenShift gives its workers a role
		node.Labels[rolePrefix+role] = ""
	}
	maps.Copy(node.Labels, n.Labels)
	node.Spec.Taints = append(node.Spec.Taints, n.Taints...)
	if n.lab.Options.OpenShift {
		node.Annotations = mcoAnnotations(n.Role())
	}
	if n.Layout == Kubeadm {
		if err := describeMachine(node); err != nil {
			return err
		}
	}
	_, err := n.lab.Client.CoreV1().Nodes().Create(ctx, node, metav1.CreateOptions{})
	return err
}
