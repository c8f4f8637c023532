package cluster

import (
	"crypto/x509"
	"path/filepath"
	"strings"

	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
)

// LoadKubeconfig reads a kubeconfig, and makes the paths in it absolute.
func LoadKubeconfig(path string) (*clientcmdapi.Config, error) {
	config, err := clientcmd.LoadFromFile(path)
	if err != nil {
		return nil, err
	}
	return config, clientcmd.ResolveLocalPaths(config)
}

// ReferencedFiles lists the files that a kubeconfig from [LoadKubeconfig] names.
func ReferencedFiles(config *clientcmdapi.Config) (paths []string) {
	for _, path := range clientcmd.GetConfigFileReferences(config) {
		if filepath.IsAbs(*path) {
			paths = append(paths, *path)
		}
	}
	return paths
}

// CertifiedName returns the node that a client certificate was issued to. The certificate may be nil.
func CertifiedName(certificate *x509.Certificate) (name string, isNode bool) {
	if certificate == nil {
		return "", false
	}
	return strings.CutPrefix(certificate.Subject.CommonName, "system:node:")
}
