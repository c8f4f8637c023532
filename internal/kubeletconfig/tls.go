package kubeletconfig

import (
	"crypto/tls"
	"slices"
	"strings"
)

const (
	cipherField = "tlsCipherSuites[]"
	tls13       = "VersionTLS13"
)

var tlsVersions = []string{"VersionTLS10", "VersionTLS11", "VersionTLS12", tls13}

// ianaCiphers maps OpenSSL's names, which OpenShift's profiles use, to the ones
// that kubelet takes.
var ianaCiphers = map[string]string{
	"ECDHE-ECDSA-AES128-GCM-SHA256": "TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256",
	"ECDHE-RSA-AES128-GCM-SHA256":   "TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256",
	"ECDHE-ECDSA-AES256-GCM-SHA384": "TLS_ECDHE_ECDSA_WITH_AES_256_GCM_SHA384",
	"ECDHE-RSA-AES256-GCM-SHA384":   "TLS_ECDHE_RSA_WITH_AES_256_GCM_SHA384",
	"ECDHE-ECDSA-CHACHA20-POLY1305": "TLS_ECDHE_ECDSA_WITH_CHACHA20_POLY1305_SHA256",
	"ECDHE-RSA-CHACHA20-POLY1305":   "TLS_ECDHE_RSA_WITH_CHACHA20_POLY1305_SHA256",
	"ECDHE-ECDSA-AES128-SHA256":     "TLS_ECDHE_ECDSA_WITH_AES_128_CBC_SHA256",
	"ECDHE-RSA-AES128-SHA256":       "TLS_ECDHE_RSA_WITH_AES_128_CBC_SHA256",
	"ECDHE-ECDSA-AES128-SHA":        "TLS_ECDHE_ECDSA_WITH_AES_128_CBC_SHA",
	"ECDHE-RSA-AES128-SHA":          "TLS_ECDHE_RSA_WITH_AES_128_CBC_SHA",
	"ECDHE-ECDSA-AES256-SHA":        "TLS_ECDHE_ECDSA_WITH_AES_256_CBC_SHA",
	"ECDHE-RSA-AES256-SHA":          "TLS_ECDHE_RSA_WITH_AES_256_CBC_SHA",
	"ECDHE-RSA-DES-CBC3-SHA":        "TLS_ECDHE_RSA_WITH_3DES_EDE_CBC_SHA",
	"AES128-GCM-SHA256":             "TLS_RSA_WITH_AES_128_GCM_SHA256",
	"AES256-GCM-SHA384":             "TLS_RSA_WITH_AES_256_GCM_SHA384",
	"AES128-SHA256":                 "TLS_RSA_WITH_AES_128_CBC_SHA256",
	"AES128-SHA":                    "TLS_RSA_WITH_AES_128_CBC_SHA",
	"AES256-SHA":                    "TLS_RSA_WITH_AES_256_CBC_SHA",
	"DES-CBC3-SHA":                  "TLS_RSA_WITH_3DES_EDE_CBC_SHA",
}

// unimplementedCiphers appear in OpenShift's profiles, past or present, though Go
// does not implement them. A profile that lists one just goes without it.
var unimplementedCiphers = []string{
	"ECDHE-ECDSA-AES256-SHA384", "ECDHE-RSA-AES256-SHA384", "AES256-SHA256",
	"DHE-RSA-AES128-GCM-SHA256", "DHE-RSA-AES256-GCM-SHA384", "DHE-RSA-CHACHA20-POLY1305",
	"DHE-RSA-AES128-SHA256", "DHE-RSA-AES256-SHA256",
}

// kubeletCiphers names every cipher that kubelet accepts: Go's, and two old aliases.
func kubeletCiphers() []string {
	names := []string{"TLS_ECDHE_RSA_WITH_CHACHA20_POLY1305", "TLS_ECDHE_ECDSA_WITH_CHACHA20_POLY1305"}
	for _, suite := range append(tls.CipherSuites(), tls.InsecureCipherSuites()...) {
		names = append(names, suite.Name)
	}
	return names
}

// cipher returns kubelet's name for a cipher of either spelling.
func cipher(name string) (string, finding) {
	if iana, found := ianaCiphers[name]; found {
		return iana, finding{}
	}
	known := kubeletCiphers()
	if slices.Contains(known, name) {
		return name, finding{}
	}
	f := refuse(CodeInvalidValue, "%s is not a cipher that kubelet has", describe(name))
	switch {
	case strings.ContainsAny(name, ",: "):
		return "", f.withHint("give one cipher to an item")
	case slices.Contains(unimplementedCiphers, name):
		return "", f.withHint("remove it")
	}
	return "", f.withSuggestion(Nearest(name, append(known, sortedKeys(ianaCiphers)...)))
}

func (p *parser) readCipher(name string, at location) any {
	iana, f := cipher(name)
	if !p.report(at, f) {
		return nil
	}
	if p.AppliedByMCO && iana != name {
		p.report(at, warn(CodeUnsupportedByMCO, "the Machine Config Operator passes this name on, and kubelet will not start").withHint("write %s", iana))
	}
	return iana
}

var (
	modernCiphers       = []string{"TLS_AES_128_GCM_SHA256", "TLS_AES_256_GCM_SHA384", "TLS_CHACHA20_POLY1305_SHA256"}
	intermediateCiphers = slices.Concat(modernCiphers, []string{
		"ECDHE-ECDSA-AES128-GCM-SHA256", "ECDHE-RSA-AES128-GCM-SHA256",
		"ECDHE-ECDSA-AES256-GCM-SHA384", "ECDHE-RSA-AES256-GCM-SHA384",
		"ECDHE-ECDSA-CHACHA20-POLY1305", "ECDHE-RSA-CHACHA20-POLY1305",
	})
	oldCiphers = slices.Concat(intermediateCiphers, []string{
		"ECDHE-ECDSA-AES128-SHA256", "ECDHE-RSA-AES128-SHA256", "ECDHE-ECDSA-AES128-SHA", "ECDHE-RSA-AES128-SHA",
		"ECDHE-ECDSA-AES256-SHA", "ECDHE-RSA-AES256-SHA", "AES128-GCM-SHA256", "AES256-GCM-SHA384",
		"AES128-SHA256", "AES128-SHA", "AES256-SHA", "DES-CBC3-SHA",
	})
)

// tlsProfile is a profile's content. The built-in ones name no groups: only the
// newest kubelets have a field for them, and Go's defaults serve.
type tlsProfile struct {
	minVersion string
	ciphers    []string
	groups     []string
}

var tlsProfiles = map[string]tlsProfile{
	"Old":          {minVersion: "VersionTLS10", ciphers: oldCiphers},
	"Intermediate": {minVersion: "VersionTLS12", ciphers: intermediateCiphers},
	"Modern":       {minVersion: tls13, ciphers: modernCiphers},
}

// tlsGroups maps OpenShift's names to IANA's numbers.
var tlsGroups = map[string]int64{
	"secp256r1": 23, "secp384r1": 24, "secp521r1": 25, "X25519": 29,
	"SecP256r1MLKEM768": 4587, "X25519MLKEM768": 4588, "SecP384r1MLKEM1024": 4589,
}
