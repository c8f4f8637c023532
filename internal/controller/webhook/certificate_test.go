package webhook

import (
	"bytes"
	"maps"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
)

var epoch = time.Date(2026, time.January, 1, 0, 0, 0, 0, time.UTC)

func mustRenew(t *testing.T, have map[string][]byte, now time.Time) map[string][]byte {
	t.Helper()
	next, err := renew(have, now)
	if err != nil {
		t.Fatal(err)
	}
	return next
}

// trusts checks the certificate of a replica with one Secret against an API server with the CA of another.
func trusts(server, replica map[string][]byte, now time.Time) error {
	return verify(readPair(replica[corev1.TLSCertKey], replica[corev1.TLSPrivateKeyKey]).Leaf, readPair(server[caCertKey], server[caKeyKey]).Leaf, now)
}

func TestRenewalLeavesNoGapWhoeverLearnsOfItFirst(t *testing.T) {
	const month = 30 * 24 * time.Hour
	have, renewed := mustRenew(t, nil, epoch), map[string]int{}
	for now := epoch; now.Before(epoch.Add(15 * year)); now = now.Add(month) {
		next := mustRenew(t, have, now)
		for _, server := range []map[string][]byte{have, next} {
			for _, replica := range []map[string][]byte{have, next} {
				if err := trusts(server, replica, now); err != nil {
					t.Fatalf("on %v: %v", now, err)
				}
			}
		}
		for key := range next {
			if !bytes.Equal(have[key], next[key]) {
				renewed[key]++
			}
		}
		have = next
	}
	want := map[string]int{caCertKey: 2, corev1.TLSCertKey: 20, corev1.TLSPrivateKeyKey: 20}
	if !maps.Equal(renewed, want) {
		t.Errorf("renewed %v, want %v", renewed, want)
	}
}

func TestDamageIsFixedAndWhatIsValidKept(t *testing.T) {
	valid, foreign := mustRenew(t, nil, epoch), mustRenew(t, nil, epoch)
	for name, test := range map[string]struct {
		damage  map[string][]byte
		now     time.Time
		keepsCA bool
	}{
		"an unreadable certificate": {map[string][]byte{corev1.TLSCertKey: []byte("x")}, epoch, true},
		"another's key":             {map[string][]byte{corev1.TLSPrivateKeyKey: foreign[corev1.TLSPrivateKeyKey]}, epoch, true},
		"another CA's certificate": {map[string][]byte{
			corev1.TLSCertKey: foreign[corev1.TLSCertKey], corev1.TLSPrivateKeyKey: foreign[corev1.TLSPrivateKeyKey],
		}, epoch, true},
		"no CA key":              {map[string][]byte{caKeyKey: nil}, epoch, false},
		"a CA that is none":      {map[string][]byte{caCertKey: valid[corev1.TLSCertKey], caKeyKey: valid[corev1.TLSPrivateKeyKey]}, epoch, false},
		"two years switched off": {nil, epoch.Add(2 * year), true},
		"a clock set back":       {nil, epoch.Add(-year), false},
	} {
		have := maps.Clone(valid)
		maps.Copy(have, test.damage)
		next := mustRenew(t, have, test.now)
		if err := trusts(next, next, test.now); err != nil {
			t.Errorf("%s: %v", name, err)
		}
		if kept := bytes.Equal(next[caCertKey], valid[caCertKey]); kept != test.keepsCA {
			t.Errorf("%s: kept the CA = %t", name, kept)
		}
		if !maps.EqualFunc(next, mustRenew(t, next, test.now), bytes.Equal) {
			t.Errorf("%s: the fixed Secret is renewed again", name)
		}
	}
}
