package forecast

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"slices"
	"time"

	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/kubelet-agent/kubelet-agent/agent/internal/cluster"
	"github.com/kubelet-agent/kubelet-agent/api"
)

const fixCertificate = "approve the node's pending certificate request (`kubectl get csr`), or give it a new certificate or bootstrap kubeconfig"

// credentials are what kubelet's kubeconfig comes to.
type credentials struct {
	// files are the kubeconfig and those that it names.
	files []string
	// certificate is nil for a kubelet that has none, and path is where it lies.
	certificate *x509.Certificate
	path        string
	// fault is zero if they can be used.
	fault api.Finding
}

func (s start) readCredentials() credentials {
	path := s.base.Kubeconfig
	c := credentials{files: []string{path}, path: path}
	fail := func(code api.Code, subject, problem string) credentials {
		c.fault = api.Finding{Code: code, Subject: subject, Message: "kubelet will not reach the API server: " + problem, Fix: "restore " + subject + ", on a disk"}
		return c
	}
	if why := s.absence(path); why != "" {
		return fail(api.CodeFileMissing, path, "its kubeconfig, "+path+", "+why)
	}
	config, err := cluster.LoadKubeconfig(path)
	if err == nil {
		err = clientcmdapi.MinifyConfig(config)
	}
	if err != nil {
		return fail(api.CodeConfigRejected, path, fmt.Sprintf("%s: %v", path, err))
	}
	user := cmp.Or(config.AuthInfos[config.Contexts[config.CurrentContext].AuthInfo], &clientcmdapi.AuthInfo{})
	for _, file := range cluster.ReferencedFiles(config) {
		c.files = appendNew(c.files, file)
		if why := s.absence(file); why != "" && (file == user.ClientCertificate || file == user.ClientKey) {
			return fail(api.CodeCertificateMissing, file, "its client certificate, "+file+", "+why)
		} else if why != "" {
			return fail(api.CodeFileMissing, file, path+" names "+file+", which "+why)
		}
	}
	read := func(inline []byte, path string) []byte {
		if len(inline) > 0 || path == "" {
			return inline
		}
		return s.files.Bytes(path)
	}
	if certificate := read(user.ClientCertificateData, user.ClientCertificate); certificate != nil {
		c.path = cmp.Or(user.ClientCertificate, path)
		pair, err := tls.X509KeyPair(certificate, read(user.ClientKeyData, user.ClientKey))
		if err != nil {
			return fail(api.CodeCertificateMissing, c.path, fmt.Sprintf("%s holds no usable certificate: %v", c.path, err))
		}
		c.certificate = pair.Leaf
	}
	return c
}

// checkCredentials reports whether kubelet has any that it can start with. A bootstrap kubeconfig
// does not make up for them: its token has mostly expired, and someone may have to approve a request.
func (s start) checkCredentials() bool {
	if s.base.Kubeconfig == "" {
		if s.runningLayout().Kubeconfig != "" {
			s.find(api.Finding{
				Code: api.CodeConfigRejected, Subject: s.suspect(""), Fix: "give kubelet its --kubeconfig again",
				Message: "kubelet will start without a cluster: it runs with --kubeconfig, and will not be given that",
			})
		}
		return true
	}
	c := s.readCredentials()
	if c.fault.Code != "" {
		s.find(c.fault)
		return false
	}
	if c.certificate == nil {
		return true
	}
	code, problem := certificateFault(c.certificate, s.overlay.Effective.Typed().RotateCertificates, s.began)
	// One that is still valid is no reason to hold a restart back.
	if code == api.CodeCertificateExpired || code != "" && s.when == api.OnReboot {
		s.find(api.Finding{Code: code, Subject: c.path, Message: "kubelet's client certificate " + problem, Fix: fixCertificate})
	}
	return code != api.CodeCertificateExpired
}

// certificateFault returns no code for a certificate that will last, or be renewed in time.
func certificateFault(c *x509.Certificate, rotates bool, now time.Time) (api.Code, string) {
	const (
		// Kubelet renews a certificate when between three tenths and one tenth of its life are left.
		overdueShare = 10
		// aReboot is how long a node may be away, and notice how long an admin needs to renew one by hand.
		aReboot = 5 * time.Minute
		notice  = 7 * 24 * time.Hour
	)
	left, end := c.NotAfter.Sub(now), c.NotAfter.UTC().Format(time.RFC3339)
	switch {
	case left <= 0:
		return api.CodeCertificateExpired, "expired at " + end
	case now.Before(c.NotBefore):
		return api.CodeCertificateExpired, "is not valid before " + c.NotBefore.UTC().Format(time.RFC3339)
	case !rotates && left < notice:
		return api.CodeCertificateExpiring, "expires at " + end + ", and rotateCertificates is off"
	case rotates && left < max(aReboot, c.NotAfter.Sub(c.NotBefore)/overdueShare):
		return api.CodeCertificateExpiring, "expires at " + end + ", and kubelet should have renewed it by now"
	}
	return "", ""
}

// checkServer tries credentials that the running kubelet has not proved. An outage is no fault of theirs,
// and can only be told from one while the kubeconfig is as kubelet read it.
func (s start) checkServer(ctx context.Context) {
	path := s.base.Kubeconfig
	if path == "" || s.running.MainPID == 0 {
		return
	}
	c := s.readCredentials()
	moved := path != s.runningLayout().Kubeconfig
	edited := slices.DeleteFunc(c.files, func(file string) bool { return !s.editedSinceStart(file) })
	if c.fault.Code != "" || !moved && (len(edited) == 0 || s.when == api.OnReboot) {
		return
	}
	f := api.Finding{Subject: append(edited, path)[0]}
	switch v := tryServer(ctx, cluster.Target{Kubeconfig: path, NodeName: s.base.NodeName, Env: s.base.Env}); {
	case v.Refused():
		f.Code, f.Message = api.CodeCredentialsRefused, "the API server will refuse kubelet: "+v.Err.Error()
		s.find(f)
	case v.Reachable:
	case v.Err != nil && (moved || f.Subject == path || f.Subject != c.path):
		f.Code, f.Message = api.CodeAPIServerUnreachable, f.Subject+" has changed since kubelet started, and the API server cannot be reached with it: "+v.Err.Error()
		s.find(f)
	default:
		s.unchecked("whether the API server accepts %s: it does not answer", f.Subject)
	}
}

func tryServer(ctx context.Context, target cluster.Target) cluster.View {
	const patience = 12 * time.Second // just above that of a request
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	client, changed := cluster.Start(ctx)
	client.Follow(target)
	for ctx.Err() == nil && !client.View().Tried() {
		changed.Wait(ctx, patience)
	}
	return client.View()
}
