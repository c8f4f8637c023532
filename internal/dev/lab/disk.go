package lab

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
)

// diskSize is sparse, and large enough that reservations and eviction
// thresholds of a real node's size fit.
const diskSize = "32G"

// files returns what the node's disk holds besides the Debian system, by path.
func (n *Node) files() (map[string][]byte, error) {
	l := n.lab
	certificate, certificateErr := n.ClientCertificate(Validity{})
	kubeconfig, kubeconfigErr := l.kubeconfig(clientcmdapi.AuthInfo{ClientCertificate: KubeletCertificate, ClientKey: KubeletCertificate})
	bootstrap, bootstrapErr := l.kubeconfig(clientcmdapi.AuthInfo{Token: "expired"})
	machineID := make([]byte, 16)
	rand.Read(machineID)
	data := layoutData{n, BusyboxImage, string(l.authority.pem()), string(kubeconfig), string(bootstrap), fmt.Sprintf("%x", machineID), APIServer}

	content, commonErr := renderLayout(data, "common")
	own, ownErr := renderLayout(data, n.Layout.archives()...)
	if err := errors.Join(certificateErr, kubeconfigErr, bootstrapErr, commonErr, ownErr); err != nil {
		return nil, err
	}
	maps.Copy(content, own)
	if n.Layout != Kubeadm { // there kubelet asks the cluster for one
		content["/var/lib/kubelet/pki/kubelet-client-first.pem"] = certificate
	}
	if l.Options.OpenShift {
		var err error
		if content[MCOCurrentConfig], err = renderedMachineConfig(n.Role(), own); err != nil {
			return nil, err
		}
	}
	return content, nil
}

// makeDisk makes the node's disk from a copy of the directory system, with content written over it.
// complete adds to the copy what is not a text file.
func (n *Node) makeDisk(ctx context.Context, system string, content map[string][]byte, complete func(root string) error) error {
	staging := n.path("staging")
	defer os.RemoveAll(staging)
	if err := run(exec.CommandContext(ctx, "cp", "--archive", system, staging)); err != nil {
		return err
	}
	errs := []error{complete(staging)}
	for path, data := range content {
		errs = append(errs, writeFile(filepath.Join(staging, path), data))
	}
	if err := errors.Join(errs...); err != nil {
		return err
	}
	// With no blocks reserved, a full disk is full for root too.
	return run(exec.CommandContext(ctx, "mkfs.ext4", "-q", "-m", "0", "-N", "65536", "-J", "size=32", "-O", "^resize_inode,sparse_super2",
		"-E", "lazy_itable_init=1,lazy_journal_init=1,nodiscard", "-d", staging, n.path("disk.img"), diskSize))
}

// writeFile makes the directories on the way, and makes a script executable.
func writeFile(path string, data []byte) error {
	mode := os.FileMode(0o644)
	if strings.HasPrefix(string(data), "#!") {
		mode = 0o755
	}
	return errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, data, mode))
}
