package webhook

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubelet-agent/kubelet-agent/internal/names"
)

// The keys of the Secret, besides tls.crt and tls.key.
const (
	caCertKey = "ca.crt"
	caKeyKey  = "ca.key"
)

const (
	year            = 365 * 24 * time.Hour
	caLifetime      = 10 * year
	servingLifetime = year
	// backdating allows for an API server whose clock is behind the controller's.
	backdating = time.Hour
)

// renew returns what the Secret should hold at that time. What is valid, and has
// over a third of its life left, stays as it is.
//
// A renewed CA keeps its key and its name, so a serving certificate verifies
// under the old and the new alike. The order in which the replicas and the API
// servers learn of a renewal therefore does not matter, and there is no gap.
func renew(have map[string][]byte, now time.Time) (map[string][]byte, error) {
	ca := readPair(have[caCertKey], have[caKeyKey])
	if ca == nil || !ca.Leaf.IsCA || due(ca.Leaf, now) {
		var key *ecdsa.PrivateKey
		if ca != nil {
			key, _ = ca.PrivateKey.(*ecdsa.PrivateKey)
		}
		var err error
		ca, err = issue(&x509.Certificate{
			Subject:  pkix.Name{CommonName: names.WebhookService + "-ca"},
			NotAfter: now.Add(caLifetime),
			KeyUsage: x509.KeyUsageCertSign,
			IsCA:     true, BasicConstraintsValid: true, MaxPathLenZero: true,
		}, key, nil, now)
		if err != nil {
			return nil, fmt.Errorf("issuing the webhook's CA: %w", err)
		}
	}

	serving := readPair(have[corev1.TLSCertKey], have[corev1.TLSPrivateKeyKey])
	if serving == nil || due(serving.Leaf, now) || verify(serving.Leaf, ca.Leaf, now) != nil {
		var err error
		serving, err = issue(&x509.Certificate{
			Subject:     pkix.Name{CommonName: serviceHost},
			DNSNames:    []string{serviceHost},
			NotAfter:    now.Add(servingLifetime),
			KeyUsage:    x509.KeyUsageDigitalSignature,
			ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
		}, nil, ca, now)
		if err != nil {
			return nil, fmt.Errorf("issuing the webhook's certificate: %w", err)
		}
	}
	return map[string][]byte{
		caCertKey: ca.certPEM, caKeyKey: ca.keyPEM,
		corev1.TLSCertKey: serving.certPEM, corev1.TLSPrivateKeyKey: serving.keyPEM,
	}, nil
}

type pair struct {
	tls.Certificate
	certPEM, keyPEM []byte
}

// readPair returns nil unless both parts are readable and belong together.
func readPair(certPEM, keyPEM []byte) *pair {
	certificate, err := tls.X509KeyPair(certPEM, keyPEM)
	if err != nil {
		return nil
	}
	return &pair{certificate, certPEM, keyPEM}
}

// due also holds for a certificate from the future, issued under a wrong clock.
func due(c *x509.Certificate, now time.Time) bool {
	return now.Before(c.NotBefore) || c.NotAfter.Sub(now) < c.NotAfter.Sub(c.NotBefore)/3
}

// verify checks a serving certificate as the API server will.
func verify(serving, ca *x509.Certificate, now time.Time) error {
	roots := x509.NewCertPool()
	roots.AddCert(ca)
	_, err := serving.Verify(x509.VerifyOptions{DNSName: serviceHost, Roots: roots, CurrentTime: now})
	return err
}

// issue makes a new key if key is nil, and has it sign itself if issuer is nil.
func issue(template *x509.Certificate, key *ecdsa.PrivateKey, issuer *pair, now time.Time) (*pair, error) {
	if key == nil {
		var err error
		if key, err = ecdsa.GenerateKey(elliptic.P256(), rand.Reader); err != nil {
			return nil, err
		}
	}
	template.NotBefore = now.Add(-backdating)
	signer := tls.Certificate{Leaf: template, PrivateKey: key}
	if issuer != nil {
		signer = issuer.Certificate
	}
	certDER, err := x509.CreateCertificate(rand.Reader, template, signer.Leaf, key.Public(), signer.PrivateKey)
	if err != nil {
		return nil, err
	}
	keyDER, err := x509.MarshalPKCS8PrivateKey(key)
	if err != nil {
		return nil, err
	}
	p := &pair{
		certPEM: pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certDER}),
		keyPEM:  pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: keyDER}),
	}
	p.Certificate, err = tls.X509KeyPair(p.certPEM, p.keyPEM)
	return p, err
}
