package lab

import (
	"context"
	"os/exec"
	"path/filepath"
	"strings"

	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
)

func (l *Lab) kubeconfig(user clientcmdapi.AuthInfo) ([]byte, error) {
	return clientcmd.Write(clientcmdapi.Config{
		CurrentContext: "lab",
		Contexts:       map[string]*clientcmdapi.Context{"lab": {Cluster: "lab", AuthInfo: "lab"}},
		Clusters:       map[string]*clientcmdapi.Cluster{"lab": {Server: APIServer, CertificateAuthorityData: l.authority.pem()}},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{"lab": &user},
	})
}

// Kubeconfig is the path of an administrator's kubeconfig, for programs in the lab's network.
func (l *Lab) Kubeconfig() string { return l.path("admin.kubeconfig") }

// RESTConfig returns an administrator's access, with no rate limit.
func (l *Lab) RESTConfig() (*rest.Config, error) {
	config, err := clientcmd.BuildConfigFromFlags("", l.Kubeconfig())
	if err != nil {
		return nil, err
	}
	config.QPS, config.Dial = -1, l.dial
	config.Proxy = noProxy
	return config, nil
}

func (l *Lab) connect() error {
	config, err := l.RESTConfig()
	if err != nil {
		return err
	}
	l.Client, err = kubernetes.NewForConfig(config)
	return err
}

// Kubectl prepares the cluster's own kubectl, as an administrator.
func (l *Lab) Kubectl(ctx context.Context, args ...string) *exec.Cmd {
	cmd := l.Command(ctx, filepath.Join(l.BinDir(), "kubectl"), args...)
	// Labs share an address, and so would share a discovery cache.
	cmd.Env = append(cmd.Env, "KUBECACHEDIR="+l.path("kubectl-cache"), "GOGC=800", "NO_PROXY=*", "no_proxy=*")
	return cmd
}

func (l *Lab) kubectlWithInput(ctx context.Context, input string, args ...string) error {
	cmd := l.Kubectl(ctx, args...)
	cmd.Stdin = strings.NewReader(input)
	return run(cmd)
}
