package cluster

import (
	"fmt"
	"net"
	"net/http"
	"net/url"
	"time"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/util/cert"

	"github.com/kubelet-agent/kubelet-agent/internal/version"
)

const (
	// requestTimeout is what kubelet allows its own status updates.
	requestTimeout = 10 * time.Second
	// A connection that has been silent for pingAfter is pinged, so a network
	// that drops packets is noticed well within the two minutes of a gate.
	pingAfter = 20 * time.Second
)

// conn is a client made from one reading of kubelet's credentials.
type conn struct {
	client    *http.Client
	transport *http.Transport
	server    *url.URL
	nodeName  string
	plugin    string // the credential plugin's command, if there is one
}

// dial reads the credentials. It also returns the files that they come from,
// even when it fails, since a change to those is the time to dial again.
func dial(target Target) (c *conn, sources []string, err error) {
	sources = []string{target.Kubeconfig}
	kubeconfig, err := LoadKubeconfig(target.Kubeconfig)
	if err != nil {
		return nil, sources, err
	}
	sources = append(sources, ReferencedFiles(kubeconfig)...)
	config, err := clientcmd.NewDefaultClientConfig(*kubeconfig, nil).ClientConfig()
	if err == nil {
		c, err = newConn(config, target)
	}
	if err != nil {
		// Not wrapped: a missing certificate must not pass for a missing kubeconfig.
		return nil, sources, fmt.Errorf("%s: %s", target.Kubeconfig, err.Error())
	}
	return c, sources, nil
}

// newConn makes its own transport. Those of client-go are cached for ever, and
// take minutes to notice a new certificate.
func newConn(config *rest.Config, target Target) (*conn, error) {
	c := &conn{nodeName: target.NodeName}
	if plugin := config.ExecProvider; plugin != nil {
		c.plugin, config.ExecProvider = plugin.Command, asKubeletRunsIt(*plugin, target.Env)
	}
	config.UserAgent = "kubelet-agent/" + version.String()
	if err := rest.LoadTLSFiles(config); err != nil {
		return nil, err
	}
	tlsConfig, err := rest.TLSConfigFor(config)
	if err != nil {
		return nil, err
	}
	server, _, err := rest.DefaultServerUrlFor(config)
	if err != nil {
		return nil, err
	}
	transport := &http.Transport{
		Proxy:               http.ProxyFromEnvironment,
		DialContext:         (&net.Dialer{Timeout: requestTimeout}).DialContext,
		TLSClientConfig:     tlsConfig,
		TLSHandshakeTimeout: requestTimeout,
		ForceAttemptHTTP2:   true,
		HTTP2:               &http.HTTP2Config{SendPingTimeout: pingAfter, PingTimeout: requestTimeout},
	}
	if config.Proxy != nil {
		transport.Proxy = config.Proxy
	}
	authenticated, err := rest.HTTPWrappersForConfig(config, transport)
	if err != nil {
		return nil, err
	}
	if chain, err := cert.ParseCertsPEM(config.CertData); err == nil {
		if name, isNode := CertifiedName(chain[0]); isNode {
			c.nodeName = name
		}
	}
	c.client, c.transport, c.server = &http.Client{Transport: authenticated}, transport, server
	return c, nil
}
