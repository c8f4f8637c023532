package store

import (
	"os"
	"strings"
	"testing"
)

func sample(t *testing.T) string {
	t.Helper()
	content, err := os.ReadFile("testdata/journal-v1.json")
	if err != nil {
		t.Fatal(err)
	}
	return string(content)
}

func TestRecordOfVersion1IsWrittenAsItWasRead(t *testing.T) {
	record, err := decode([]byte(sample(t)))
	if err != nil {
		t.Fatal(err)
	}
	encoded, err := encode(record)
	if want := strings.Join(strings.Fields(sample(t)), ""); strings.ReplaceAll(string(encoded), " ", "") != want {
		t.Errorf("something was lost in reading it: %v\n%s", err, encoded)
	}
}

func TestRecordThatCannotBeTrustedIsRefused(t *testing.T) {
	good := sample(t)
	for content, want := range map[string]string{
		good[:len(good)/2]: "unexpected end",
		"":                 "unexpected end",
		strings.Replace(good, `"maxPods": 3`, `"maxPods": 8`, 1): "checksum",
		strings.Replace(good, `"version": 1`, `"version": 2`, 1): "format version 2",
	} {
		if _, err := decode([]byte(content)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
