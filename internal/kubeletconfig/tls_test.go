package kubeletconfig

import (
	"slices"
	"testing"

	configv1 "github.com/openshift/api/config/v1"
)

func TestProfilesEqualOpenShifts(t *testing.T) {
	if len(tlsProfiles) != len(configv1.TLSProfiles) {
		t.Errorf("we have %d profiles, OpenShift %d", len(tlsProfiles), len(configv1.TLSProfiles))
	}
	for name, theirs := range configv1.TLSProfiles {
		ours := tlsProfiles[string(name)]
		want := slices.DeleteFunc(slices.Clone(theirs.Ciphers), func(c string) bool { return slices.Contains(unimplementedCiphers, c) })
		if !slices.Equal(ours.ciphers, want) || ours.minVersion != string(theirs.MinTLSVersion) {
			t.Errorf("%s: got %v, want %s with %v", name, ours, theirs.MinTLSVersion, want)
		}
		for _, group := range theirs.Groups {
			if tlsGroups[string(group)] == 0 {
				t.Errorf("%s: unknown group %s", name, group)
			}
		}
		merged := Merge(layerOf(t, "a", "tlsSecurityProfile: {type: "+string(name)+"}"))
		if len(merged.Fields) != 2 {
			t.Errorf("%s sets %v", name, merged.Fields)
		}
		expect(t, merged.Check())
	}
}

func TestOpenSSLNamesMapToGosCiphers(t *testing.T) {
	for openssl, iana := range ianaCiphers {
		if !slices.Contains(kubeletCiphers(), iana) {
			t.Errorf("%s maps to %s, which Go does not have", openssl, iana)
		}
	}
}

func TestProfilesBecomeKubeletsFields(t *testing.T) {
	const modern = `tlsCipherSuites=["TLS_AES_128_GCM_SHA256","TLS_AES_256_GCM_SHA384","TLS_CHACHA20_POLY1305_SHA256"]`
	for _, c := range []struct{ profile, fields, want, problem string }{
		{`{type: Modern, modern: {}}`, ``, modern + ` tlsMinVersion="VersionTLS13"`, ""},
		{`{type: Modern}`, `tlsMinVersion: VersionTLS12`, modern + ` tlsMinVersion="VersionTLS12"`, "warning: tlsMinVersion: overrides"},
		{`{type: Modern, old: {}}`, ``, modern + ` tlsMinVersion="VersionTLS13"`, "warning: old: is ignored"},
		{
			`{type: Custom, custom: {minTLSVersion: VersionTLS11, ciphers: [DHE-RSA-AES128-GCM-SHA256, AES128-SHA], groups: [X25519]}}`, ``,
			`tlsCipherSuites=["TLS_RSA_WITH_AES_128_CBC_SHA"] tlsCurvePreferences=[29] tlsMinVersion="VersionTLS11"`, "warning: ciphers[0] … left out",
		},
		{`{}`, ``, ``, ""},
		{`{type: ""}`, ``, ``, ""},
		{`{type: Custom}`, ``, ``, "error: custom: is missing"},
		{`{type: Custom, custom: {ciphers: [AES128-SHAA]}}`, ``, ``, `error: custom.ciphers[0] … "AES128-SHA"`},
		{`{type: Custom, custom: {minTLSVersion: "1.2"}}`, ``, ``, "error: minTLSVersion … VersionTLS12"},
		{`{type: Custom, custom: {minTlsVersion: VersionTLS12}}`, ``, ``, `error: "minTLSVersion"`},
		{`Modern`, ``, ``, "error: where a map belongs"},
	} {
		t.Run(c.profile, func(t *testing.T) {
			layer, problems := ParseSpec(toJSON(t, "tlsSecurityProfile: "+c.profile+"\n"+inConfig(c.fields)), Options{})
			if got := showLayer(layer); got != c.want {
				t.Errorf("got %s\nwant %s", got, c.want)
			}
			expect(t, problems, c.problem)
		})
	}
}
