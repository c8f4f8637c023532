package observe

import (
	"time"

	"k8s.io/client-go/util/cert"

	"github.com/kubelet-agent/kubelet-agent/agent/internal/cluster"
)

// clientCertificate returns the path that a kubeconfig names, or "". With rotation kubelet
// goes by its own store, and ignores an embedded certificate.
func clientCertificate(kubeconfig string) string {
	config, err := cluster.LoadKubeconfig(kubeconfig)
	if err != nil || config.Contexts[config.CurrentContext] == nil {
		return ""
	}
	if user := config.AuthInfos[config.Contexts[config.CurrentContext].AuthInfo]; user != nil {
		return user.ClientCertificate
	}
	return ""
}

// certificateExpiry returns the zero time for a kubeconfig with no client certificate.
func certificateExpiry(kubeconfig string) time.Time {
	chain, err := cert.CertsFromFile(clientCertificate(kubeconfig))
	if err != nil {
		return time.Time{}
	}
	return chain[0].NotAfter
}
