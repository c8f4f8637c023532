package apply_test

import (
	"flag"
	"fmt"
	"testing"

	"github.com/kubelet-agent/kubelet-agent/api"
	"github.com/kubelet-agent/kubelet-agent/internal/dev/lab"
)

// The tests in this file guard against bugs that only some versions of kubelet have.
var kubeletVersion = flag.String("kubelet", lab.DefaultKubernetes, "the version of kubelet for the tests named TestEveryKubelet...")

func nodeOfVersion(t *testing.T) *node {
	t.Helper()
	t.Parallel()
	return bareNode(t, lab.NodeSpec{Layout: lab.RHCOS422, Kubernetes: *kubeletVersion})
}

// Kubelet 1.32.0 to 1.32.2 posts no Node status after a restart that changes none.
func TestEveryKubeletCommitsAChangeThatLeavesTheNodeStatusAlone(t *testing.T) {
	n := nodeOfVersion(t)
	// To learn its pod CIDR counts as a change, so kubelet registers a new Node, which has none.
	n.lab.Kubectl("delete", "node", n.Name)
	n.Sh("systemctl restart kubelet")
	n.WaitReady()
	n.install("--gate-timeout=20s")

	// The first restart may still change the status, for instance its list of images.
	for _, qps := range []int32{7, 8} {
		n.apply(fmt.Sprintf("kubeletConfig: {registryPullQPS: %d}", qps))
		expect(t, "registryPullQPS", *n.Configz().RegistryPullQPS, qps)
	}

	// Silence must still fail where it is the revision's doing.
	n.ask("kubeletConfig: {contentType: application/x-no-such}")
	n.fails(api.CodeRolledBack)
}

// Before 1.32, kubelet ignores resolvConf in a drop-in.
func TestEveryKubeletRunsResolvConfOrTheChangeIsRefused(t *testing.T) {
	const path = "/etc/resolv.pods.conf"
	n := nodeOfVersion(t)
	n.install()
	n.WriteFile(path, "nameserver 10.96.0.10\n")

	n.ask("kubeletConfig: {resolvConf: " + path + "}")
	if n.outcome().HasFailed() {
		n.fails(api.CodePreflightFailed, "resolvConf")
		return
	}
	expect(t, "resolvConf", *n.Configz().ResolverConfig, path)
}
