package lab

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"fmt"
	"net"
	"os"
	"time"

	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
)

const certificateLife = 365 * 24 * time.Hour

// authority signs every certificate of a lab. All its keys are elliptic, as
// they take no time to make.
type authority struct {
	certificate *x509.Certificate
	key         crypto.PrivateKey
}

// Validity is the time in which a certificate holds. The zero value means from
// an hour ago, for a year.
type Validity struct{ From, Until time.Time }

func loadAuthority(path string) (*authority, error) {
	pair, err := tls.LoadX509KeyPair(path, path)
	if err != nil {
		return nil, fmt.Errorf("reading the lab's certificate authority: %w", err)
	}
	return &authority{pair.Leaf, pair.PrivateKey}, nil
}

// issue returns a certificate and its new key, as PEM. The zero authority returns a
// self-signed one.
func (a authority) issue(template x509.Certificate, validity Validity) ([]byte, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	if validity == (Validity{}) {
		validity = Validity{time.Now().Add(-time.Hour), time.Now().Add(certificateLife)}
	}
	template.NotBefore, template.NotAfter = validity.From, validity.Until
	template.KeyUsage |= x509.KeyUsageDigitalSignature
	if a.certificate == nil {
		a = authority{&template, key}
	}
	certificate, err := x509.CreateCertificate(rand.Reader, &template, a.certificate, key.Public(), a.key)
	if err != nil {
		return nil, fmt.Errorf("signing a certificate for %s: %w", template.Subject.CommonName, err)
	}
	keyDER, err := x509.MarshalECPrivateKey(key)
	if err != nil {
		return nil, err
	}
	return append(encodePEM("CERTIFICATE", certificate), encodePEM("EC PRIVATE KEY", keyDER)...), nil
}

func (a authority) pem() []byte { return encodePEM("CERTIFICATE", a.certificate.Raw) }

// publicKeyHash is what a joining kubeadm knows the authority by.
func (a authority) publicKeyHash() string {
	return fmt.Sprintf("sha256:%x", sha256.Sum256(a.certificate.RawSubjectPublicKeyInfo))
}

func encodePEM(kind string, der []byte) []byte {
	return pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der})
}

// ClientCertificate returns a certificate, followed by its key, with which the API
// server authenticates that user.
func (l *Lab) ClientCertificate(user string, groups []string, validity Validity) ([]byte, error) {
	return l.authority.issue(x509.Certificate{
		Subject:     pkix.Name{CommonName: user, Organization: groups},
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth},
	}, validity)
}

func (l *Lab) writeCredentials() error {
	ca, err := authority{}.issue(x509.Certificate{
		Subject: pkix.Name{CommonName: "lab"},
		IsCA:    true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign,
	}, Validity{})
	if err != nil {
		return err
	}
	write := func(name string, data []byte) error { return os.WriteFile(l.path("pki", name), data, 0o600) }
	if err := errors.Join(os.Mkdir(l.path("pki"), 0o700), write("ca.pem", ca)); err != nil {
		return err
	}
	if l.authority, err = loadAuthority(l.path("pki", "ca.pem")); err != nil {
		return err
	}
	server, serverErr := l.authority.issue(x509.Certificate{
		Subject:     pkix.Name{CommonName: "kube-apiserver"},
		IPAddresses: []net.IP{net.ParseIP(Gateway), net.ParseIP(apiServiceAddress)},
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
	}, Validity{})
	admin, adminErr := l.ClientCertificate("admin", []string{"system:masters"}, Validity{})
	kubeconfig, kubeconfigErr := l.kubeconfig(clientcmdapi.AuthInfo{ClientCertificateData: admin, ClientKeyData: admin})
	if err := errors.Join(serverErr, adminErr, kubeconfigErr); err != nil {
		return err
	}
	err = errors.Join(write("ca.crt", l.authority.pem()), write("server.pem", server), write("admin.pem", admin),
		os.WriteFile(l.Kubeconfig(), kubeconfig, 0o600))
	if err != nil {
		return err
	}
	return l.connect()
}

// ClientCertificate returns new credentials for the node's kubelet.
func (n *Node) ClientCertificate(validity Validity) ([]byte, error) {
	return n.lab.ClientCertificate("system:node:"+n.Name, []string{nodesGroup}, validity)
}
