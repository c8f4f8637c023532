package labtest

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	kubeletv1beta1 "k8s.io/kubelet/config/v1beta1"
)

// RawConfigz asks kubelet itself, not through the API server, for the
// configuration that it runs. Kubelet asks the API server to authorize the
// request, unless the node has [lab.NodeSpec.AlwaysAllow].
func (n *Node) RawConfigz() (json.RawMessage, error) {
	const timeout = 10 * time.Second // a frozen kubelet accepts connections
	config := rest.CopyConfig(n.lab.Config)
	config.Host = "https://" + n.Raw.Address() + ":10250"
	config.CAData, config.Insecure = nil, true // kubelet signs its own serving certificate
	client, err := rest.HTTPClientFor(config)
	if err != nil {
		return nil, err
	}
	defer client.CloseIdleConnections()
	kubelet, err := kubernetes.NewForConfigAndClient(config, client)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	body, err := kubelet.RESTClient().Get().AbsPath("/configz").MaxRetries(0).DoRaw(ctx)
	if err != nil {
		return nil, fmt.Errorf("asking kubelet on %s for its configuration: %w", n.Name, err)
	}
	var answer struct {
		Config json.RawMessage `json:"kubeletconfig"`
	}
	err = json.Unmarshal(body, &answer)
	return answer.Config, err
}

// TryConfigz is [Node.RawConfigz], decoded.
func (n *Node) TryConfigz() (*kubeletv1beta1.KubeletConfiguration, error) {
	raw, err := n.RawConfigz()
	if err != nil {
		return nil, err
	}
	config := new(kubeletv1beta1.KubeletConfiguration)
	return config, json.Unmarshal(raw, config)
}

// Configz returns the configuration that kubelet runs, as soon as it answers.
func (n *Node) Configz() (config *kubeletv1beta1.KubeletConfiguration) {
	n.lab.t.Helper()
	Eventually(n.lab.t, "kubelet to answer", func() (err error) {
		config, err = n.TryConfigz()
		return err
	})
	return config
}
